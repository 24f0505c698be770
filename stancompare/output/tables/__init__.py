"""Build the tables of the terminal and the report."""
