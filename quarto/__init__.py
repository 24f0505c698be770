"""The report template."""
