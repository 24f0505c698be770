"""Write the Stan text that takes a multivariate normal or t density apart (Buerkner, Gabry and Vehtari 2021).

With r the residuals and Q the precision, a normal value given the rest has precision Q[i, i], and its own residual
is (Q r)[i] / Q[i, i]. For a block S of values, factor Q[S, S] = C C'. Then z = inverse(C) (Q r)[S] holds the
standardised residual of each, given all values but itself and those before it in S, and C's diagonal holds their
inverse scales. So the terms of a block, or of its first few values, add up to their log density given all others.
A t value has the same z. Its degrees of freedom and its scale grow with the number and the spread of the given values.
"""

from stancompare.language import syntax as s
from stancompare.language.flatten import PREFIX
from stancompare.language.printer import show

FAMILIES = {"multi_normal", "multi_normal_cholesky", "multi_normal_prec", "multi_student_t", "multi_student_t_cholesky"}

# `root` is the Cholesky factor of the scale matrix or of its inverse. Each row of `plan` has a position and its block.
FUNCTION = f"""\
vector {PREFIX}conditionals(vector r, matrix root, int of_precision, real nu, array[,] int plan, vector wanted) {{
  int n = rows(r);
  int count = 0;
  array[n] int at;
  array[n + 1] int block;
  vector[n] terms = zeros_vector(n);
  for (i in 1:n) if (wanted[plan[i, 1]] != 0) {{ count += 1; at[count] = plan[i, 1]; block[count] = plan[i, 2]; }}
  block[count + 1] = block[count] + 1;
  vector[n] white;
  matrix[n, count] columns = rep_matrix(0, n, count);
  for (j in 1:count) columns[at[j], j] = 1;
  if (of_precision) {{
    white = root' * r;
    columns = root' * columns;
  }} else {{
    white = mdivide_left_tri_low(root, r);
    columns = mdivide_left_tri_low(root, columns);
  }}
  real all_spread = dot_self(white);
  int first = 1;
  for (last in 1:count) if (block[last + 1] != block[last]) {{
    int k = last - first + 1;
    matrix[n, k] of_block = columns[:, first:last];
    matrix[k, k] C = cholesky_decompose(crossprod(of_block));
    vector[k] z = of_block' * white;
    z = mdivide_left_tri_low(C, z);
    real spread = all_spread;
    for (j in 1:k) {{
      spread = fmax(0, spread - square(z[j]));
      terms[at[first + j - 1]] = log(C[j, j]) + (is_inf(nu) ? std_normal_lpdf(z[j])
        : student_t_lpdf(z[j] | nu + n - j, 0, sqrt((nu + spread) / (nu + n - j))));
    }}
    first = last + 1;
  }}
  return terms;
}}"""


def conditionals_of(density: s.Call, plan: str, wanted: str) -> str:
    """Return the text of a vector with the conditional log density of each wanted value, of which there must be one."""
    values, *degrees, mean, scale = map(show, density.args)
    root = scale if "_cholesky" in density.name else f"cholesky_decompose({scale})"
    arguments = f"to_vector({values}) - to_vector({mean})", root, str(int("_prec" in density.name))
    return f"{PREFIX}conditionals({', '.join([*arguments, *(degrees or ['positive_infinity()']), plan, wanted])})"
