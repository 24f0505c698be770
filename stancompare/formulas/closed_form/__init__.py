"""A normal regression from its sufficient statistics, with no fit. Start at `quadrature.py`."""
