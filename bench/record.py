"""Benchmark results as JSON, with the machine, the versions and the commit."""

import argparse
import json
import multiprocessing
import platform
import subprocess
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

from starfold_gpu.engines.diagnosis import installed_version
from starfold_gpu.engines.host import usable_cores
from starfold_gpu.results.provenance import library_versions

RESULTS = Path("bench-results")
PEERS = (
    "umap-learn",
    "hdbscan",
    "fast-hdbscan",
    "manifolds-rs",
    "quitefastmst",
    "fast-plscan",
    "astrolink",
    "leidenalg",
)


def _first_line(*command: str) -> str | None:
    try:
        output = subprocess.run(command, capture_output=True, text=True, cwd=Path(__file__).parent)
    except FileNotFoundError:
        return None
    return output.stdout.partition("\n")[0] or None


def record(name: str, results: Any, folder: Path = RESULTS) -> Path:
    peers = {peer: installed_version(peer) for peer in PEERS}
    document = {
        "commit": _first_line("git", "describe", "--always", "--dirty"),
        "platform": platform.platform(),
        "processor": _first_line("grep", "-m1", "model name", "/proc/cpuinfo"),
        "cores": usable_cores(),
        "card": _first_line(
            "nvidia-smi", "--query-gpu=name,driver_version", "--format=csv,noheader"
        ),
        "versions": {"python": platform.python_version(), **library_versions(), **peers},
        "results": results,
    }
    folder.mkdir(parents=True, exist_ok=True)
    partial = folder / f"{name}.partial"
    partial.write_text(json.dumps(document, indent=1))
    return partial.replace(folder / f"{name}.json")


def _cell(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:,.0f}" if value >= 99.95 else f"{value:#.3g}"
    return f"{value:,}" if isinstance(value, int) else value or ""


def markdown_table(rows: Iterable[Mapping[str, Any]]) -> str:
    """The keys are the headings. Floats get three digits, and what a row lacks stays empty."""
    rows = list(rows)
    headings = list(dict.fromkeys(heading for row in rows for heading in row))
    body = [[_cell(row.get(heading)) for heading in headings] for row in rows]
    lines = headings, ["---"] * len(headings), *body
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def record_text(name: str, sections: Mapping[str, str], folder: Path = RESULTS) -> str:
    """Write Markdown beside the JSON, with a heading to each section."""
    text = "\n".join(f"## {title}\n\n{body}\n" for title, body in sections.items() if body)
    folder.mkdir(parents=True, exist_ok=True)
    (folder / f"{name}.md").write_text(text)
    return text


def in_parallel(function: Callable[[Any], Any], items: Iterable[Any]) -> list[Any]:
    """A process to a core. For experiments that count, never for those that time."""
    with ProcessPoolExecutor(usable_cores(), multiprocessing.get_context("spawn")) as pool:
        return list(pool.map(function, items))


def run_parts(name: str, purpose: str | None, *parts: Callable[[], Any]) -> None:
    """A benchmark's command: run the named parts, or all, printing and recording each."""
    by_name = {part.__name__: part for part in parts}
    parser = argparse.ArgumentParser(f"python -m bench.{name}", description=purpose)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(by_name)}; all by default")
    chosen = parser.parse_args().parts or by_name
    if unknown := set(chosen) - set(by_name):
        parser.error(f"there is no part {unknown.pop()}")
    for part in chosen:
        results = by_name[part]()
        record(f"{name}-{part}", results)
        print(part, json.dumps(results, indent=1), flush=True)
