"""A run directory: its files, and the rules that keep one run out of another's."""

import filecmp
import itertools
import json
import re
import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from deap_policy.runs.config import MAY_CHANGE, Config
from deap_policy.runs.config_file import config_bytes, read_config
from deap_policy.runs.summary import Summary, read_summary
from deap_policy.support.errors import UsageError
from deap_policy.support.storage import (
    PathLike,
    exclusive,
    write_atomically,
)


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
        self.policies = self.path / "policies.safetensors"
        self.members = self.path / "policies.csv"
        self.set_plot = self.path / "policies.png"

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

    def check_claim(self, config: Config, resume: bool, changeable: Collection[str] = ()) -> None:
        """Refuse a run that would overwrite files here, or falsify the run that they belong to.

        `changeable` names those of the algorithm's settings that a resumed run may change.
        """
        stored = self.stored_config()
        if stored is None:
            for file in (
                self.logbook,
                self.checkpoint,
                self.policy,
                self.plot,
                self.summary,
                self.start,
                self.policies,
                self.members,
                self.set_plot,
            ):
                if file.exists():
                    raise UsageError(f"{file} would be overwritten: choose another --out.")
            return
        if not resume:
            raise UsageError(
                f"{self.path} already holds a run: continue it with `deap-policy resume`, "
                "or choose another --out."
            )
        # A run that was killed before its first checkpoint has one row at most to lose.
        has_rows = self.logbook.exists() and self.logbook.read_bytes().count(b"\n") > 2
        if not self.checkpoint.exists() and (
            has_rows or self.policy.exists() or self.summary.exists()
        ):
            raise UsageError(
                f"{self.path} has results but no checkpoint, and starting over would overwrite "
                f"them: put {self.checkpoint.name} back, or choose another --out."
            )
        reached = self.read_summary()["generation"] if self.summary.exists() else 0
        if config.generations is not None and config.generations < reached:
            raise UsageError(
                f"The run in {self.path} is at generation {reached}: raise generations."
            )
        if config.start and stored.start and filecmp.cmp(config.start, stored.start, shallow=False):
            stored = replace(stored, start=config.start)
        free = {*changeable, *MAY_CHANGE}
        recorded, given = stored.flat(), config.flat()
        for name, then in recorded.items():  # The checkpoint knows those that were left open.
            if name not in free and _plain(value := given.get(name)) != _plain(then):
                raise UsageError(
                    f"The run in {self.path} has {name} = {then!r}, and {value!r} would alter it: "
                    "keep that setting, or start a new run with another --out."
                )

    @contextmanager
    def claimed(self, config: Config, resume: bool, changeable: Collection[str]) -> Iterator[None]:
        """Hold the directory for a run, and record its settings."""
        content = config_bytes(replace(config, start=config.start and self.start.name))
        self.path.mkdir(parents=True, exist_ok=True)
        with exclusive(self.path / ".lock", self.path):
            self.check_claim(config, resume, changeable)
            before = None if not self.config.exists() else self.config.read_bytes()
            if config.start and before is None:
                write_atomically(self.start, Path(config.start).expanduser().read_bytes())
            write_atomically(self.config, content)
            written = self._last_written()
            try:
                yield
            except UsageError:
                if self._last_written() == written:  # Refused before work: leave it as it was.
                    self._withdraw(before)
                raise

    def read_summary(self) -> Summary:
        """Return the contents of `summary.json`."""
        return read_summary(self.summary)

    def _last_written(self) -> int | None:
        return self.logbook.stat().st_mtime_ns if self.logbook.exists() else None

    def _withdraw(self, earlier_config: bytes | None) -> None:
        if earlier_config is None:
            self.config.unlink()
            self.start.unlink(missing_ok=True)
        else:
            write_atomically(self.config, earlier_config)


def _plain(value: object) -> object:
    """Return a value as a file gives it back: with lists for tuples."""
    return json.loads(json.dumps(value, default=str))


def safe_name(text: str) -> str:
    """Return text, such as an environment's id, as one harmless part of a path."""
    return re.sub(r"[^\w.-]+", "_", text).strip(".") or "run"
