"""Files and tables, as archives serve them and as people save them."""

import gzip

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from astropy.io import fits
from astropy.table import MaskedColumn, QTable, Table

import starfold_gpu as starfold
from starfold_gpu.tables.kept import keep_rows
from tests.helpers import QUICK, blobs, run_command, shared

X, CLASSES = blobs()
NAMES = list("abcd")
IDS = 5_000_000_000_000_000_001 + np.arange(len(X))
CLEAN = "id,ra,plx\n5000000000000000001,10.5,-0.25\n,1234.75,\n5000000000000000003,0.125,3\n"


@pytest.mark.parametrize(
    ("name", "shape", "numeric"),
    [
        ("apogee_occam_clusters.fits", (126, 57), "PMRA PMDEC RV MG_FE"),
        ("legacy_survey_tractor.fits", (6, 96), "FLUX_G FLUX_R FLUX_Z"),
        ("sdss_rrlyrae.fit.gz", (483, 22), "Per gAmp umag gmag rmag"),
        ("vizier_young_stars.xml", (50, 22), "AV Mstar Jmag Hmag Ksmag"),
        ("gaia_epoch_photometry.ecsv", (3, 50), "ra dec n_transits"),
        ("kepler_koi.tbl", (24, 153), "koi_gmag koi_rmag koi_jmag koi_hmag"),
        ("taurus_spitzer_mrt.txt", (215, 29), "3.6mag 4.5mag 5.8mag 8mag"),
        ("vizier_praesepe.tsv", (719, 16), "plx pmRA pmDE Gmag BP-RP"),
        ("sdss_skyserver.csv", (18, 7), "ra dec"),
        ("gaia_field.hdf5", (1000, 14), "Plx pmRA pmDE"),
    ],
)
def test_archive_files(name, shape, numeric):
    path, columns = shared("data", "files", name), numeric.split()
    table, part = starfold.read_table(path), starfold.read_table(path, columns)
    assert (len(table), len(table.columns)) == shape and part.colnames == columns
    for column in columns:
        assert table[column].dtype.kind in "fi" and np.ma.allequal(table[column], part[column])
    assert run_command("columns", path).output.startswith(f"{shape[0]:,} rows, {shape[1]} columns")


@pytest.mark.parametrize(
    "suffix", ["fits", "fits.gz", "vot", "ecsv", "csv", "parquet", "hdf5", "tbl"]
)
def test_gaps_units_and_long_identifiers_survive(suffix, tmp_path):
    gaps, path = np.arange(len(X)) == 3, tmp_path / f"stars.{suffix}"
    written = Table(
        {"id": MaskedColumn(IDS, mask=gaps), "a": MaskedColumn(X[:, 0], mask=gaps, unit="mas")}
    )
    written["b"] = X[:, 1]
    options = {
        "vot": {"format": "votable"},
        "tbl": {"format": "ipac"},
        "hdf5": {"path": "t", "serialize_meta": True},
    }
    written.write(path, **options.get(suffix, {}))
    table = starfold.read_table(path, ["id", "a"], exact=["id"])
    assert table["id"].tolist() == written["id"].tolist()
    assert table["a"].tolist() == written["a"].tolist()
    assert table["a"].unit == (None if suffix == "csv" else "mas")


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", ";").replace(".", ","),
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\n\n,,\n"),
        "Stars of the north, 2026\n\n" + CLEAN,
        "# made by a script\n#" + CLEAN,
        CLEAN.upper(),
        CLEAN.replace(",", ", ").replace("-", "\N{MINUS SIGN}"),
    ],
)
@pytest.mark.parametrize("name", ["stars.csv", "stars.txt.gz"])
def test_text_as_people_save_it(text, name, tmp_path):
    (tmp_path / name).write_bytes(gzip.compress(text.encode()) if "gz" in name else text.encode())
    table = starfold.read_table(tmp_path / name, ["id", "ra", "plx"], exact=["id"])
    expected = [[IDS[0], None, IDS[2]], [10.5, 1234.75, 0.125], [-0.25, None, 3]]
    assert [column.tolist() for column in table.itercols()] == expected


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"", "empty"),
        (b"ra,plx\n", "no rows"),
        (b"1,2\n3,4\n", "no header"),
        (b"ra,plx\n1,2\n3,4\n5,6,7\n", "line 4 .* has 3 cells"),
        (b"ra,plx,plx\n1,2,3\n", "2 columns match"),
        (b"ra,pllx\n1,2\n", "nearest names are 'pllx'"),
        ("ra,plx\n1,2\n".encode("utf-16"), "UTF-8"),
    ],
)
def test_unreadable_text(content, words, tmp_path):
    (tmp_path / "stars.csv").write_bytes(content)
    with pytest.raises(ValueError, match=words):
        starfold.read_table(tmp_path / "stars.csv", ["ra", "plx"])


def test_a_comma_that_may_mark_thousands_is_not_guessed(tmp_path):
    (tmp_path / "t.csv").write_text("a;b\n" + "1,234;2\n" * 60)
    with pytest.raises(TypeError, match=r"'1,234'.*thousands"):
        starfold.recover(starfold.read_table(tmp_path / "t.csv"))


def test_a_file_of_several_tables_needs_a_choice(tmp_path):
    tables = [
        fits.BinTableHDU(Table({"a": [value]}), name=name)
        for value, name in enumerate(("ONE", "TWO"))
    ]
    fits.HDUList([fits.PrimaryHDU(), *tables]).writeto(path := tmp_path / "two.fits")
    with pytest.raises(ValueError, match=r"several tables .1: 'ONE', 2: 'TWO'"):
        starfold.read_table(path)
    assert [starfold.read_table(path, table=choice)["a"][0] for choice in (1, "two")] == [0, 1]


@pytest.mark.parametrize("suffix", ["fits", "parquet"])
def test_a_file_cut_short_is_refused(suffix, tmp_path):
    Table(X, names=NAMES).write(path := tmp_path / f"t.{suffix}")
    path.write_bytes(path.read_bytes()[:-3000])
    with pytest.raises(ValueError, match="cannot read"):
        starfold.read_table(path)


def test_every_kind_of_table_gives_the_same_rows(tmp_path):
    gaps = np.arange(len(X)) == 3
    arrow = pa.table(
        {"id": IDS} | {name: pa.array(X[:, i], mask=gaps) for i, name in enumerate(NAMES)}
    )
    pq.write_table(arrow, tmp_path / "t.parquet")
    read = starfold.read_table(tmp_path / "t.parquet")
    read["a"].unit = "mas"
    frames = arrow.to_pandas(), arrow.to_pandas(types_mapper=pd.ArrowDtype), pl.from_arrow(arrow)
    for table in (arrow, *frames, read, QTable(read)):
        kept = keep_rows(table, columns=NAMES)
        assert np.array_equal(kept.matrix, X[~gaps]) and kept.names == NAMES
    assert kept.column_units == ("mas", "", "", "")


def test_a_vector_column_is_named():
    with pytest.raises(TypeError, match=r"'b'.*vectors"):
        starfold.recover(Table({"a": X[:, 0], "b": X}))


@pytest.mark.parametrize("value", [-9999, 99.99])
def test_a_placeholder_is_refused_until_it_is_dropped_or_kept(value):
    table = Table(X, names=NAMES)
    table["c"][:7] = np.float32(value)
    with pytest.raises(ValueError, match=f"column 'c' has 7 rows at {value}.*--missing={value}"):
        starfold.recover(table)
    assert keep_rows(table, missing=value).rows.tolist() == list(range(7, 150))
    assert len(keep_rows(table, keep_placeholders=True).rows) == 150


def test_the_quasars_zero_magnitudes_are_placeholders_and_ordinary_tables_have_none():
    quasars = starfold.read_table(shared("data", "sdss_quasars.parquet"), ["u_mag", "g_mag"])
    with pytest.raises(ValueError, match="rows at 0, far"):
        starfold.recover(quasars)
    for name in ("letter", "dry_bean", "landsat", "pendigits"):
        table = starfold.read_table(shared("data", f"{name}.parquet"))
        assert len(keep_rows(table, not_fitted=["label"]).rows) == len(table)


def test_a_group_across_0_degrees_stays_whole():
    x = blobs(450)[0]
    table = Table(x, names=NAMES)
    table["a"] = (x[:, 0] - 6) % 360
    with pytest.raises(ValueError, match="--periodic a=360"):
        starfold.recover(table)
    found = starfold.recover(table, periodic={"a": 360}, config=QUICK)
    assert np.ptp(found.table[:, 0] - x[:, 0]) < 1e-9
    medians = found.groups()["a_median"]
    assert medians.min() >= 0 and 350 < medians.max() < 360
    assert np.array_equal(*(starfold.predict(found, rows).labels for rows in (table, found.table)))
