"""The scores of an experiment over training seeds: `scores.py SEEDS SCRIPT [FLAGS...]`."""

import json
import statistics
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

from benchmarks.harness import print_header, print_row, timed


def run(seeds: int, command: list[str]) -> None:
    """Run a Python command for the seeds 0, 1, ..., each as a whole process, and print a table."""
    print_header(
        " ".join(command), ["seed", "test score", "generation", "steps", "seconds", "stop"]
    )
    rows = []
    for seed in range(seeds):
        with tempfile.TemporaryDirectory() as out:
            arguments = [sys.executable, *command, "--seed", str(seed), "--out", out]
            seconds = timed(
                partial(subprocess.run, arguments, check=True, stdout=subprocess.DEVNULL)
            )
            summary = json.loads(Path(out, "summary.json").read_text())
        rows.append((summary["test"]["mean"], summary["generation"], summary["steps"], seconds))
        print_row(seed, f"{rows[-1][0]:.1f}", *rows[-1][1:], summary["stop_reason"])
    score, *others = map(statistics.median, zip(*rows, strict=True))
    print_row("median", f"{score:.1f}", *others, "")


if __name__ == "__main__":
    run(int(sys.argv[1]), sys.argv[2:])
