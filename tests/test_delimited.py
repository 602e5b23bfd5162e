"""Delimited text: every value comes back, or an error names the line."""

import gzip
import random
import re

import pytest

import starfold_gpu as starfold
from starfold_gpu.errors import InputError
from starfold_gpu.tables.readers import content

NAMES = ["plx", "pmra", "pmdec", "teff", "Gmag", "B-V", "[Fe/H]"]
WORDS = ["ok", "NGC 103", "a,b", "x;y", "p|q", 'a 5" slit', "#7", "Café", "two\nlines", "12 b"]
COMMENTS = ["#", "# see the notes", "#rejected,1.5,2.5", '# an open " quote', "  # field 2 2024"]
DIALECTS = [
    {"separator": separator, "header": header}
    for separator in (",", ", ", ";", "\t", "|", " ", "  \t ")
    for header in ("plain", "commented", "titled", "vizier", "none")
] + [
    {"separator": ";", "header": "plain", "decimal": ","},
    {"separator": "\t", "header": "plain", "decimal": ","},
    {"separator": ",", "header": "plain", "trailing": ","},
    {"separator": "   ", "header": "sextractor"},
    {"separator": " ", "header": "plain", "exponent": "D"},
]


def read(tmp_path, text, *columns, **options):
    (path := tmp_path / "table.txt").write_bytes(text.encode())
    table = starfold.read_table(path, columns or None, **options)
    return {column.name: column.tolist() for column in table.itercols()}


def random_table(draw):
    rows, columns = draw.randint(12, 40), {}
    for name in draw.sample(NAMES, draw.randint(2, 5)):
        whole = draw.random() < 0.25
        values = (draw.randint(1, 2**62) if whole else draw.gauss(0, 9) for _ in range(rows))
        columns[name] = [None if draw.random() < 0.15 else value for value in values]
    items = list(columns.items())
    items.insert(draw.randint(0, len(items)), ("note", draw.choices(WORDS, k=rows)))
    return dict(items)


def written(draw, table, separator, header, decimal=".", trailing="", exponent=None):
    """The file's lines, and the places of the rows among them."""
    mark = separator.strip(" ") if separator.strip() or separator == "\t" else " "

    def cell(value, first):
        if value is None:
            return draw.choice(["NaN", "null", "--", "NA", '""', *[""] * (mark != " ")])
        if isinstance(value, float):
            text = f"{value:.17E}".replace("E", exponent) if exponent else repr(value)
            return text.replace(".", decimal)
        text = str(value)
        must = mark in text or "\n" in text or (first and text.startswith("#"))
        return '"' + text.replace('"', '""') + '"' if must or draw.random() < 0.2 else text

    names = separator.join(table)
    lines = {
        "plain": [names],
        "commented": ["# written by the pipeline on the first clear night", "# " + names],
        "titled": ["Observations", "", names],
        "vizier": [
            "#Title: stars",
            names,
            *(separator.join([c] * len(table)) for c in ("m", "----")),
        ],
        "sextractor": [
            f"#  {number} c{number}  Words [mag]" for number in range(1, len(table) + 1)
        ],
        "none": [],
    }[header]
    places = []
    for row in zip(*table.values(), strict=True):
        while places and draw.random() < 0.15:
            lines.append(draw.choice([*COMMENTS, "", "  "]))
        places.append(len(lines))
        lines.append(separator.join(cell(v, not i) for i, v in enumerate(row)) + trailing)
    return lines, places


def expected_of(table, header):
    rename = {"none": lambda i: f"col{i}", "sextractor": lambda i: f"c{i + 1}"}.get(header)
    return {rename(i) if rename else name: own for i, (name, own) in enumerate(table.items())}


@pytest.mark.parametrize("dialect", DIALECTS, ids=lambda own: repr(list(own.values())))
def test_every_value_is_read_back(dialect, tmp_path):
    options = {"header": None} if dialect["header"] == "none" else {}
    for seed in range(8):
        draw = random.Random(f"{dialect} {seed}")
        table = random_table(draw)
        lines, _ = written(draw, table, **dialect)
        text = ("\n".join(lines) + "\n" * draw.randint(0, 2)).replace(
            "\n", draw.choice(["\n", "\r\n"])
        )
        text, expected = draw.choice(["", "\ufeff"]) + text, expected_of(table, dialect["header"])
        assert read(tmp_path, text, **options) == expected, text
        one = draw.choice(list(expected))
        assert read(tmp_path, text, one, **options) == {one: expected[one]}, text


@pytest.mark.parametrize("dialect", DIALECTS, ids=lambda own: repr(list(own.values())))
def test_a_damaged_row_is_named_and_never_costs_another(dialect, tmp_path):
    options = {"header": None} if dialect["header"] == "none" else {}
    separator = dialect["separator"]
    for seed in range(8):
        draw = random.Random(f"{dialect} {seed}")
        table = random_table(draw)
        table["note"] = ["ok"] * len(table["note"])
        lines, places = written(draw, table, **dialect)
        damaged = sorted(draw.sample(places[1:], draw.randint(1, 2)))
        for place in damaged:
            line = lines[place]
            opened = re.sub('"?ok"?', '"see Smith', line)
            lines[place] = draw.choice([opened, opened, f"{line}{separator}7{separator}8", "1"])
        with pytest.raises(InputError, match=rf"line ({damaged[0] + 1}|{damaged[-1] + 1}) "):
            read(tmp_path, "\n".join(lines), **options)


@pytest.mark.parametrize(
    "text",
    [
        "a,b\n1,2\n3,4\n",
        "a,b\r1,2\r3,4",
        "sep=;\na;b\n1;2\n3;4\n",
        "a,b\n1,2\na,b\n3,4\n",
        "a,b,\n1,2\n3,4\n",
        "|a|b|\n|---|---|\n|1|2|\n|3|4|\n",
        "a b\n(mas) [km/s]\n1 2\n3 4\n",
        "# a b\n# taken on a clear night\n1 2\n3 4\n",
        "# a b\n#0 0\n1 2\n3 4\n",
        "# 1 star was removed\n# 2 were added\na b\n1 2\n3 4\n",
        "Stars,,,\na,b,,\n1,2,,\n3,4,,\n",
        "Observations\n# a b\n1 2\n3 4\n",
        "a,b\n-,-\n1,2\n3,4\n",
        "#Table1\na,b\n1,2\n3,4\n",
    ],
)
def test_layouts(text, tmp_path):
    assert read(tmp_path, text) == {"a": [1, 3], "b": [2, 4]}


def test_a_first_row_of_gaps_is_no_header(tmp_path):
    found = read(tmp_path, "# name a b\ns0 NaN null\ns1 1 2\ns2 3 4\n")
    assert found == {"name": ["s0", "s1", "s2"], "a": [None, 1, 3], "b": [None, 2, 4]}


def test_a_dash_is_a_gap_among_numbers_and_else_a_sign(tmp_path):
    assert read(tmp_path, "s,a,b\n-,1,2\n-,-,4\n") == {"s": ["-"] * 2, "a": [1, None], "b": [2, 4]}


def test_a_hash_after_an_empty_cell_is_no_comment(tmp_path):
    assert read(tmp_path, "a\tname\tb\n\t#7\t2\n\t# seen\n3\tx\t4\n")["b"] == [2, 4]


def test_a_table_of_names_alone(tmp_path):
    assert read(tmp_path, "name\tkind\nNGC 103\tx\nM 4\ty\n")["name"] == ["NGC 103", "M 4"]


def test_rows_cut_short_are_no_single_column(tmp_path):
    with pytest.raises(InputError, match="line 3"):
        read(tmp_path, "a,b\n1,2\n3\n4\n5\n")


def test_a_spreadsheets_gap_is_no_comment(tmp_path):
    assert read(tmp_path, "Stars,,\na,b,c\n#N/A,2,3\n4,5,6\n")["a"] == [None, 4]


@pytest.mark.parametrize(
    ("text", "words", "options"),
    [
        ("# two words\n# a b\n1 2\n3 4\n", "line 1 .* and line 2 .*--header", {"header": 2}),
        ("my stars\na b\n1 2\n3 4\n", "line 1 .* and line 2 .*--header", {"header": 2}),
        ("x,y,z\n7,8,9\na,b\n1,2\n3,4\n", "line 2 .* above .* line 3", {"header": 3}),
        ("7 8 9\n# a b\n1 2\n3 4\n", "line 1 .* above .* line 2", {"header": 2}),
        ("a b\n1,0 2\n3,0 4\n", "--separator", {"separator": " "}),
    ],
)
def test_what_is_ambiguous_says_how_to_choose(text, words, options, tmp_path):
    with pytest.raises(InputError, match=words):
        read(tmp_path, text)
    assert read(tmp_path, text, **options) == {"a": [1, 3], "b": [2, 4]}


def test_two_stray_quotes_hide_no_rows(tmp_path):
    with pytest.raises(InputError, match=r"line 2 .* runs over what may be rows, to line 4"):
        read(tmp_path, 'a,b,note\n1,2,"see\n3,4,ok\n5,6,5"\n7,8,ok\n', "a")


def test_a_repeated_name_is_asked_for_by_number(tmp_path):
    with pytest.raises(InputError, match="'a_1' or 'a_2'"):
        read(tmp_path, "a,b,a\n1,2,3\n", "a")
    assert read(tmp_path, "a,b,a\n1,2,3\n", "a_2", "a_1") == {"a_2": [3], "a_1": [1]}


@pytest.mark.parametrize("foot", ["Total,,", "TOTAL:,190,2470", ",190,2470", "Summe,190,2470.4"])
def test_a_totals_row_is_reported(foot, tmp_path):
    rows = "name,a,b\n" + "".join(f"s{row},{row},{row**2}\n" for row in range(20))
    with pytest.raises(InputError, match=r"line 22 .* totals"):
        read(tmp_path, rows + foot, "a", "b")
    assert len(read(tmp_path, rows + "#" + foot)["a"]) == 20


def test_a_total_eclipse_is_a_row(tmp_path):
    assert len(read(tmp_path, "kind,a\n" + "Total,1\nPartial,2\nTotal,5\n" * 3)["a"]) == 9


@pytest.mark.parametrize(
    ("piece", "words"), [(b"1,2\n", "million lines, and the limit"), (b"1,23", "a line of over")]
)
def test_a_huge_gzip_is_refused_from_its_start(piece, words, tmp_path):
    """Its end is cut off, so to unpack it all would give another error."""
    member = gzip.compress(piece * 2**20)
    (tmp_path / "t.gz").write_bytes((member * 1000)[:-50])
    with pytest.raises(InputError, match=words):
        starfold.read_table(tmp_path / "t.gz")


def test_text_that_memory_cannot_hold_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(content, "free_host_bytes", lambda: 1000)
    with pytest.raises(InputError, match=r"memory to read.*Parquet"):
        read(tmp_path, "a,b\n" + "1,2\n" * 100)


@pytest.mark.parametrize("options", [{"header": 0}, {"header": True}, {"separator": ", "}])
def test_an_option_that_means_something_else_in_pandas_is_refused(options, tmp_path):
    with pytest.raises(InputError, match="must be"):
        read(tmp_path, "a,b\n1,2\n", **options)
