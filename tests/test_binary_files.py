"""FITS, Parquet and its folders, NumPy's files, and the files that are not read."""

import gzip
import pickle
import zipfile

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from astropy.coordinates import SkyCoord
from astropy.io import fits
from astropy.table import MaskedColumn, Table

import starfold_gpu as starfold
from starfold_gpu.errors import InputError
from starfold_gpu.tables.writing import write_table

VALUES = {"a": [1.5, 2.5, 3.5], "b": [4, 5, 6]}


def read(path, *columns, **options):
    table = starfold.read_table(path, columns or None, **options)
    return {column.name: column.tolist() for column in table.itercols()}


def write_part(path, **columns):
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table(columns), path)


@pytest.mark.parametrize("kind", ["fits", "votable", "parquet", "hdf5", "ascii.ecsv", "ipac"])
def test_gzip_is_known_by_content_and_damage_is_refused(kind, tmp_path):
    path = tmp_path / "table"
    Table(VALUES).write(path, format=kind, **({"path": "t"} if kind == "hdf5" else {}))
    path.write_bytes(packed := gzip.compress(path.read_bytes()))
    assert read(path) == VALUES
    path.write_bytes(packed[:-20])
    with pytest.raises(InputError, match="cannot read"):
        read(path)


@pytest.mark.parametrize(("form", "bits"), [("I", 16), ("J", 32), ("K", 64)])
def test_a_fits_null_is_the_stored_value(form, bits, tmp_path):
    """The stored 5 is the null, and the true 5 is not."""
    zero = 2 ** (bits - 1)
    values = np.array([5, zero + 5, zero + 6], f"u{bits // 8}")
    hdu = fits.BinTableHDU.from_columns([fits.Column("a", form, bzero=zero, array=values)])
    hdu.writeto(path := tmp_path / "t.fits")
    path.write_bytes(
        path.read_bytes().replace(
            b"END".ljust(160), fits.Card("TNULL1", 5).image.encode() + b"END".ljust(80)
        )
    )
    assert read(path) == {"a": [5, None, zero + 6]}


def test_a_repeated_name_in_fits_and_parquet(tmp_path):
    Table(VALUES).write(tmp_path / "t.fits")
    renamed = (tmp_path / "t.fits").read_bytes().replace(b"'b       '", b"'a       '")
    (tmp_path / "t.fits").write_bytes(renamed)
    pq.write_table(pa.table(list(VALUES.values()), ["a", "a"]), tmp_path / "t.parquet")
    for path in tmp_path.iterdir():
        assert read(path) == {"a": VALUES["a"], "a_2": VALUES["b"]}
        assert read(path, "a_2", "a_1") == {"a_2": VALUES["b"], "a_1": VALUES["a"]}


def test_column_oriented_fits_keeps_gaps_text_and_units(tmp_path):
    cells = {"name": [["x", "y", "z"]], "a": [[1.5, np.nan, 3.5]]}
    Table(cells, units={"a": "mas"}).write(path := tmp_path / "t.fits")
    assert read(path) == {"name": ["x", "y", "z"], "a": [1.5, None, 3.5]}
    assert starfold.read_table(path, ["a"])["a"].unit == "mas"


def test_fits_columns_that_astropy_stored_apart_are_whole(tmp_path):
    table = Table(
        {"at": SkyCoord([1, 2], [3, 4], unit="deg"), "n": np.ma.array([1, 2], mask=[0, 1])}
    )
    table.write(path := tmp_path / "t.fits", serialize_method="data_mask")
    found = starfold.read_table(path)
    assert found.colnames == ["at", "n"] and found["at"].dec.deg.tolist() == [3, 4]
    assert read(path, "n") == {"n": [1, None]}


def test_numpy_files(tmp_path):
    matrix = np.column_stack(list(VALUES.values()))
    np.save(tmp_path / "matrix.npy", matrix)
    np.savez_compressed(tmp_path / "columns.npz", **VALUES, seed=3)
    np.savez(tmp_path / "both.npz", X=matrix, y=[0, 1, 1])
    unnamed = {"col0": VALUES["a"], "col1": VALUES["b"]}
    assert read(tmp_path / "matrix.npy") == read(tmp_path / "both.npz", table="X") == unnamed
    assert read(tmp_path / "columns.npz") == VALUES
    np.save(tmp_path / "objects.npy", np.array([[{}, {}]]))
    for name, words in (("both.npz", "several tables"), ("objects.npy", "objects")):
        with pytest.raises(InputError, match=words):
            read(tmp_path / name)


def test_parts_are_read_in_order_and_in_the_wanted_columns_only(tmp_path, monkeypatch):
    for number in range(12):
        write_part(tmp_path / f"part.{number}.parquet", a=[number], b=[0.5])
    write_part(tmp_path / "_temporary" / "part.parquet", a=[99], b=[0.5])
    (tmp_path / "_SUCCESS").touch()
    asked, real = set(), pq.ParquetFile.read
    monkeypatch.setattr(pq.ParquetFile, "read", lambda own, c: asked.update(c) or real(own, c))
    assert read(tmp_path, "a") == {"a": list(range(12))} and asked == {"a"}


def test_sparks_folders_are_columns(tmp_path):
    written = VALUES | {"field": [3, 3, None], "kind": ["a b", "c", "c"]}
    pq.write_to_dataset(pa.table(written), tmp_path, ["field", "kind"])
    assert read(tmp_path) == written
    assert read(tmp_path, "field") == {"field": written["field"]}


def test_hats_margins_and_thumbnails_add_no_rows(tmp_path):
    write_part(tmp_path / "stars/dataset/Norder=0/Dir=0/Npix=4.parquet", **VALUES)
    write_part(tmp_path / "stars/dataset/data_thumbnail.parquet", a=[1.5], b=[4])
    write_part(tmp_path / "stars_5arcs/dataset/Norder=0/Dir=0/Npix=5.parquet", a=[1.5], b=[4])
    assert read(tmp_path / "stars") == read(tmp_path, table="stars") == VALUES
    with pytest.raises(InputError, match="several tables"):
        read(tmp_path)


def test_astropys_parts_keep_their_gaps(tmp_path):
    for number in range(2):
        column = MaskedColumn([number, 7], mask=[False, True], unit="mas")
        Table({"a": column, "b": [1, 2]}).write(tmp_path / f"{number}.parquet")
    assert read(tmp_path, "a") == {"a": [0, None, 1, None]}


@pytest.mark.parametrize("columns", [{"a": [1.5]}, {"a": [1.5], "b": [0.5]}, None])
def test_a_part_that_differs_or_is_damaged_is_named(columns, tmp_path):
    write_part(tmp_path / "1.parquet", **VALUES)
    write_part(tmp_path / "2.parquet", **columns) if columns else (tmp_path / "2.parquet").touch()
    with pytest.raises(InputError, match=r"in its part 2\.parquet"):
        read(tmp_path, "a")


def test_what_is_not_read_is_named_with_a_remedy(tmp_path):
    for name, member in (("book", "xl/workbook.xml"), ("archive", "stars.csv")):
        with zipfile.ZipFile(tmp_path / name, "w") as archive:
            archive.writestr(member, "a,b\n1,2\n")
    (tmp_path / "pickle").write_bytes(pickle.dumps(VALUES))
    (tmp_path / "page").write_text("<!DOCTYPE html>\n<p>Not found, 404</p>\n")
    pd.DataFrame(VALUES).to_json(tmp_path / "json", orient="records")
    pd.DataFrame(VALUES).to_csv(tmp_path / "wide", encoding="utf-16")
    (tmp_path / "folder").mkdir()
    remedies = {"book": "spreadsheet.*CSV UTF-8", "archive": "zip archive. Unpack"}
    remedies |= {"pickle": "a pickle", "page": "web page", "json": "read_json", "wide": "UTF-16"}
    for name, words in (remedies | {"folder": "no Parquet files"}).items():
        with pytest.raises(InputError, match=words):
            read(tmp_path / name)


def test_too_many_columns_are_refused_before_any_reading(tmp_path):
    with pytest.raises(InputError, match=r"5,000 columns.*4,096"):
        starfold.read_table(tmp_path / "unopened.csv", [f"c{i}" for i in range(5000)])


@pytest.mark.filterwarnings("ignore:It is strongly recommended")
def test_long_names_stay_apart_in_fits(tmp_path):
    names = [start + "_flux" * 15 for start in ("blue", "red", "'" * 70)] + ["é", "\\xe9", "'" * 60]
    write_table(Table([[number] for number in range(6)], names=names), tmp_path / "t.fits")
    table = Table.read(tmp_path / "t.fits")
    assert list(table[0]) == list(range(6))
    assert [column.description for column in table.itercols()][:3] == names[:3]
