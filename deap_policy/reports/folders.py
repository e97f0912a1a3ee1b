"""Finds the runs under a folder, and groups those that differ only in their seed."""

import tomllib
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path

from deap_policy.support.errors import UsageError
from deap_policy.support.storage import read_text

_Settings = dict[str, str]


def group_seeds(folder: Path, ignored: Collection[str]) -> dict[str, dict[str, list[Path]]]:
    """Return the run directories under a folder, by environment and then by a label.

    A label is the algorithm, with any settings that tell its groups apart. Runs that have no
    `config.toml` are grouped by the folder that they are in.

    Args:
        folder: Where to look, at any depth.
        ignored: The settings that do not change the course of a run.
    """
    groups: dict[frozenset[tuple[str, str]], dict[str, Path]] = {}
    # Two runs of one seed are one piece of evidence: the longer, which comes later here, counts.
    for logbook in sorted(folder.rglob("logbook.csv"), key=lambda f: (f.stat().st_size, f)):
        settings = _settings_of(run := logbook.parent)
        seed = settings.pop("seed", str(run))
        course = frozenset(item for item in settings.items() if item[0] not in ignored)
        groups.setdefault(course, {})[seed] = run
    if not groups:
        raise UsageError(f"There is no file logbook.csv under {folder}: name a folder of runs.")
    found: dict[str, dict[str, list[Path]]] = {}
    for course, runs in sorted(groups.items(), key=lambda group: min(group[1].values())):
        settings = dict(course)
        label = _label(settings, [dict(other) for other in groups])
        found.setdefault(settings["env"], {})[label] = sorted(runs.values())
    return found


def _settings_of(run: Path) -> _Settings:
    unknown = {"env": "", "algorithm": str(run.parent)}
    if not (config := run / "config.toml").exists():
        return unknown
    try:
        return unknown | dict(_flattened(tomllib.loads(read_text(config))))
    except tomllib.TOMLDecodeError as error:
        raise UsageError(f"{config} is not valid TOML ({error}): mend or move it.") from error


def _flattened(table: Mapping[str, object], prefix: str = "") -> Iterator[tuple[str, str]]:
    for name, value in table.items():
        if isinstance(value, dict):
            yield from _flattened(value, f"{prefix}{name}.")
        else:
            yield f"{prefix}{name}", str(value)


def _label(settings: _Settings, everyone: Collection[_Settings]) -> str:
    rivals = [
        o for o in everyone if all(o[name] == settings[name] for name in ("env", "algorithm"))
    ]
    telling = [
        f"{name} {value}"
        for name, value in sorted(settings.items())
        if any(rival.get(name) != value for rival in rivals)
    ]
    return ", ".join([settings["algorithm"], *telling])
