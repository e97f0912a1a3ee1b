"""The command line: arguments in, one call, message out.

Each command imports what it needs once its arguments are parsed, so that `--help` is quick.
"""

import argparse
import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

from tyro.conf import OmitArgPrefixes, Positional

import deap_policy as dp
from deap_policy.algorithms.registry import SEEKING_ONE
from deap_policy.flags import Command, Configured, parse
from deap_policy.runs.config import Config, Keywords
from deap_policy.runs.config_file import read_config
from deap_policy.support.errors import UsageError, one_line

Settings = OmitArgPrefixes[Config]


class _WithFile(Configured):
    config: Path | None

    def base(self) -> Config:
        """Return the settings that flags override."""
        return Config() if self.config is None else read_config(self.config)


@dataclass
class Train(_WithFile):
    """Evolve a policy, and write a run directory."""

    environment: Positional[str | None] = None
    """A Gymnasium id such as CartPole-v1, or module:Id to import the module first."""
    config: Path | None = None
    """A TOML file of settings, which flags override."""
    out: Path | None = None
    """The run directory; by default a new one under runs/."""
    settings: Settings = field(default_factory=Config)

    def run(self) -> None:
        """Carry out the command."""
        dp.train(
            replace(self.settings, env=self.environment or self.settings.env),
            self.out,
            resume=False,
        )


@dataclass
class Resume(Configured):
    """Continue a run. Flags may change when it stops, and its workers."""

    directory: Positional[Path]
    """The run directory."""
    settings: Settings = field(default_factory=Config)

    def base(self) -> Config:
        """Return the settings that flags override."""
        from deap_policy.runs.saved import config_to_resume

        return config_to_resume(self.directory)

    def run(self) -> None:
        """Carry out the command."""
        from deap_policy.runs.saved import check_named_again

        check_named_again(self.settings, self.directory)
        dp.train(self.settings, self.directory)


@dataclass
class Compare(_WithFile):
    """Compare algorithms over seeds, on an equal budget of environment steps."""

    environments: Positional[tuple[str, ...]] = ()
    """One or more Gymnasium ids."""
    algorithms: tuple[str, ...] = SEEKING_ONE
    """The algorithms."""
    seeds: int = 5
    """How many training seeds each one gets."""
    steps: float = 1e7
    """The budget of each run."""
    config: Path | None = None
    """A TOML file of shared settings, which flags override."""
    out: Path = Path("runs/comparison")
    """The folder of the results. Finished runs in it are skipped, and broken ones continued."""
    settings: Settings = field(default_factory=Config)

    def run(self) -> None:
        """Carry out the command."""
        for name, value in self.base().flat().items():
            is_ours = name in ("algorithm", "generations", "seed") or name.startswith("stop_")
            if is_ours and getattr(self.settings, name) != value:
                raise UsageError(
                    f"compare sets {name} itself: use --algorithms, --seeds and --steps."
                )
        configs = [replace(self.settings, env=env) for env in self.environments]
        dp.compare(configs or self.settings, self.algorithms, self.seeds, self.steps, self.out)


@dataclass
class Tune(_WithFile):
    """Search for an algorithm's best settings, and write them as a config for train."""

    environment: Positional[str | None] = None
    """A Gymnasium id, or module:Id to import the module first."""
    trials: int = 30
    """How many sets of settings to try in all."""
    seeds: int = 3
    """How many training seeds each one gets."""
    steps: float | None = None
    """The budget of each run; by default 20 million cheap steps, or 200,000 others."""
    config: Path | None = None
    """A TOML file of settings, which flags override. A setting that is given is not searched."""
    out: Path = Path("runs/tuning")
    """The folder of the results. A search that is already there is continued."""
    settings: Settings = field(default_factory=Config)

    def run(self) -> None:
        """Carry out the command."""
        config = replace(self.settings, env=self.environment or self.settings.env)
        dp.tune(config, self.out, self.trials, self.seeds, self.steps)


@dataclass
class _OnPolicy(Command):
    policy: Positional[Path]
    """A policy file, or a run directory."""
    member: int | None = None
    """A row of the run's policies.csv; by default its best policy."""

    def load(self) -> "dp.Policy":
        return dp.load_policy(self.policy, member=self.member)

    def beside(self, ending: str) -> Path:
        file = self.policy / "policy" if self.policy.is_dir() else self.policy
        named = file if self.member is None else file.with_name(f"member-{self.member}")
        return named.with_suffix(ending)


@dataclass
class _InEnvironment(_OnPolicy):
    env: str | None = None
    """The environment; by default the one it was trained in."""
    env_kwargs: Keywords = field(default_factory=dict)
    """Arguments for the environment, beside or in place of those it was trained with."""
    wrappers: tuple[str, ...] = ()
    """Names in gymnasium.wrappers, or module:Name; by default those it was trained with."""


@dataclass
class Evaluate(_InEnvironment):
    """Score a saved policy on test episodes."""

    episodes: int = 100
    """How many test episodes to play."""
    engine: Literal["auto", "compiled", "gymnasium"] = "gymnasium"
    """An engine to hold against the real environment, which the score always comes from."""
    workers: int | str | None = None
    """A count, by default all CPUs, or the address of a Dask scheduler."""

    def run(self) -> None:
        """Carry out the command."""
        print(
            dp.evaluate_policy(
                self.load(),
                self.env,
                env_kwargs=self.env_kwargs,
                wrappers=self.wrappers,
                episodes=self.episodes,
                engine=self.engine,
                workers=self.workers,
            )
        )


@dataclass
class Record(_InEnvironment):
    """Film a saved policy as GIF or MP4."""

    out: Path | None = None
    """The film; by default a GIF beside the policy."""
    untrained: bool = False
    """Show the same network with random weights beside it."""
    seed: int = 1_000_000
    """The episode's seed."""
    max_steps: int | None = None
    """Where to cut the film short."""

    def run(self) -> None:
        """Carry out the command."""
        out = self.out or self.beside(".gif")
        total = dp.record(
            self.load(),
            out,
            self.env,
            untrained=self.untrained,
            seed=self.seed,
            max_steps=self.max_steps,
            env_kwargs=self.env_kwargs,
            wrappers=self.wrappers,
        )
        print(f"Saved {out}, with a return of {total:g}.")


@dataclass
class Export(_OnPolicy):
    """Export a saved policy, with its scaling and action mapping."""

    out: Path | None = None
    """A file ending in .onnx, .pt2 for torch, or .h for C; by default ONNX beside the policy."""

    def run(self) -> None:
        """Carry out the command."""
        self.load().export(out := self.out or self.beside(".onnx"))
        print(f"Saved {out}")


@dataclass
class Plot(Command):
    """Plot one run in full, or one curve for each of several."""

    runs: Positional[tuple[Path, ...]]
    """Run directories, logbook.csv files, or folders of runs, whose seeds make one curve."""
    out: Path | None = None
    """A PNG, SVG or PDF file; by default the run's fitness.png or policies.png, or runs.png."""
    x: Literal["gen", "steps", "seconds"] = "gen"
    """The horizontal axis."""
    y: str | None = None
    """The column to plot; by default avg, or the front or grid of a run that ended in a set."""
    chapter: str | None = None
    """The chapter of the Logbook to plot, such as "objective 2"."""

    def run(self) -> None:
        """Carry out the command."""
        from deap_policy.runs.plotting import plot_saved

        print(f"Saved {plot_saved(self.runs, self.out, self.x, self.y, self.chapter)}")


@dataclass
class Check(Command):
    """Tell whether an environment is sound, repeats and compiles, and how fast it plays."""

    environment: Positional[str]
    """A Gymnasium id, or module:Id to import the module first."""
    env_kwargs: Keywords = field(default_factory=dict)
    """Arguments for the environment."""
    wrappers: tuple[str, ...] = ()
    """What wraps the environment, innermost first: names in gymnasium.wrappers, or module:Name."""
    action_mask: bool = False
    """Take only the actions that the environment's mask allows."""
    max_steps: int | None = None
    """The limit on an episode; by default the environment's own."""

    def run(self) -> None:
        """Carry out the command."""
        report = dp.check_environment(
            self.environment,
            self.env_kwargs,
            self.wrappers,
            self.max_steps,
            action_mask=self.action_mask,
        )
        print(report)
        if not report.is_sound:
            sys.exit(1)


@dataclass
class _Experiment(Configured):
    out: Path | None = None
    """The run directory. A run of the same settings that is already there is continued."""
    settings: Settings = field(default_factory=Config)


COMMANDS: dict[str, type[Command]] = {
    command.__name__.lower(): command
    for command in (Check, Train, Resume, Evaluate, Plot, Record, Export, Compare, Tune)
}


def main(arguments: Sequence[str] | None = None) -> None:
    """Run `deap-policy`."""
    arguments = sys.argv[1:] if arguments is None else arguments
    parser = argparse.ArgumentParser("deap-policy", description=str(dp.__doc__).splitlines()[0])
    parser.add_argument("--version", action="version", version=dp.__version__)
    choices = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, kind in COMMANDS.items():
        choices.add_parser(name, help=kind.__doc__)
    name = parser.parse_args(arguments[:1]).command
    if "" not in sys.path:  # As `python -m` does, so that module:Id finds a module that is here.
        sys.path.append("")

    with _one_line_errors():
        parse(COMMANDS[name], arguments[1:], prog=f"deap-policy {name}").run()


def run_experiment(
    presets: Mapping[str, Config], description: str | None = None, **own: object
) -> None:
    """Be an experiment script's command line: `--preset`, `--out`, and a flag for each setting.

    Args:
        presets: Named configs, of which the first is the default.
        description: The text of `--help`.
        **own: The other keywords of `train`, such as `env=MyEnv` or `callbacks=`.
    """
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("--preset", choices=presets, default=next(iter(presets)))
    chosen, rest = parser.parse_known_args()
    text = f"{description or ''}\n\n--preset {{{','.join(presets)}}} chooses the defaults below."

    preset = presets[chosen.preset]
    if "algorithm" in own:
        preset = replace(preset, algorithm=own.pop("algorithm"))  # type: ignore[arg-type]
    with _one_line_errors():
        experiment = parse(_Experiment, rest, preset, description=text)
        dp.train(experiment.settings, experiment.out, **own)  # type: ignore[arg-type]


@contextmanager
def _one_line_errors() -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt:
        sys.exit(130)
    except BrokenPipeError:  # The reader has gone, as after `| head`.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(141)
    except (UsageError, OSError, MemoryError) as error:
        sys.exit(
            f"error: {one_line(error) or 'Out of memory: use a smaller population or network.'}"
        )
