"""Parses a command's flags, with those that follow from the settings of the algorithms."""

import argparse
from collections.abc import Sequence
from dataclasses import asdict, field, make_dataclass, replace
from typing import Annotated, Any, TypeVar

import tyro

from deap_policy.algorithms.registry import BUILT_IN
from deap_policy.runs.config import AlgorithmChoice, Config
from deap_policy.support.settings import Declared, declared

C = TypeVar("C", bound="Command")

_OWN_FLAGS = "algorithm_settings"


class Command:
    """A dataclass whose fields are flags."""

    def run(self) -> None:
        """Carry out the command."""


class Configured(Command):
    """A command that also takes a flag for each setting of a run."""

    settings: Config

    def base(self) -> Config:
        """Return the settings that flags override."""
        return Config()


def parse(
    kind: type[C],
    words: Sequence[str],
    preset: Config | None = None,
    prog: str | None = None,
    description: str | None = None,
) -> C:
    """Return a command, with its flags laid over a preset, or else over its own `base`."""
    description = description or kind.__doc__
    if not issubclass(kind, Configured):
        return tyro.cli(kind, args=words, prog=prog, description=description)
    flags = _algorithm_flags(_algorithms_in_view(words, preset))
    own = (_OWN_FLAGS, tyro.conf.OmitArgPrefixes[flags], field(default_factory=flags))  # type: ignore[misc,valid-type]
    extended: type[Any] = make_dataclass(kind.__name__, [own], bases=(kind,))
    if preset is None:
        command = tyro.cli(extended, args=words, prog=prog, description=description)
        preset = command.base()
    else:
        command = extended()
    default = replace(command, settings=preset)
    command = tyro.cli(extended, args=words, default=default, prog=prog, description=description)
    config = command.settings
    # A flag that picks another algorithm drops the settings of the old one.
    kept = preset.settings if preset.algorithm in (None, config.algorithm) else {}
    given = {k: v for k, v in asdict(getattr(command, _OWN_FLAGS)).items() if v is not None}
    return replace(command, settings=replace(config, settings={**kept, **given}))


def _algorithms_in_view(words: Sequence[str], preset: Config | None) -> list[AlgorithmChoice]:
    """Return all algorithms, but for `--help` only the chosen one, which keeps that quick."""
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("-h", "--help", action="store_true")
    parser.add_argument("--algorithm", nargs="?", default=preset and preset.algorithm)
    seen, _ = parser.parse_known_args(words)
    chosen = [] if seen.algorithm in (None, "None") else [seen.algorithm]
    return chosen if seen.help else [*chosen, *BUILT_IN]


def _algorithm_flags(algorithms: list[AlgorithmChoice]) -> type:
    fields = []
    if algorithms:
        from deap_policy.algorithms.choice import settings_of

        for name, owners in settings_of(algorithms).items():
            if (setting := next(iter(owners.values()))).is_plain and name not in declared(Config):
                fields.append((name, _flag(setting), field(default=None)))
    return make_dataclass("The algorithm's settings", fields)


def _flag(setting: Declared) -> object:
    default = "" if setting.default is None else f" By default {setting.default}."
    about = tyro.conf.arg(help=f"{setting.about.help}{default}".strip(), help_behavior_hint="")
    return Annotated[setting.kind | None, about]  # type: ignore[operator]
