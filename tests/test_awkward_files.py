"""Small files in the shapes that people really have, each with its right result."""

import numpy as np
import pytest

import starfold_gpu as starfold
from starfold_gpu.errors import InputError
from tests.helpers import run_command, shared

MOTION = "plx pmra pmdec"
IDS = (4100000000000000001 + 7 * np.arange(60)).tolist()
STARS = [f"star{row:02}" for row in range(60)]


def awkward(name):
    return shared("data", "awkward", name)


@pytest.fixture(scope="module")
def motions():
    """The table that most of the files hold, by another reader."""
    return np.loadtxt(awkward("headerless_space.txt"))


@pytest.mark.parametrize(
    ("name", "options", "numbers", "others", "gaps"),
    [
        ("commented_row.csv", {}, MOTION, {"name": [f"s{row}" for row in range(60)]}, None),
        ("commented_units.tsv", {}, MOTION, {}, None),
        ("commented_header_nan_row.txt", {}, MOTION, {"name": STARS}, 40),
        ("headerless_space.txt", {"header": None}, "col0 col1 col2", {}, None),
        ("headerless_named_rows.txt", {"header": None}, "col1 col2 col3", {"col0": STARS}, None),
        ("vizier_dat/table1.dat", {}, MOTION, {"Name": STARS}, None),
        ("vizier_two_alike.tsv", {"table": 1}, MOTION, {}, None),
        ("vizier_two_tables.tsv", {"table": "X/1/table1"}, MOTION, {}, None),
        ("tabs_and_spaces.txt", {}, MOTION, {}, None),
        ("names_then_units.txt", {}, "plx pmra teff", {}, None),
        ("fortran.txt", {}, MOTION, {}, None),
        ("colfits.fits", {}, MOTION, {}, None),
        ("gaia_bulk_null.csv", {}, MOTION, {"source_id": IDS}, 2),
        ("gzipped_inside.vot", {}, MOTION, {"source_id": IDS}, None),
        ("not_gzipped.fits.gz", {}, MOTION, {"source_id": IDS}, None),
        ("cds_dash.txt", {}, MOTION, {"Name": STARS}, (2, 0)),
        ("hats", {}, MOTION, {"source_id": IDS}, None),
        ("structured.npy", {}, MOTION, {"source_id": IDS}, None),
        (
            "repeated_name.txt",
            {},
            MOTION,
            {"recno": list(range(1, 61)), "recno_2": list(range(500, 560))},
            None,
        ),
    ],
)
def test_the_table_of_motions(motions, name, options, numbers, others, gaps):
    values = np.ma.array(motions, mask=False)
    if gaps is not None:
        values[gaps] = np.ma.masked
    expected = dict(zip(numbers.split(), values.T.tolist(), strict=True))
    table = starfold.read_table(awkward(name), **options)
    assert {own.name: own.tolist() for own in table.itercols()} == expected | others
    for column, own in expected.items():
        assert starfold.read_table(awkward(name), [column], **options)[column].tolist() == own


@pytest.mark.parametrize(
    ("name", "names"),
    [
        ("wrong_column", "NUMBER FLUX_APER MAG_APER FLAGS X_IMAGE FWHM_IMAGE Y_IMAGE"),
        ("vector", "X_IMAGE Y_IMAGE MAG_APER MAG_APER_1 MAG_APER_2 MAG_APER_3"),
    ],
)
def test_sextractor(name, names):
    path = awkward(f"sextractor_{name}.cat")
    expected = dict(zip(names.split(), np.loadtxt(path).T.tolist(), strict=True))
    assert {own.name: own.tolist() for own in starfold.read_table(path).itercols()} == expected
    asked = starfold.read_table(path, ["Y_IMAGE"])["Y_IMAGE"]
    assert asked.tolist() == expected["Y_IMAGE"] and asked.unit == "pixel"


@pytest.mark.parametrize(
    ("name", "options", "rows", "names", "known"),
    [
        ("vizier_two_alike.tsv", {"table": 2}, 20, "Vmag B-V U-B", {0: (10, 0.5, 0)}),
        ("vizier_two_tables.tsv", {"table": 2}, 5, "Ref Note", {0: (1, "note 1")}),
        ("ditto.tsv", {}, 240, "a b note", {10: (-0.12853466294403426, 1.3664634705496859, '"')}),
        ("topcat_gap.txt", {}, 240, "name type a b", {100: ("s100", "RRab", None, None)}),
        ("comment_words.txt", {}, 2, "id a b c", {1: (3, 5.5, 6.5, 4)}),
        ("savetxt_nan.csv", {}, 8, "a b c", {0: (0, 1, 2), 5: (None, None, None)}),
        ("numhead.csv", {"header": 1}, 2, "0 1 2", {0: (1.5, 2.5, 3.5)}),
        ("numhead.csv", {"header": None}, 3, "col0 col1 col2", {0: (0, 1, 2)}),
        ("trail.csv", {}, 2, "a b", {1: (3.5, 4.5)}),
        ("R_table.txt", {}, 2, "col0 a b", {1: (2, 3.5, 4.5)}),
        ("A.CSV.GZ", {}, 3, "name a b", {0: ("Café", 1.5, 2.5)}),
        ("ascii_blank.fits", {}, 3, "a n", {0: (1.5, 1), 1: (None, None), 2: (3.5, 3)}),
        ("ascii_tnull.fits", {}, 3, "a n", {0: (1.5, 1), 1: (None, None), 2: (3.5, 3)}),
        ("tnull2.fits", {}, 3, "a b", {0: (32868, 1), 1: (None, 2), 2: (33068, 3)}),
    ],
)
def test_tables_with_values_of_their_own(name, options, rows, names, known):
    table = starfold.read_table(awkward(name), **options)
    found = list(zip(*(column.tolist() for column in table.itercols()), strict=True))
    assert (len(found), table.colnames) == (rows, names.split())
    assert {row: found[row] for row in known} == known


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("headerless_space.txt", "no header line: line 1 .*--no-header"),
        ("headerless_named_rows.txt", "no header line: line 1 .*--no-header"),
        ("numhead.csv", "no header line: line 1 .*--header.*--no-header"),
        ("vizier_dat/ReadMe", "ReadMe.*table1.dat"),
        ("vizier_two_alike.tsv", "several tables .1: 'X/1/table1', 2: 'X/1/table2'"),
        ("vizier_two_tables.tsv", "several tables"),
        ("stray.csv", "line 102 .*opens a quote"),
        ("latin1h.csv", "line 1 is not UTF-8.*Save"),
        ("pandas_fixed.h5", "pandas.read_hdf.*to_parquet"),
        ("vaex_layout.hdf5", "vaex.open.*export"),
    ],
)
def test_refusals(name, words):
    with pytest.raises(InputError, match=words):
        starfold.read_table(awkward(name))
    assert run_command("columns", awkward(name)).code == 2


@pytest.mark.parametrize(
    ("options", "size"),
    [("--no-header", "3 rows"), ("--header 1", "2 rows"), ("--header 1 --separator ,", "2 rows")],
)
def test_the_command_takes_the_options_that_the_errors_name(options, size):
    assert run_command("columns", awkward("numhead.csv"), *options.split()).output.startswith(size)
