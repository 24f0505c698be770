import pytest
from hypothesis import given
from hypothesis import strategies as st

from stancompare.audit.record import Overrides
from stancompare.errors import InputError
from stancompare.language import syntax as s
from stancompare.language.printer import show, show_type
from stancompare.language.reader import Unreadable, read_program
from stancompare.language.source import read_source
from stancompare.request.model import Model
from stancompare.stan.stanc import syntax_tree

PROGRAM = """\
functions {
  real twice(real x);
  real twice(real x) { if (x > 0) return 2 * x; else return x + x; }
}
data { int N; array[N] real<lower=0, upper=9> y; }  // y ~ normal(0, 1);
parameters {
  real t; real<lower=0> inf; /* a comment; over
  two lines */ array[2] simplex[3] nil;
}
model {
  print("t ~ normal(0, 1); { // ");
  for (i in 1:N) if (y[i] > 1)
    y[i] ~ normal(t,
                  inf) T[0, ];
  else target += normal_lupdf(y[i] | twice(t), 1); t ~ std_normal();
}
"""


def test_statements_keep_the_users_lines(read):
    added = [node for node in s.statements(read(PROGRAM).block("model")) if isinstance(node, s.Increment)]
    assert [(node.place.line, node.place.text) for node in added] == [
        (13, "y[i] ~ normal(t, inf) T[0, ];"),
        (15, "target += normal_lupdf(y[i] | twice(t), 1);"),
        (15, "t ~ std_normal();"),
    ]
    assert show(added[1].value) == "normal_lpdf(y[i] | twice(t), 1)"


def test_declarations(read):
    program = read(PROGRAM)
    assert [node.name for node in program.declared("parameters")] == ["t", "inf", "nil"]
    y, nil = program.declared("data")[1], program.declared("parameters")[2]
    assert (show(y.lower), show(y.upper)) == ("0", "9")
    assert (nil.constraint, show_type(nil.sized), nil.place.line) == ("simplex", "array[2] vector[3]", 8)
    assert [function.name for function in program.functions] == ["twice"]


def test_an_included_statement_points_into_its_own_file(tmp_path, tools):
    (tmp_path / "prior.stan").write_text("// shared\n\nmu ~ normal(0, 1);\n")
    (tmp_path / "a.stan").write_text('parameters { real mu; }\nmodel {\n#include "prior.stan"\n target += 1; }')
    source = read_source(tmp_path / "a.stan")
    places = [node.place for node in read_program(syntax_tree(source, tools), source).block("model")]
    assert [(place.file, place.line) for place in places] == [("prior.stan", 3), ("a.stan", 4)]


def test_a_program_saved_on_windows_is_the_same_program(tmp_path, stan_file):
    (tmp_path / "model.stan").write_bytes(b"\xef\xbb\xbf// caf\xe9" + PROGRAM.replace("\n", "\r\n").encode()[11:])
    plain = read_source(stan_file("//" + PROGRAM[11:]))
    assert read_source(tmp_path / "model.stan") == plain


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"a": "#include b.stan"}, "no file .*b.stan, which a.stan includes"),
        ({"a": "#include a.stan"}, "includes itself"),
    ],
)
def test_bad_includes(tmp_path, files, message):
    for name, text in files.items():
        (tmp_path / f"{name}.stan").write_text(text)
    with pytest.raises(InputError, match=message):
        read_source(tmp_path / "a.stan")


def test_an_error_is_shown_at_the_users_line(read):
    with pytest.raises(InputError, match=r"(?s)model.stan, line 6:.*6: +mu ~ normal\(0, tau\);.*\"tau\" not in scope"):
        read("/* two\nlines */\n\nparameters { real mu; }\nmodel {\n  mu ~ normal(0, tau);\n}")


@pytest.mark.parametrize("node", ["Tilde", "BinOp", "SReal", "LowerUpper", "TruncateUpFrom", "modelblock", "Single"])
def test_an_unknown_node_is_unverified(node, stan_file, tools):
    source = read_source(stan_file(PROGRAM))
    tree = syntax_tree(source, tools)
    assert node in tree
    tree = tree.replace(node, "Novel")
    with pytest.raises(Unreadable):
        read_program(tree, source)
    result = Model("model", PROGRAM, source, tree, {"N": 1, "y": [2.0]}, Overrides()).audit()
    assert (result.status, result.findings[0].code) == ("unverified", "not-followed")


scalars = st.recursive(
    st.sampled_from(["a", "2", "1.5e-3", "v[n]", "m[1, n]", "pi()", "v[{1, n}][2]", "pair.2"]),
    lambda inner: st.one_of(
        st.tuples(inner, st.sampled_from(["+", "-", "*", "/", "^", "<", "=="]), inner).map(" ".join),
        inner.map("({})".format),
        inner.map("-{}".format),
        st.tuples(inner, inner).map(lambda pair: "(n > 1 && !n ? {} : {})".format(*pair)),
        st.tuples(inner, inner).map(lambda pair: "normal_lcdf({} | 0, {})".format(*pair)),
        inner.map("(m[:, 1]' * (v[1:n] .* [{}, 1]'))".format),
    ),
    max_leaves=8,
)


@given(st.lists(scalars, min_size=1, max_size=6))
def test_printing_an_expression_and_reading_it_again_gives_the_same_tree(read, expressions):
    def values(texts):
        data = "data { real a; int n; vector[2] v; matrix[2, 2] m; tuple(int, real) pair; }"
        return [
            node.value
            for node in read(data + "model {" + "".join(f"target += {text};" for text in texts) + "}").block("model")
        ]

    first = values(expressions)
    assert repr(values(map(show, first))) == repr(first)
