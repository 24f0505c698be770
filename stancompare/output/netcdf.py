"""Write a DataTree as NetCDF-4. xarray's own writer spends 7 ms on each variable, a fifth of a small run in all."""

import io
import math
from typing import Any

import numpy as np

CHUNK = 2**17
"""About so many numbers share a checksum, with which HDF5 refuses to read any that have changed on the disk."""
ONLY_A_DIMENSION = "This is a netCDF dimension but not a netCDF variable.{:10}"


def netcdf_bytes(tree: Any) -> memoryview:
    """Return the file's content. It is made in memory, because HDF5 does not survive a full disk."""
    import h5py

    groups = {node.path: node.to_dataset(inherit=False) for node in tree.subtree}
    if not all(map(_is_plain, groups.values())):
        return memoryview(tree.to_netcdf(engine="h5netcdf"))
    content, dimensions = io.BytesIO(), 0
    with h5py.File(content, "w", track_order=True) as file:
        for path, dataset in groups.items():
            group = file if path == "/" else file.create_group(path, track_order=True)
            group.attrs.update(dataset.attrs)
            stored = {name: _store(group, name, variable.to_numpy()) for name, variable in dataset.variables.items()}
            for name, size in dataset.sizes.items():
                scale = stored[name] if name in stored else group.create_dataset(name, (size,), ">f4")
                scale.make_scale(name if name in stored else ONLY_A_DIMENSION.format(size))
                scale.attrs["_Netcdf4Dimid"], dimensions = np.int32(dimensions), dimensions + 1
                for other, variable in dataset.variables.items():
                    if other != name and name in variable.dims:
                        stored[other].dims[variable.dims.index(name)].attach_scale(scale)
    return content.getbuffer()


def _is_plain(dataset: Any) -> bool:
    """Tell whether a group needs none of xarray's conventions. One that a user has added to may."""
    return all(isinstance(value, str) for value in dataset.attrs.values()) and all(
        variable.dtype.kind in "bifU"
        and not variable.attrs
        and (variable.dims == (name,)) == (name in dataset.coords or name in dataset.dims)
        for name, variable in dataset.variables.items()
    )


def _store(group: Any, name: str, values: Any) -> Any:
    import h5py

    if values.dtype.kind == "U":
        return group.create_dataset(name, data=values.astype(object), dtype=h5py.string_dtype())
    # Chunks that span the last axes are copied in one piece.
    chunks = (min(size, max(1, CHUNK // math.prod(values.shape[at + 1 :]))) for at, size in enumerate(values.shape))
    checked = {"fletcher32": True, "chunks": tuple(chunks)} if values.ndim and values.size else {}
    stored = group.create_dataset(name, data=values.view("i1") if values.dtype == bool else values, **checked)
    if values.dtype == bool:
        stored.attrs["dtype"] = "bool"
    return stored
