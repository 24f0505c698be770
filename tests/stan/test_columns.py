import numpy as np

from stancompare.stan.columns import by_variable


def test_columns_become_arrays_in_their_order_without_tuples_and_complex_numbers():
    names = "a z.real z.imag m.1.1 m.2.1 m.1.2 m.2.2 t:1 t:2.1 t:2.2 u.1:1 u.2:1 v.1 w.1.real w.1.imag"
    arrays = by_variable(names.split(), np.arange(15.0)[None])
    assert [(name, values.tolist()) for name, values in arrays.items()] == [
        ("a", [0]),
        ("m", [[[3, 5], [4, 6]]]),
        ("v", [[12]]),
    ]
