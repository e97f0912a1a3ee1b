"""Timing, tables, and calls into the peers' environment. It needs only the standard library."""

import importlib
import json
import math
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

Ask = Callable[..., Any]


def timed(work: Callable[[], Any]) -> float:
    """Return the seconds of one call."""
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def median_seconds(work: Callable[[], Any], budget: float = 0.15, least: int = 3) -> float:
    """Return the median of repeated calls. Calls that exceed the budget are repeated less."""
    times = [timed(work)]
    while sum(times) < budget or (len(times) < least and sum(times) < 3 * budget):
        times.append(timed(work))
    return statistics.median(times)


def geometric_mean(values: Iterable[float]) -> float:
    """Return the geometric mean."""
    return math.exp(statistics.fmean(map(math.log, values)))


def print_row(*cells: Any) -> None:
    """Print one row of a Markdown table, with numbers to three digits."""
    texts = [f"{float(f'{c:.3g}'):,g}" if isinstance(c, float) else str(c) for c in cells]
    print(f"| {' | '.join(texts)} |", flush=True)


def print_header(title: str, columns: Sequence[str]) -> None:
    """Start a Markdown table."""
    print(f"\n### {title}\n")
    print_row(*columns)
    print("|---" * len(columns) + "|")


@contextmanager
def peer(python: str, module: str) -> Iterator[Ask]:
    """Give a function that calls a module's functions in another Python, which idles in between."""
    command = [python, "-m", "benchmarks.harness", f"benchmarks.peers.{module}"]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as other:

        def ask(function: str, *arguments: Any) -> Any:
            assert other.stdin is not None
            assert other.stdout is not None
            print(json.dumps([function, arguments]), file=other.stdin, flush=True)
            return json.loads(other.stdout.readline())

        yield ask


def _serve(name: str) -> None:
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # Libraries print, some of them from C.
    module = importlib.import_module(name)
    for line in sys.stdin:
        function, arguments = json.loads(line)
        print(json.dumps(getattr(module, function)(*arguments)), file=answers, flush=True)


if __name__ == "__main__":
    _serve(sys.argv[1])
