"""Our writer of NetCDF is held to xarray's."""

import numpy as np
import pytest
import xarray as xr

from stancompare.arrays import Arrays
from stancompare.output.netcdf import netcdf_bytes


def read(content):
    return xr.load_datatree(bytes(content), engine="h5netcdf")


def random_tree(seed):
    rng = np.random.default_rng(seed)

    def array(*leading):
        values = rng.normal(size=(*leading, *rng.choice([0, 1, 2, 3, 60], rng.integers(3))))
        return np.asarray([values, values > 0, (9 * values).astype(int)][rng.integers(3)])

    draws = {group: {name: array(2, 50) for name in ("z", "a", "draw")} for group in ("posterior", "sample_stats")}
    table = {"label": np.array(["y[1]", "", "é\n,'"]), "value": np.array([np.nan, -np.inf, 1e-320])}
    constants = {name: array() for name in ("N", "x", "y")}
    return Arrays(draws, {"loo": table}, {"y": rng.normal(size=3)}, constants, '{"a": "é"}' * (seed % 2)).tree()


@pytest.mark.parametrize("seed", range(8))
def test_a_tree_reads_back_as_if_xarray_had_written_it(seed, monkeypatch):
    tree = random_tree(seed)
    theirs = read(tree.to_netcdf(engine="h5netcdf"))
    monkeypatch.delattr(xr.DataTree, "to_netcdf")
    ours = read(netcdf_bytes(tree))
    for again in (ours, read(netcdf_bytes(ours))):
        xr.testing.assert_identical(again, theirs)
        for node in theirs.subtree:
            types = [{name: x.dtype for name, x in group.data_vars.items()} for group in (node, again[node.path])]
            assert list(types[0].items()) == list(types[1].items())


def test_what_a_user_has_added_is_kept():
    tree = random_tree(0)
    tree["added"] = xr.Dataset({"x": ("at", [1.0, 2.0], {"units": "m"})}, {"day": ("at", np.array([1, 2], "M8[ns]"))})
    xr.testing.assert_identical(read(netcdf_bytes(tree))["added"], tree["added"])
