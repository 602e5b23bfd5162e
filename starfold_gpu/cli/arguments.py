"""The command's arguments. Nothing here imports more than the standard library."""

import argparse
import csv
import os
import re
from pathlib import Path
from typing import Any, NoReturn

from starfold_gpu.version import __version__

REFUSED = 2

_EXAMPLES = {
    "demo": ["demo", "demo -o digits_run"],
    "columns": ["columns stars.fits"],
    "clumps": [
        "clumps stars.fits --columns ra,dec,plx,pmra,pmdec --id source_id -o cluster",
        "clumps stars.fits --columns plx,pmra,pmdec --errors 0.02,e_pmra,e_pmdec "
        "--correlation pmra,pmdec,pmra_pmdec_corr -o cluster",
    ],
    "run": [
        "run stars.fits --columns plx,pmra,pmdec --id source_id -o run1",
        "run stars.fits --columns plx,pmra,pmdec --errors e_plx,e_pmra,e_pmdec -o run2",
        "run stars.csv --columns ra,dec,plx --periodic ra --missing=-9999 -o run3",
        'run stars.fits --columns "g-r,r-i" --errors g=e_g,r=e_r,i=e_i --plot g-r:g -o run4',
        "run stars.fits --columns fe_h,mg_fe --weights 1,2 --params min_cluster_size=50 -o run5",
    ],
    "report": ["report run1 -o run1.html", "report run1 --plot pmra:pmdec"],
    "calibrate": ["calibrate run1", "calibrate run1 --families gaussian_copula,unimodal_copula"],
    "predict": ["predict run1 new_stars.fits --id source_id -o new_members.fits"],
    "doctor": ["doctor"],
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(REFUSED, f"{self.prog}: {message} (see {self.prog} --help)\n")


def _epilog(examples: list[str]) -> dict[str, Any]:
    lines = "".join(f"\n  starfold-gpu {example}" for example in examples)
    return {"epilog": f"examples:{lines}", "formatter_class": argparse.RawDescriptionHelpFormatter}


def _path(text: str) -> Path:
    return Path(os.path.expanduser(text))


def _separator(text: str) -> str:
    return {"tab": "\t", "\\t": "\t", "space": " "}.get(text, text)


def _items(text: str, separator: str = ",") -> list[str]:
    """Split as a line of CSV, so that a name with a comma can be quoted, but not in `f(a,b)`."""
    line = re.sub(rf'"\s+(?={separator}|$)', '"', " ".join(text.splitlines()))
    items = list[str]()
    try:
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True, strict=True))
    except csv.Error as error:  # leniently, `"BP-RP"*2` would become `BP-RP*2`
        raise argparse.ArgumentTypeError(
            f"{error}. Within an expression, put a name in single quotes"
        ) from None
    balanced, depth = line.count("(") == line.count(")"), 0
    for cell in cells:
        items.append(f"{items.pop()}{separator}{cell}" if balanced and depth > 0 else cell)
        depth += cell.count("(") - cell.count(")")
    return [item.strip() for item in items]


def _panel(text: str) -> tuple[str, str]:
    if len(names := _items(text, ":")) != 2 or not all(names):
        raise argparse.ArgumentTypeError(f"expected two columns as x:y, not {text!r}")
    return names[0], names[1]


def _names(text: str) -> list[str]:
    if not (names := _items(text)) or not all(names):
        raise argparse.ArgumentTypeError(f"expected names with commas between them, not {text!r}")
    return names


def _correlation(text: str) -> list[str]:
    if len(names := _names(text)) != 3:
        raise argparse.ArgumentTypeError(
            f"expected two columns and their correlation, not {text!r}"
        )
    return names


def _number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        raise argparse.ArgumentTypeError(f"expected a number, not {text!r}") from None


def _line(text: str) -> int | str:
    if text != "auto" and not text.isdecimal():
        raise argparse.ArgumentTypeError(f"expected the number of a line, not {text!r}")
    return text if text == "auto" else int(text)


def _missing(text: str) -> tuple[str, float]:
    column, _, value = text.rpartition("=")
    return column, _number(value)


def _periodic(text: str) -> tuple[str, float]:
    column, given, period = text.rpartition("=")
    return (column, _number(period)) if given else (text, 360.0)


def _by_name(items: list[str]) -> dict[str, str]:
    pairs = [[part.strip() for part in item.rsplit("=", 1)] for item in items]
    if not all(len(pair) == 2 and all(pair) for pair in pairs) or len(dict(pairs)) < len(pairs):
        raise argparse.ArgumentTypeError("expected NAME=VALUE for each item, and no name twice")
    return dict(pairs)


def _weights(text: str) -> list[float] | dict[str, float]:
    if "=" not in text:
        return list(map(_number, _names(text)))
    return {name: _number(value) for name, value in _by_name(_names(text)).items()}


def _setting(text: str) -> dict[str, Any]:
    return {
        name: value if value.isalpha() else int(value) if value.isdecimal() else _number(value)
        for name, value in _by_name(_names(text)).items()
    }


def _add_table(command: Any) -> None:
    command.add_argument(
        "file",
        type=_path,
        metavar="TABLE",
        help="FITS, VOTable, Parquet or a folder of it, HDF5, NumPy, CSV or other text",
    )
    command.add_argument(
        "--table", metavar="NAME", help="which table of the file, if it has several"
    )
    text = command.add_argument_group("delimited text, if its layout is ambiguous")
    text.add_argument(
        "--separator",
        type=_separator,
        metavar="MARK",
        help="such as ';', tab or space",
    )
    header = text.add_mutually_exclusive_group().add_argument
    header(
        "--header", type=_line, default="auto", metavar="LINE", help="the line of the names, from 1"
    )
    header(
        "--no-header",
        action="store_const",
        const=None,
        dest="header",
        help="name the columns col0, col1 and so on",
    )


def _add_engine(command: Any, *, workers: bool) -> None:
    add = command.add_argument_group("where it runs").add_argument
    add(
        "--engine",
        choices=("auto", "cpu", "cupy", "cuml"),
        default="auto",
        help="by default the GPU if one works",
    )
    add("--jobs", type=int, metavar="N", help="threads; by default one per core")
    if workers:
        add("--scheduler", metavar="ADDRESS", help="make the fits on this Dask scheduler's workers")


def _add_plot(add: Any, words: str) -> None:
    add("--plot", type=_panel, action="append", default=[], metavar="x:y", help=words)


def _add_reading(command: Any, *, holdout: bool) -> None:
    add = command.add_argument_group("the table").add_argument
    add(
        "--columns",
        type=_names,
        required=True,
        metavar="a,b,c",
        help="the columns to group by, or expressions such as g-r and log10(J_z)",
    )
    add(
        "--errors",
        type=_items,
        metavar="ea,eb,ec",
        help="their standard errors: columns or constants, with an empty place for none; or by "
        "name, as in g=e_g,r=e_r, which expressions need",
    )
    add(
        "--correlation",
        type=_correlation,
        action="append",
        default=[],
        metavar="a,b,CORR",
        help="the column that holds the correlation of the errors of a and b",
    )
    add(
        "--carry",
        type=_names,
        action="extend",
        default=[],
        metavar="a,b",
        help="columns that are not fitted, for the members table and as independent evidence",
    )
    _add_plot(add, "a panel for the report; what is not fitted is carried")
    add("--id", metavar="COLUMN", help="identifiers, for the members table")
    add(
        "--units", metavar="COLUMN", help="rows that share this count once, like visits to one star"
    )
    add("--truth", metavar="COLUMN", help="known classes, to compare the outcome with")
    add("--background", metavar="CLASS", help="the known class of the field")
    add(
        "--missing",
        type=_missing,
        action="append",
        default=[],
        metavar="[COLUMN=]VALUE",
        help="a value that means not measured",
    )
    add("--keep-placeholders", action="store_true", help="fit a far pile of rows on one value")
    add(
        "--periodic",
        type=_periodic,
        action="append",
        default=[],
        metavar="COLUMN[=PERIOD]",
        help="an angle; 360 by default, 0 for none",
    )
    if holdout:
        add("--holdout", type=float, metavar="SHARE", help="set this share aside for a test")
        add("--holdout-by", metavar="COLUMN", help="set aside the rows that are highest in this")


def _add_run(command: Any, *, must_save: bool, config: bool = True) -> None:
    add = command.add_argument
    add(
        "-o",
        "--output",
        type=_path,
        metavar="FOLDER",
        required=must_save,
        help="for the run, its members and its report",
    )
    add("--overwrite", action="store_true", help="replace a finished run there")
    add(
        "--format",
        choices=("fits", "parquet", "ecsv", "csv"),
        default="fits",
        help="of the tables that are written",
    )
    if config:
        add(
            "--config",
            type=_path,
            metavar="FILE.toml",
            help="fields of Config, and of Space under [space]",
        )
        add(
            "--scaling",
            metavar="NAME",
            help="of the columns: auto, standard, robust, peaks or none",
        )
        add(
            "--weights",
            type=_weights,
            metavar="1,4,1",
            help="what multiplies each column after scaling; or by name, as in mg_fe=4",
        )
        add(
            "--params",
            type=_setting,
            metavar="NAME=VALUE,...",
            help="fields of Params: fit this one setting, and make no search",
        )
    add("--seed", type=int, default=0, help="the random state; 0 by default")
    _add_engine(command, workers=True)


def make_parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="starfold-gpu",
        description="Find groups in a table, and learn how far to trust them.",
        **_epilog([examples[0] for examples in _EXAMPLES.values()]),
    )
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, purpose: str, *, on_a_run: bool = False) -> Any:
        own = commands.add_parser(
            name, help=purpose, description=purpose, **_epilog(_EXAMPLES[name])
        )
        own.add_argument("--json", action="store_true", help="print the outcome as JSON")
        own.add_argument("--quiet", action="store_true", help="print nothing but errors and --json")
        own.add_argument("--traceback", action="store_true", help="show where an error arose")
        if on_a_run:
            own.add_argument("run", type=_path, metavar="RUN", help="the folder of a saved run")
            own.add_argument("--overwrite", action="store_true", help="replace an earlier outcome")
        return own

    _add_run(command("demo", "run on scikit-learn's handwritten digits"), must_save=False)

    _add_table(command("columns", "list a table's columns, with their ranges, gaps and errors"))

    clumps = command("clumps", "find clusters and streams in a field, and list their members")
    _add_table(clumps)
    _add_reading(clumps, holdout=False)
    _add_run(clumps, must_save=True, config=False)

    run = command("run", "find a table's groups and clumps; the same command resumes a run")
    _add_table(run)
    _add_reading(run, holdout=True)
    _add_run(run, must_save=True)

    report = command("report", "write a saved run's report", on_a_run=True)
    report.add_argument(
        "-o", "--output", type=_path, metavar="FILE", help="RUN/report.html by default"
    )

    _add_plot(report.add_argument, "a further panel, from the run's fitted and carried columns")

    calibrate = command(
        "calibrate", "test a saved run against copies, at full effort", on_a_run=True
    )
    calibrate.add_argument(
        "--families",
        type=_names,
        metavar="a,b",
        help="of unimodal_copula (the default for a consensus), gaussian_copula (for one fit) and "
        "independent_marginals",
    )
    calibrate.add_argument(
        "--copies", type=int, metavar="N", help="at most, of each family; 19 by default"
    )
    _add_engine(calibrate, workers=True)

    predict = command("predict", "label new rows by a saved run", on_a_run=True)
    _add_table(predict)
    predict.add_argument(
        "--columns", type=_names, metavar="a,b,c", help="if not named as in the run"
    )
    predict.add_argument("--id", metavar="COLUMN", help="identifiers to carry over")
    predict.add_argument(
        "-o", "--output", type=_path, metavar="FILE", help="RUN/predicted.fits by default"
    )
    _add_engine(predict, workers=False)

    command("doctor", "say which engines work here, and how to mend the others")
    return parser
