"""What `deap-policy check` says of an environment."""

import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field

import numpy as np

from deap_policy.engines.choice import ENGINES
from deap_policy.engines.compiled.dynamics import Dynamics
from deap_policy.engines.compiled.engine import CompiledEngine
from deap_policy.engines.interface import Engine, Job, Rollout, Task, Unsuitable
from deap_policy.environments.making import Env, resolve
from deap_policy.environments.probing import probe
from deap_policy.policies.blueprint import design
from deap_policy.support.errors import EpisodeError, UsageError

_TIMING_SECONDS = 0.2
_MOST_WEIGHTS = 2**24
_EPISODES = 3


@dataclass
class Report:
    """The findings of `check_environment`. Print it to read them.

    Attributes:
        name: The environment's name.
        fault: Why it cannot be trained on, if it cannot.
        repeats: Whether a seed fixes an episode.
        obstacle: Why it does not compile, if it does not.
        speeds: For each engine that can play it, the steps a second on one core.
        advice: What to change.
    """

    name: str
    fault: str | None = None
    repeats: bool = False
    obstacle: str | None = None
    speeds: dict[str, float] = field(default_factory=dict)
    advice: list[str] = field(default_factory=list)

    @property
    def is_sound(self) -> bool:
        """Whether the environment keeps to Gymnasium's interface."""
        return self.fault is None

    def __str__(self) -> str:
        if not self.is_sound:
            return f"{self.name}\n  sound:     no. {self.fault}"
        rows = {
            "sound": "yes",
            "repeats": "yes" if self.repeats else "no",
            "compiles": f"no, as {self.obstacle}" if self.obstacle else "yes",
        }
        for engine, speed in self.speeds.items():
            rows[engine] = f"{float(f'{speed:.2g}'):,.0f} steps a second on one core"
        lines = [self.name, *(f"  {label + ':':<11}{text}" for label, text in rows.items())]
        advice = ["To change:", *(f"  - {line}" for line in self.advice)]
        return "\n".join(lines + (advice if self.advice else ["Nothing to change."]))


def check_environment(
    env: str | Callable[..., Env],
    env_kwargs: Mapping[str, object] | None = None,
    wrappers: Sequence[Callable[[Env], Env] | str] = (),
    max_steps: int | None = None,
    dynamics: Dynamics | None = None,
    action_mask: bool = False,
) -> Report:
    """Find out whether an environment is sound, repeats and compiles, and how fast it plays.

    The arguments are those of `make_toolbox`. Speeds are timed with random policies of the default
    network.

    Raises:
        UsageError: If the environment cannot be made at all.
    """
    environment = resolve(env, env_kwargs, wrappers, max_steps, action_mask)
    report = Report(environment.name)
    try:
        blueprint = design(
            environment.observation_space, environment.action_space, action_mask=action_mask
        )
        habits = probe(environment, blueprint)
        task = Task(habits.applied_to(environment), blueprint, habits, dynamics)
        _note_habits(task, report)
        for kind in ENGINES.values():
            try:
                with closing(kind(task)) as engine:
                    _try_out(engine, task, report)
            except Unsuitable as reason:
                report.obstacle = str(reason)
    except (UsageError, EpisodeError) as error:
        report.fault = str(error)
    if report.obstacle:
        report.advice.append(
            "To compile it, rewrite what stands in the way (see docs/compiler.md), or write "
            "Dynamics. It trains as it is, only more slowly."
        )
    return report


def _note_habits(task: Task, report: Report) -> None:
    habits = task.habits
    report.repeats = habits.repeats
    if not habits.repeats:
        report.advice.append(
            "Call super().reset(seed=seed) in reset, and draw from self.np_random: runs cannot "
            "repeat otherwise."
        )
    elif not habits.independent:
        report.advice.append(
            "Draw from self.np_random alone, and keep all state in the instance: the Gymnasium "
            "engine has to play one episode at a time."
        )
    if not habits.reusable:
        report.advice.append(
            "Let reset clear all that earlier episodes leave behind: each episode needs a new "
            "instance."
        )


def _try_out(engine: Engine, task: Task, report: Report) -> None:
    job, rollout, seconds = _timed_job(engine, task)
    notes = []
    if isinstance(engine, CompiledEngine):
        for episode in {int(np.nan_to_num(rollout.returns).argmax()), int(rollout.steps.argmax())}:
            if difference := engine.first_difference(job.part(episode, episode + 1)):
                raise Unsuitable(difference)
        if (traps := engine.traps(job)).share:
            notes.append(f"{traps.share:.1%} of episodes go to Gymnasium, as {traps.reason}.")
    report.speeds[engine.name] = int(rollout.steps.sum()) / seconds
    if rollout.cut.any():
        limit = task.environment.max_steps
        notes.append(f"Set max_steps: episodes that do not end are cut at {limit:,} steps.")
    if np.isnan(rollout.returns).any():
        notes.append("Keep observations and rewards finite: some episodes fail, with no score.")
    report.advice += [note for note in notes if note not in report.advice]


def _timed_job(engine: Engine, task: Task) -> tuple[Job, Rollout, float]:
    """Play ever more policies, each time on new seeds as in training, until it takes a while."""
    network, size = task.blueprint.network, 1
    engine.play(Job([network.draw(0.1, 0)], (0,), range(1), max_steps=1))  # Loads the kernels.
    while True:
        genomes = [network.draw(0.1, seed) for seed in range(size)]
        job = Job(genomes, tuple(range(size, size + _EPISODES)), range(size * _EPISODES))
        started = time.perf_counter()
        rollout = engine.play(job)
        seconds = time.perf_counter() - started
        size *= 4
        if seconds > _TIMING_SECONDS or size > min(1024, _MOST_WEIGHTS / network.layout.size):
            return job, rollout, seconds
