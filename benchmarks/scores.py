"""The scores of an experiment over training seeds: `scores.py SEEDS SCRIPT [FLAGS...]`."""

import json
import statistics
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path
from typing import Any

import deap_policy as dp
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
            score = _score_in_gymnasium(Path(out, "policy.safetensors"), summary)
        rows.append((score, summary["generation"], summary["steps"], seconds))
        print_row(seed, f"{rows[-1][0]:.1f}", *rows[-1][1:], summary["stop_reason"])
    score, *others = map(statistics.median, zip(*rows, strict=True))
    print_row("median", f"{score:.1f}", *others, "")


def _score_in_gymnasium(path: Path, summary: dict[str, Any]) -> float:
    """Test a compiled run's policy again in Gymnasium, if an id names its environment."""
    policy, test = dp.load_policy(path), summary["test"]
    if summary["engine"].startswith("compiled") and policy.environment["id"]:
        return float(dp.evaluate_policy(policy, episodes=test["episodes"], engine="gymnasium").mean)
    return float(test["mean"])


if __name__ == "__main__":
    run(int(sys.argv[1]), sys.argv[2:])
