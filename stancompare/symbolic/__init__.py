"""A program as a graph of expressions that can be evaluated and asked what each value depends on."""
