"""Reading chosen columns from a CSV or Parquet file."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from starfold_gpu.tables.delimited import read_delimited
from starfold_gpu.tables.kept import check_size
from starfold_gpu.tables.names import find_columns

_PARQUET_MAGIC = b"PAR1"


def _read_parquet(path: Path, wanted: Sequence[str]) -> Any:
    with pq.ParquetFile(path) as file:
        check_size((file.metadata.num_rows, len(wanted)))
        names = file.schema_arrow.names
        chosen = [names[index] for index in find_columns(wanted, names)]
        return file.read(chosen).select(chosen).rename_columns(list(wanted))


def read_columns(path: Path, wanted: Sequence[str]) -> Any:
    """An Arrow table of the wanted columns, in that order."""
    try:
        with pa.input_stream(path) as stream:  # decompresses by the file's suffix
            start = stream.read(len(_PARQUET_MAGIC))
            if start == _PARQUET_MAGIC:
                return _read_parquet(path, wanted)
            return read_delimited(start + stream.read(), wanted)
    except (ValueError, TypeError) as error:
        kind = TypeError if isinstance(error, TypeError) else ValueError
        raise kind(f"cannot read {path}: {error}") from error
