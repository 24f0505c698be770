"""This package turns a Stan program into a graph of expressions, and answers questions about it without compiling.

The code here and in the audit uses these words:

- A *cell* is one number of a data variable or of a parameter, such as `y[3]`. Each cell has an integer id.
- A *pass* is one run through the body of a loop.
- A *view* is a table of elements of one expression. Each row gives an element's indices and the pass in which it is
  computed, so that `y[n]` in a loop over `n` is one view with a row for each `n`.
- A *term* is one summand of the log density: a view, with a constant coefficient for each row.
- A *kernel* is a term of the prior that is a function of one parameter cell, and need not integrate to 1.
- An *environment* gives numbers to the data and, at several points at once, to the parameters. Its *width* is the
  number of points.
- A *trial point* is an arbitrary valid value of all the parameters. Two expressions that agree at every trial point
  are taken to be the same function.
"""
