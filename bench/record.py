"""Benchmark results as JSON, with the machine, the versions and the commit."""

import argparse
import json
import multiprocessing
import platform
import subprocess
from collections.abc import Callable, Iterable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

from starfold_gpu.engines.diagnosis import installed_version
from starfold_gpu.engines.host import usable_cores
from starfold_gpu.results.provenance import library_versions

RESULTS = Path("bench-results")
PEERS = "umap-learn", "hdbscan", "fast-hdbscan", "fast-plscan", "astrolink", "leidenalg"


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
