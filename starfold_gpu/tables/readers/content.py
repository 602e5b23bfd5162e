"""A file's bytes and lines, unpacked if need be, and refused early if they are too many."""

import io
import re
from pathlib import Path

import pyarrow as pa

from starfold_gpu.engines.host import free_host_bytes
from starfold_gpu.errors import InputError
from starfold_gpu.tables.frames import MAX_ROWS

HEAD_BYTES = 2**18
PIECE_BYTES = 2**26
TEXT_COPIES = 5  # of a text that are in memory at once, on its way to columns
ESTIMATE_MARGIN = 1.1

_CODECS = {
    "gzip": rb"\x1f\x8b",
    "bz2": rb"BZh\d1AY&SY",
    "zstd": rb"\x28\xb5\x2f\xfd",
    "lz4": rb"\x04\x22\x4d\x18",
}


def _codec(path: Path) -> str | None:
    with path.open("rb") as file:
        start = file.read(16)
    return next((name for name, magic in _CODECS.items() if re.match(magic, start)), None)


def head(path: Path) -> bytes:
    with pa.input_stream(path, compression=_codec(path)) as stream:
        return stream.read(HEAD_BYTES)


def check_memory(size: float, copies: int) -> None:
    if size * copies > (free := free_host_bytes()):
        raise InputError(
            f"its {size / 2**30:,.1f} GiB would take about {size * copies / 2**30:,.1f} GiB of "
            f"memory to read, and {free / 2**30:,.1f} are free. Save the columns that you need as "
            "Parquet or plain FITS"
        )


def _unpack(path: Path, *, text: bool) -> io.BytesIO:
    """After each piece, the whole is estimated from the share of the file that is used up."""
    content, lines = io.BytesIO(), 0
    with pa.OSFile(str(path)) as file, pa.input_stream(file, compression=_codec(path)) as stream:
        while piece := stream.read(PIECE_BYTES):
            content.write(piece)
            scale = file.size() / file.tell()
            lines += piece.count(b"\n") if text else 0
            if lines * scale > MAX_ROWS * ESTIMATE_MARGIN:
                raise InputError(
                    f"it has about {lines * scale / 1e6:,.0f} million lines, and the limit is "
                    f"{MAX_ROWS:,} rows"
                )
            if text and len(piece) == PIECE_BYTES and not re.search(rb"[\r\n]", piece):
                raise InputError(
                    f"it has a line of over {PIECE_BYTES >> 20} MiB, so it is no table"
                )
            check_memory(content.tell() * scale, TEXT_COPIES if text else 2)
    content.seek(0)
    return content


def open_binary(path: Path) -> io.BufferedIOBase:
    """A plain file stays on the disk, so that only the wanted parts of it are read."""
    return _unpack(path, text=False) if _codec(path) else path.open("rb")


def read_text(path: Path) -> str:
    try:
        with io.TextIOWrapper(_unpack(path, text=True), "utf-8-sig") as file:
            return file.read()
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(
            f'line {line:,} is not UTF-8 text. Save the file as UTF-8 ("CSV UTF-8" in a '
            "spreadsheet), or convert it, as with `iconv -f latin1 -t utf-8`"
        ) from error
