"""Benchmark results as JSON, with the machine, the versions and the commit."""

import json
import platform
import subprocess
from pathlib import Path
from typing import Any

from starfold_gpu.engines.diagnosis import installed_version
from starfold_gpu.engines.host import usable_cores
from starfold_gpu.results.provenance import library_versions

RESULTS = Path("bench-results")


def _first_line(*command: str) -> str | None:
    try:
        output = subprocess.run(command, capture_output=True, text=True, cwd=Path(__file__).parent)
    except FileNotFoundError:
        return None
    return output.stdout.partition("\n")[0] or None


def record(name: str, results: Any, folder: Path = RESULTS) -> Path:
    peers = {peer: installed_version(peer) for peer in ("umap-learn", "hdbscan")}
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
