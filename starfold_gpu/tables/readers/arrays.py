"""Files of named arrays: HDF5, and NumPy's `.npy` and `.npz`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from astropy.table import Table

from starfold_gpu.errors import InputError
from starfold_gpu.tables.frames import check_size
from starfold_gpu.tables.names import pick_table
from starfold_gpu.tables.readers.content import check_memory, open_binary
from starfold_gpu.tables.readers.request import Request


def _from_columns(arrays: Mapping[str, Any], request: Request) -> Any:
    chosen = list(request.select(list(arrays)))
    for name in chosen:
        check_size(len(arrays[name]), 0)
        if len(arrays[name]) != len(arrays[chosen[0]]):
            raise InputError(
                f"{chosen[0]!r} has {len(arrays[chosen[0]]):,} rows and {name!r} has "
                f"{len(arrays[name]):,}, so they are not columns of one table"
            )
    return Table({name: arrays[name][:] for name in chosen})


def _from_array(array: Any, request: Request) -> Any:
    if array.dtype.names and array.ndim == 1:
        return _from_columns({name: array[name] for name in array.dtype.names}, request)
    if array.dtype.names or array.ndim != 2:
        raise InputError(f"it holds an array of shape {array.shape}, not one of rows by columns")
    return _from_columns({f"col{i}": column for i, column in enumerate(array.T)}, request)


def read_npy(path: Path, request: Request) -> Any:
    with open_binary(path) as source:
        on_disk = hasattr(source, "name")
        array = np.load(path if on_disk else source, "r" if on_disk else None, allow_pickle=False)
        return _from_array(array, request)


def read_npz(path: Path, request: Request) -> Any:
    """Each matrix or structured array is a table, and the vectors together are another."""
    with open_binary(path) as source, np.load(source, allow_pickle=False) as archive:
        check_memory(sum(member.file_size for member in archive.zip.infolist()), 2)
        arrays = {name: array for name, array in archive.items() if array.ndim}
    vectors = {name: own for name, own in arrays.items() if own.ndim == 1 and not own.dtype.names}
    tables = [(name, array) for name, array in arrays.items() if name not in vectors]
    found = pick_table([*tables, *([("columns", vectors)] if vectors else [])], request.table)
    return _from_columns(vectors, request) if found is vectors else _from_array(found, request)


def _refuse_pandas(group: Any, in_blocks: bool) -> None:
    if in_blocks and "pandas_type" in group.attrs:
        raise InputError(
            "it is HDF5 in pandas' own layout. Convert it with "
            f"pandas.read_hdf(file, {group.name!r}).to_parquet('table.parquet')"
        )


def read_hdf5(path: Path, request: Request) -> Any:
    """A table is a compound dataset, or else a group with a dataset for each column."""
    import h5py

    with open_binary(path) as source, h5py.File(source) as file:
        if "table/columns" in file and "column_order" in file["table/columns"].attrs:
            raise InputError(
                "it is HDF5 in vaex's own layout. Convert it with "
                "vaex.open(file).export('table.parquet')"
            )
        nodes: list[Any] = []
        file.visititems(lambda _, node: nodes.append(node))
        datasets = [node for node in nodes if isinstance(node, h5py.Dataset) and node.ndim]
        if compound := [(node.name, node) for node in datasets if node.dtype.names]:
            dataset = pick_table(compound, request.table)
            _refuse_pandas(dataset.parent, any("_block_" in name for name in dataset.dtype.names))
            check_size(len(dataset), 0)
            return request.select_from(Table.read(file, path=dataset.name, format="hdf5"))
        groups = {node.parent.name: node.parent for node in datasets}
        group, known = pick_table(list(groups.items()), request.table), set(datasets)
        _refuse_pandas(group, in_blocks=True)
        return _from_columns({name: n for name, n in group.items() if n in known}, request)
