"""The tables of the terminal and the report."""
