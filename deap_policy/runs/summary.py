"""`summary.json`: what came of a finished run."""

import json
import platform
from importlib import metadata
from pathlib import Path
from typing import NotRequired, TypedDict

from deap_policy.support.errors import UsageError
from deap_policy.support.storage import check_version, read_text, write_atomically

FORMAT_VERSION = 1

_LIBRARIES = ("deap_policy", "deap", "gymnasium", "numba", "numpy", "torch")


class TestScore(TypedDict):
    """The saved policy's `Score` on test episodes of the real environment."""

    mean: float
    std: float
    min: float
    max: float
    episodes: int
    cut: NotRequired[int]
    is_random: NotRequired[bool]
    objectives: NotRequired[list[float]]


class SetSummary(TypedDict, total=False):
    """A set on test episodes. A front has the next two entries, and a grid those after them."""

    members: int
    elites: int
    hypervolume: float
    reference: list[float]
    coverage: float
    qd_score: float
    offset: float
    cells: list[int]
    low: list[float]
    high: list[float]


class Summary(TypedDict):
    """What `train` returns: the contents of `summary.json`, and the run's `directory`."""

    env: str
    algorithm: str
    seed: int
    parameters: int
    engine: str
    test: TestScore
    validation: float
    goal: float | None
    solved: bool | None
    stop_reason: str | None
    generation: int
    steps: int
    seconds: float
    steps_to_goal: float | None
    seconds_to_goal: float | None
    versions: dict[str, str]
    set: NotRequired[SetSummary]
    directory: NotRequired[Path]


def versions() -> dict[str, str]:
    """Return the versions of all that a result depends on."""
    return {"python": platform.python_version()} | {n: metadata.version(n) for n in _LIBRARIES}


def write_summary(path: Path, summary: Summary) -> None:
    """Write the file, which marks a run as finished."""
    plain = json.loads(json.dumps(summary), parse_constant=lambda _: None)  # JSON has no NaN.
    text = json.dumps({"format": FORMAT_VERSION, **plain}, indent=2, ensure_ascii=False)
    write_atomically(path, f"{text}\n".encode())


def read_summary(path: Path) -> Summary:
    """Return the contents of the file."""
    damaged = UsageError(f"{path} is damaged: delete it, and resume the run to write it again.")
    try:
        summary = json.loads(read_text(path))
    except (json.JSONDecodeError, UsageError) as error:
        raise damaged from error
    if not isinstance(summary, dict) or type(summary.get("format")) is not int:
        raise damaged
    check_version(path, summary["format"], FORMAT_VERSION)
    is_whole = Summary.__required_keys__ <= summary.keys() and isinstance(summary["test"], dict)
    if not (is_whole and "mean" in summary["test"] and type(summary["generation"]) is int):
        raise damaged
    return summary  # type: ignore[return-value]
