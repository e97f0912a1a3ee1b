"""Trial episodes that find an environment's faults and habits before training starts."""

import time
from contextlib import closing
from dataclasses import replace
from itertools import zip_longest
from typing import NamedTuple

import numpy as np

from deap_policy.environments import memory
from deap_policy.environments.generators import seeded
from deap_policy.environments.limits import find_limit
from deap_policy.environments.making import DEFAULT_MAX_STEPS, Environment
from deap_policy.environments.masks import offers_mask
from deap_policy.environments.state import (
    Draws,
    Env,
    Hidden,
    Path,
    State,
    differences,
    is_stock,
    own_state,
    shared_state,
)
from deap_policy.environments.trials import Played, Trial, blamed_on
from deap_policy.policies.blueprint import Blueprint
from deap_policy.support.errors import EpisodeError, UsageError

_STOCK_STEPS, _OWN_STEPS = 40, 1000

# The first test seeds: these must start alike before one episode is said to stand for all.
_OTHER_SEEDS, _SECONDS_FOR_SEEDS = range(1_000_000, 1_000_100), 0.25


class Habits(NamedTuple):
    """What the engine must allow for, to make each episode depend on its seed alone.

    Attributes:
        repeats: A new instance repeats an episode from its seed.
        reusable: So does a used one, as far as the trials showed.
        independent: Instances that are stepped in turn do not disturb each other.
        uses_seed: The trial episodes showed some randomness. If not, `Rollout.seeded` decides.
        fixed_generators: Those that its `reset` seeds with a constant.
        exclusive: Only one instance can be open at a time.
        is_stock: All its code is Gymnasium's, so the trials have shown all that there is.
        carried: What a used instance still holds after its reset.
        trial_steps: The steps of a trial episode that it can afford.
        reseeds: It holds generators that its `reset` does not seed.
        max_steps: Where to cut episodes, if it has no limit.
    """

    repeats: bool = True
    reusable: bool = True
    independent: bool = True
    uses_seed: bool = True
    fixed_generators: frozenset[Path] = frozenset()
    exclusive: bool = False
    is_stock: bool = False
    carried: frozenset[Path] = frozenset()
    trial_steps: int = _STOCK_STEPS
    reseeds: bool = False
    max_steps: int | None = None

    def applied_to(self, environment: Environment) -> Environment:
        """Return the environment as it is to be played: with its limit, and wholly seeded."""
        max_steps = self.max_steps or environment.max_steps
        return replace(environment, max_steps=max_steps, reseeds=self.reseeds)


def probe(environment: Environment, blueprint: Blueprint) -> Habits:
    """Play a few short episodes with random actions, and compare them."""
    with environment.make() as env:
        stock, shared = is_stock(env), shared_state(env)
        trial = Trial(
            environment, min(_STOCK_STEPS if stock else _OWN_STEPS, environment.max_steps)
        )
        try:
            first = trial.play(env, 0, sets_length=True)
        except EpisodeError as error:
            if environment.action_mask or not offers_mask(env):
                raise
            raise UsageError(
                f"{error}. The environment offers an action mask: pass action_mask=True, or "
                "--action-mask, to take only the actions that it allows."
            ) from error
        world = vars(env.unwrapped).get("world")
        second = trial.play(env, 0)
        # A Box2D world remembers old bodies, which changes some later episodes, but not most.
        keeps_world = "Box2D" in type(world).__module__ and world is vars(env.unwrapped)["world"]
        shared_later = shared_state(env)
    with environment.make() as env:
        other = trial.play(env, 1)
        starts = (first.start | shared, second.start | shared_later, other.start | shared)
        if not (stock or environment.reseeds) and _has_stray_generator(*starts):
            return probe(replace(environment, reseeds=True), blueprint)
        reusable = first.equals(second.rows) and first.equals(trial.play(env, 0).rows)
        carried = set() if stock else differences(first.start, second.start)
        fixed = _fixed_generators(first, other)
        uses_seed = _uses_seed(env, first, other, carried, fixed)
        beside = _beside(trial, env)
    _check_finite(blueprint, first, other)

    shared_moves = differences(shared, shared_later)
    independent = beside is not None and first.equals(beside)
    repeats = independent or _repeats(trial, first)
    if not repeats and (suspects := _memories(shared_later, shared_moves)):
        raise memory.refusal(environment.name, suspects)
    if repeats and not stock:
        memory.check_numbers(trial, second.start, first.start)
        if not (reusable or keeps_world):
            memory.check_resets(trial, first, differences(first.start, other.start))
    draws_globals = any(path[0] == "global" for path in first.drawn | other.drawn)
    needs_limit = environment.has_default_limit and environment.max_steps == DEFAULT_MAX_STEPS
    return Habits(
        repeats=repeats,
        reusable=(reusable and not keeps_world) or not repeats,  # New ones would only cost time.
        independent=independent and not (shared_moves or draws_globals),
        uses_seed=uses_seed or not repeats,
        fixed_generators=frozenset(fixed),
        exclusive=beside is None,
        is_stock=stock,
        carried=frozenset(carried),
        trial_steps=trial.steps,
        reseeds=environment.reseeds,
        max_steps=find_limit(environment) if needs_limit else None,
    )


def _has_stray_generator(first: State, second: State, other: State) -> bool:
    """Say whether a generator goes on from the last episode, or is the same for another seed."""
    return any(
        isinstance(draws, Draws) and (draws != first.get(path) or draws == other.get(path))
        for path, draws in second.items()
    )


def _memories(shared: State, moved: set[Path]) -> set[Path]:
    return {p for p in moved if not isinstance(shared.get(p), Draws)} | memory.iterators(shared)


def _repeats(trial: Trial, expected: Played) -> bool:
    with closing(trial.environment.make()) as env:
        return expected.equals(trial.play(env, 0).rows)


def _beside(trial: Trial, neighbour: Env) -> np.ndarray | None:
    """Return the episode of seed 0, stepped in turn with another; None if there can be only one."""
    try:
        env = trial.environment.make()
    except Exception:  # It was made without fault while no other was open.
        return None
    with closing(env), seeded(0):
        pairs = zip_longest(trial.rows(env, 0), trial.rows(neighbour, 1))
        try:
            return np.array([own for own, _ in pairs if own is not None])
        except (UsageError, EpisodeError):  # They have disturbed each other that much.
            return np.empty(0)


def _fixed_generators(first: Played, other: Played) -> set[Path]:
    common = (first.start | first.globals_at_start).items() & (
        other.start | other.globals_at_start
    ).items()
    return {path for path, value in common if isinstance(value, Draws)}


def _uses_seed(
    env: Env, first: Played, other: Played, carried: set[Path], fixed: set[Path]
) -> bool:
    """Say whether another seed could give another episode, even without a draw in its steps."""
    if (first.drawn | other.drawn) - fixed or not first.equals(other.rows):
        return True
    if any(isinstance(value, Hidden) for value in first.start.values()):
        return True
    generators = {path for path, value in first.start.items() if isinstance(value, Draws)}
    ignored = carried | (generators - fixed)
    if differences(first.start, other.start) - ignored:
        return True
    deadline = time.perf_counter() + _SECONDS_FOR_SEEDS
    for seed in _OTHER_SEEDS:
        with seeded(seed), blamed_on(seed):
            env.reset(seed=seed)
        if differences(first.start, own_state(env)) - ignored:
            return True
        if time.perf_counter() > deadline:
            break
    return False


def _check_finite(blueprint: Blueprint, *episodes: Played) -> None:
    """Refuse an environment whose observations would fail every episode, such as by a NaN."""
    # Later ones may come of the trials' actions, which a policy can avoid.
    faults = [np.argwhere(~np.isfinite(played.rows[:-1][:2, :-1])) for played in episodes]
    if not all(map(len, faults)):
        return
    step, place = faults[0][0]
    inputs = episodes[0].rows[step : step + 1, :-1].astype(np.float32)
    runner = blueprint.network.runner(1)
    runner.load(0, blueprint.network.draw(0.1, 0))
    if not np.isfinite(runner.forward(inputs, np.zeros(1, int))).any():
        raise UsageError(
            f"Value {place} of the observation is {inputs[0, place]} at step {step}, so the "
            "network has no action: give a number in its place, as np.nan_to_num does."
        )
