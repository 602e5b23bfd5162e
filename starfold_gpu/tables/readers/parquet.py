"""Parquet: one file, or a folder of parts as HATS, Spark and Dask write it."""

import re
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from astropy.table import Table, vstack

from starfold_gpu.errors import InputError
from starfold_gpu.tables.frames import check_size
from starfold_gpu.tables.names import pick_table
from starfold_gpu.tables.readers.arrow import as_astropy
from starfold_gpu.tables.readers.cells import typed_columns
from starfold_gpu.tables.readers.content import open_binary
from starfold_gpu.tables.readers.request import Request

_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"


def _unit(field: Any) -> str:
    return (field.metadata or {}).get(b"unit", b"").decode()


def _is_astropys(schema: Any) -> bool:
    """Its own files keep units and masks apart from their columns."""
    return b"table_meta_yaml" in (schema.metadata or {})


def _read_columns(file: Any, places: list[int]) -> list[Any]:
    """Parquet is read by name, and a name may be repeated."""
    schema = file.schema_arrow
    names = [schema.field(place).name for place in places]
    found = file.read(list(dict.fromkeys(names)))
    return [
        found[found.schema.get_all_field_indices(name)[schema.get_all_field_indices(name).index(i)]]
        for name, i in zip(names, places, strict=True)
    ]


def read_parquet(path: Path, request: Request) -> Any:
    with open_binary(path) as source, pq.ParquetFile(source) as file:
        check_size(file.metadata.num_rows, 0)
        schema = file.schema_arrow
        chosen = request.select(schema.names)
        if _is_astropys(schema):
            names = None if request.columns is None else list(chosen)
            return request.select_from(Table.read(source, format="parquet", include_names=names))
        columns = dict(zip(chosen, _read_columns(file, list(chosen.values())), strict=True))
    return as_astropy(columns, [_unit(schema.field(place)) for place in chosen.values()])


def _is_part(path: Path, folder: Path) -> bool:
    """Writers begin the names of their other files with `_` or `.`, and some give no suffix."""
    if not path.is_file() or any(name[0] in "._" for name in path.relative_to(folder).parts):
        return False
    with path.open("rb") as file:
        return path.suffix == ".parquet" or file.read(4) == b"PAR1"


def _natural_order(path: Path) -> list[Any]:
    """`part.2` comes before `part.10`."""
    pieces = re.split(r"(\d+)", path.as_posix())
    return [int(piece) if index % 2 else piece for index, piece in enumerate(pieces)]


def _find_parts(folder: Path, choice: str | int | None) -> list[Path]:
    """Beside its catalogue, HATS keeps margins and a thumbnail, which repeat rows of it."""
    if (folder / "_delta_log").exists():
        raise InputError(
            "it is a Delta table, whose parts include deleted rows. Export it as plain Parquet"
        )
    parts = sorted((p for p in folder.rglob("*") if _is_part(p, folder)), key=_natural_order)
    if not parts:
        raise InputError("it is a folder, with no Parquet files in it. Name a file")
    catalogues: dict[Path, list[Path]] = {}
    for part in parts:
        for order in part.relative_to(folder).parents:
            if order.name.startswith("Norder="):
                catalogues.setdefault(order.parent, []).append(part)
    named = [(str(root).removesuffix("/dataset"), own) for root, own in catalogues.items()]
    return pick_table(named or [(folder.name, parts)], choice)


def _partition(part: Path) -> dict[str, str]:
    """The columns that Spark keeps in the names of folders, as in `field=3/`."""
    pairs = dict(name.split("=", 1) for name in part.parent.parts if "=" in name)
    if "Norder" in pairs:  # HATS's folders are its index of the sky
        return {}
    return {key: "" if value == _HIVE_NULL else unquote(value) for key, value in pairs.items()}


def _measure_parts(folder: Path, parts: list[Path]) -> tuple[Any, list[int]]:
    """The schema that they share, and the rows of each."""
    schema, counts, rows = None, [], 0
    for part in parts:
        try:
            with pq.ParquetFile(folder / part) as file:
                own = file.schema_arrow
                counts.append(file.metadata.num_rows)
            names = {*own.names, *_partition(part)}
            if schema is not None and (odd := names ^ {*schema.names, *_partition(parts[0])}):
                raise InputError(f"only one of it and {parts[0]} has the column {min(odd)!r}")
            schema = pa.unify_schemas([own] if schema is None else [schema, own])
        except (pa.ArrowException, InputError) as error:
            raise InputError(f"in its part {part}: {error}") from error
        check_size(rows := rows + counts[-1], 0)
    return schema, counts


def read_parquet_folder(folder: Path, request: Request) -> Any:
    parts = [part.relative_to(folder) for part in _find_parts(folder, request.table)]
    schema, counts = _measure_parts(folder, parts)
    if _is_astropys(schema):
        return vstack([read_parquet(folder / part, request) for part in parts], join_type="exact")
    keys = [key for key in _partition(parts[0]) if key not in schema.names]
    chosen = request.select([*schema.names, *keys])
    stored = pa.schema([schema.field(name) for name in chosen if name not in keys])
    pieces = []
    for part in parts:
        with pq.ParquetFile(folder / part) as file:
            pieces.append(file.read(stored.names).select(stored.names).cast(stored))
    columns = dict(zip(stored.names, pa.concat_tables(pieces).columns, strict=True))
    by_part = {key: pa.chunked_array([[_partition(part)[key] for part in parts]]) for key in keys}
    for key, values in typed_columns(by_part, request.exact).items():
        if key in chosen:
            columns[key] = values.take(np.repeat(np.arange(len(parts)), counts))
    units = ["" if name in keys else _unit(schema.field(name)) for name in chosen]
    return as_astropy({name: columns[name] for name in chosen}, units)
