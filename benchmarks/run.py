"""Run benchmark suites, and print their tables as Markdown."""

import argparse
import importlib
import os
import tempfile

SUITES = ["pendulum", "rollouts", "rollouts_sample", "plain", "physics", "generations", "startup"]
SUITES += ["derived", "simulators", "atari", "growth", "sets", "thresholds"]

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suites", nargs="*", help=f"any of {', '.join(SUITES)}; by default all")
    parser.add_argument("--peers", default=".venv-peers/bin/python", help="the peers' Python")
    arguments = parser.parse_args()
    # Cold figures need an empty cache of compiled code.
    with tempfile.TemporaryDirectory() as os.environ["NUMBA_CACHE_DIR"]:
        for suite in arguments.suites or SUITES:
            importlib.import_module(f"benchmarks.{suite}").run(arguments.peers)
