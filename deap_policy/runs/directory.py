"""A run directory: its files, and the rules that keep one run out of another's."""

import filecmp
import itertools
import json
import re
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from deap_policy.runs.config import MAY_CHANGE, Config
from deap_policy.runs.config_file import config_bytes, read_config
from deap_policy.support.errors import UsageError
from deap_policy.support.storage import (
    PathLike,
    check_version,
    exclusive,
    read_text,
    write_atomically,
)

SUMMARY_VERSION = 1


class RunDirectory:
    """The paths of a run's files. Nothing in them refers to where the directory is."""

    def __init__(self, path: PathLike) -> None:
        self.path = Path(path).expanduser()
        if self.path.exists() and not self.path.is_dir():
            raise UsageError(f"{self.path} is a file: name a folder for the run.")
        self.config = self.path / "config.toml"
        self.logbook = self.path / "logbook.csv"
        self.checkpoint = self.path / "checkpoint.safetensors"
        self.policy = self.path / "policy.safetensors"
        self.plot = self.path / "fitness.png"
        self.summary = self.path / "summary.json"
        self.start = self.path / "start.safetensors"

    @classmethod
    def new(cls, config: Config) -> "RunDirectory":
        """Create a directory under `runs` that no other run has."""
        name = f"{safe_name(config.env)}-{config.algorithm}-{time.strftime('%Y%m%d-%H%M%S')}"
        for number in itertools.count(1):
            path = Path("runs", name if number == 1 else f"{name}-{number}")
            try:
                path.mkdir(parents=True)
                break
            except FileExistsError:
                continue
        return cls(path)

    def stored_config(self) -> Config | None:
        """Return the settings of the run that is here, if one is."""
        return read_config(self.config) if self.config.exists() else None

    def check_claim(self, config: Config, resume: bool) -> None:
        """Refuse a run that would overwrite files here, or falsify the run that they belong to."""
        stored = self.stored_config()
        if stored is None:
            for file in (
                self.logbook,
                self.checkpoint,
                self.policy,
                self.plot,
                self.summary,
                self.start,
            ):
                if file.exists():
                    raise UsageError(f"{file} would be overwritten: choose another --out.")
            return
        if not resume:
            raise UsageError(
                f"{self.path} already holds a run: continue it with `deap-policy resume`, "
                "or choose another --out."
            )
        if self.summary.exists() and not self.checkpoint.exists():
            raise UsageError(f"{self.path} has results but no checkpoint: choose another --out.")
        reached = self.read_summary()["generation"] if self.summary.exists() else 0
        if config.generations is not None and config.generations < reached:
            raise UsageError(
                f"The run in {self.path} is at generation {reached}: raise generations."
            )
        if config.start and stored.start and filecmp.cmp(config.start, stored.start, shallow=False):
            stored = replace(stored, start=config.start)
        for name, value in vars(config).items():
            if name not in MAY_CHANGE and _plain(value) != _plain(then := getattr(stored, name)):
                raise UsageError(
                    f"The run in {self.path} has {name} = {then!r}, and {value!r} would alter it: "
                    "keep that setting, or start a new run with another --out."
                )

    @contextmanager
    def claimed(self, config: Config, resume: bool) -> Iterator[None]:
        """Hold the directory for a run, and record its settings."""
        content = config_bytes(replace(config, start=config.start and self.start.name))
        self.path.mkdir(parents=True, exist_ok=True)
        with exclusive(self.path / ".lock", self.path):
            self.check_claim(config, resume)
            is_new = not self.config.exists()
            if config.start and is_new:
                write_atomically(self.start, Path(config.start).expanduser().read_bytes())
            write_atomically(self.config, content)
            try:
                yield
            except UsageError:
                if is_new and not self.logbook.exists():  # Let the mended command use this path.
                    self.config.unlink()
                    self.start.unlink(missing_ok=True)
                raise

    def write_summary(self, summary: Mapping[str, Any]) -> None:
        """Write `summary.json`, which marks the run as finished."""
        plain = json.loads(json.dumps(summary), parse_constant=lambda _: None)  # JSON has no NaN.
        text = json.dumps({"format": SUMMARY_VERSION, **plain}, indent=2, ensure_ascii=False)
        write_atomically(self.summary, f"{text}\n".encode())

    def read_summary(self) -> dict[str, Any]:
        """Return the contents of `summary.json`."""
        try:
            summary = json.loads(read_text(self.summary))
            check_version(self.summary, summary["format"], SUMMARY_VERSION)
        except (json.JSONDecodeError, KeyError, TypeError) as error:
            raise UsageError(f"{self.summary} is damaged: delete it and resume the run.") from error
        return summary


def _plain(value: Any) -> Any:
    """Return a value as a file gives it back: with lists for tuples."""
    return json.loads(json.dumps(value, default=str))


def safe_name(text: str) -> str:
    """Return text, such as an environment's id, as one harmless part of a path."""
    return re.sub(r"[^\w.-]+", "_", text).strip(".") or "run"
