"""The end of a run that makes a set: validation chooses the members, and a test describes them."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, replace
from typing import NamedTuple, cast

import numpy as np

from deap_policy.algorithms.choice import as_algorithm
from deap_policy.algorithms.interface import Profile
from deap_policy.algorithms.sets.archive import stacked
from deap_policy.algorithms.sets.front import Front
from deap_policy.algorithms.sets.grid import Grid
from deap_policy.algorithms.sets.interface import Arrangement, SetAlgorithm
from deap_policy.algorithms.sets.nsga2 import NSGA2
from deap_policy.evaluation.evaluator import evaluator_of
from deap_policy.evaluation.scoring import RAW, Score, reward_totals
from deap_policy.policies.members import FORMAT_VERSION, Members, write_members
from deap_policy.reports.logbooks import csv_bytes
from deap_policy.runs.config import Config
from deap_policy.runs.directory import RunDirectory
from deap_policy.runs.summary import SetSummary
from deap_policy.support.errors import UsageError
from deap_policy.support.storage import write_atomically
from deap_policy.toolbox import PolicyToolbox
from deap_policy.weights import Individual

_BATCH = 256  # The individuals whose episodes are held in memory at once.
_ALL_FAILED = "Every policy failed its episodes: look for NaN in rewards, fitness and behaviour."


class Survey(NamedTuple):
    """What came of the same episodes, for each of some policies."""

    scores: list[Score]
    fitnesses: np.ndarray
    behaviours: np.ndarray


class Outcome(NamedTuple):
    """A run's best policy with its scores, and what there is to say of its set, if it has one."""

    best: Individual
    validation: Score | None
    test: Score
    members: SetSummary | None = None


def with_set_defaults(config: Config, toolbox: PolicyToolbox, profile: Profile) -> Config:
    """Fill in what a set needs otherwise than one policy. A vector reward asks for a front."""
    if toolbox.evaluator.scoring.fitness is reward_totals:
        config = replace(config, algorithm=config.algorithm or "nsga2")
        if not isinstance(algorithm := as_algorithm(config.algorithm), NSGA2):
            raise UsageError(
                f"The rewards of {config.env} are vectors, and {algorithm.title()} follows one "
                "number: use --algorithm nsga2, or combine them with a wrapper or with fitness=."
            )
    if config.algorithm is None or not isinstance(
        algorithm := as_algorithm(config.algorithm), SetAlgorithm
    ):
        return config
    defaults = dict(algorithm.run_defaults(profile))
    if not isinstance(config.algorithm, str):  # A class or an instance has chosen its own.
        defaults.pop("population", None)
    return replace(config, **{k: v for k, v in defaults.items() if getattr(config, k) is None})  # type: ignore[arg-type]


def conclude_set(
    toolbox: PolicyToolbox,
    arrangement: Arrangement,
    candidates: Sequence[Individual],
    episodes_for: Callable[[int, bool], int],
    directory: RunDirectory,
    say: Callable[[str], object],
) -> Outcome:
    """Choose the members among candidates, test them, and write their files.

    The test removes nobody: what is left after such a cut would look better than it is.
    `episodes_for(policies, is_test)` says how many episodes each is to play.
    """
    evaluator = toolbox.evaluator
    objectives = np.array(evaluator.scoring.objectives, float)
    if not candidates:
        raise UsageError(_ALL_FAILED)
    episodes = episodes_for(len(candidates), False)
    say(f"Validating {len(candidates):,} candidates, on {episodes} episodes each.")
    validation = _survey(toolbox, candidates, episodes, is_test=False)
    qualities = validation.fitnesses * objectives
    if evaluator_of(toolbox.evaluate) is not evaluator:  # A penalty, say, has a voice.
        qualities = np.array(evaluator.merits(toolbox.evaluate, candidates))
    if not len(rows := arrangement.members(qualities, validation.behaviours)):
        raise UsageError(_ALL_FAILED)
    members = [candidates[row] for row in rows]
    validated = np.array([validation.scores[row].mean for row in rows])
    episodes = episodes_for(len(members), True)
    say(f"Testing {len(members):,} members in the real environment, on {episodes} episodes each.")
    test = _survey(toolbox, members, episodes, is_test=True)

    has_behaviour = isinstance(arrangement, Grid) or evaluator.scoring.behaviour is not None
    columns = _columns(arrangement, test, validated, objectives, has_behaviour)
    _save(toolbox, members, columns, arrangement, directory)
    best = int(np.argmax(qualities[rows, 0] if len(objectives) == 1 else validated))
    summary = _summary(arrangement, test, objectives)
    return Outcome(members[best], validation.scores[rows[best]], test.scores[best], summary)


def describe_set(summary: SetSummary) -> str:
    """Return the line that a run prints of its set."""
    if "hypervolume" in summary:
        figures = f"{summary['elites']} on the front, hypervolume {summary['hypervolume']:.6g}"
    else:
        grid = " x ".join(str(count) for count in summary["cells"] if count > 1) or "1"
        figures = f"{summary['coverage']:.1%} of {grid} cells, QD score {summary['qd_score']:,.6g}"
    return f"Tested set: {summary['members']:,} members, {figures}. policies.csv lists them."


def _survey(
    toolbox: PolicyToolbox, individuals: Sequence[Individual], episodes: int, is_test: bool
) -> Survey:
    scores, fitnesses, behaviours = [], [], []
    for start in range(0, len(individuals), _BATCH):
        results = toolbox.evaluator.survey(individuals[start : start + _BATCH], episodes, is_test)
        for score, values in zip(RAW.scores(results.rollout), results.fitnesses, strict=True):
            scores.append(
                replace(score, objectives=tuple(values.tolist()) if values.size > 1 else ())
            )
        fitnesses += list(results.fitnesses)
        behaviours += list(results.behaviours)
    return Survey(scores, np.array(fitnesses), stacked(behaviours))


def _summary(arrangement: Arrangement, test: Survey, objectives: np.ndarray) -> SetSummary:
    qualities = test.fitnesses * objectives
    elites = arrangement.elites(qualities, test.behaviours)
    summary = SetSummary(members=len(qualities), elites=len(elites))
    summary |= cast("SetSummary", arrangement.measures(qualities, test.behaviours))
    if isinstance(arrangement, Front):
        return summary | SetSummary(reference=(arrangement.reference / objectives).tolist())
    return summary | SetSummary(
        offset=float(arrangement.offset / objectives[0]),
        cells=list(arrangement.cells),
        low=list(arrangement.low),
        high=list(arrangement.high),
    )


def _columns(
    arrangement: Arrangement,
    test: Survey,
    validation: np.ndarray,
    objectives: np.ndarray,
    has_behaviour: bool,
) -> dict[str, np.ndarray]:
    numbers = np.arange(len(validation))
    columns = {
        "member": numbers,
        "test": np.array([score.mean for score in test.scores]),
        "test_std": np.array([score.std for score in test.scores]),
        "validation": validation,
        "elite": np.isin(numbers, arrangement.elites(test.fitnesses * objectives, test.behaviours))
        * 1,
    }
    tables = {"objective": test.fitnesses} | (
        {"behaviour": test.behaviours} if has_behaviour else {}
    )
    if isinstance(arrangement, Grid):
        places = arrangement.places(np.nan_to_num(test.behaviours))
        tables["cell"] = np.where(np.isnan(test.behaviours), -1, places)
    for name, table in tables.items():
        columns |= {f"{name}_{n}": column.copy() for n, column in enumerate(table.T, 1)}
    return columns


def _save(
    toolbox: PolicyToolbox,
    members: Sequence[Individual],
    columns: dict[str, np.ndarray],
    arrangement: Arrangement,
    directory: RunDirectory,
) -> None:
    evaluator, first = toolbox.evaluator, toolbox.policy(members[0])
    weights = [evaluator.layout.split(toolbox.to_vector(each).astype("f")) for each in members]
    contents = Members(
        blueprint=first.blueprint.describe(),
        environment=first.environment,
        weights={name: np.array([each[name] for each in weights]) for name in weights[0]},
        scalings=np.array(evaluator.scalings_of(members)),
        columns=columns,
        objectives=tuple(map(float, evaluator.scoring.objectives)),
        grid=asdict(arrangement) if isinstance(arrangement, Grid) else None,
    )
    directory.members.unlink(missing_ok=True)  # It must never describe another set's policies.
    write_members(directory.policies, contents)
    rows = zip(*(column.tolist() for column in columns.values()), strict=True)
    table: list[list[object]] = [[*columns, "format"], *([*row, FORMAT_VERSION] for row in rows)]
    write_atomically(directory.members, csv_bytes(table))
