"""The Gymnasium engine: any environment and any network, several episodes in lock step."""

import copy
import weakref
from collections.abc import Iterator
from dataclasses import dataclass
from math import ceil, isfinite
from typing import Any

import numpy as np

from deap_policy.evaluation.environments import PLAIN_WRAPPERS, Env, Environment
from deap_policy.evaluation.episodes import Job, Rollout
from deap_policy.evaluation.probing import Habits, blamed_on, probe
from deap_policy.policies.actor import Actor
from deap_policy.policies.blueprint import Blueprint
from deap_policy.support import progress
from deap_policy.support.gaussian import Vector
from deap_policy.support.jit import kernel
from deap_policy.support.seeding import drawn_since, global_state, globals_kept, restore_globals
from deap_policy.support.threads import one_thread

SLOTS = 8
_LONGEST_LAST_OBSERVATION = 512


@dataclass(slots=True)
class _Game:
    """An episode under way."""

    index: int
    slot: int
    seed: int
    step: Any
    total: float = 0.0
    discounted: float = 0.0
    weight: float = 1.0
    steps: int = 0


class GymnasiumEngine:
    """Steps real environments, which it keeps from one job to the next where that is safe."""

    name = "gymnasium"

    def __init__(self, environment: Environment, blueprint: Blueprint, habits: Habits) -> None:
        self._environment, self._blueprint, self.habits = environment, blueprint, habits
        self._actor = Actor(blueprint, SLOTS)
        self._envs: dict[int, Env] = {}
        weakref.finalize(self, _close_all, self._envs)
        self._moments = np.zeros((self._actor.slots, 2, self._actor.inputs.shape[1]))
        self._stride = ceil(self._actor.inputs.shape[1] / _LONGEST_LAST_OBSERVATION)

    def __reduce__(self) -> tuple[Any, ...]:
        return GymnasiumEngine, (self._environment, self._blueprint, self.habits)

    def probe(self, _: None = None) -> Habits:
        """Return the habits of the environment, or raise for its faults."""
        return probe(self._environment, self._actor)

    def play(self, job: Job) -> Rollout:
        """Return one record for each episode in the job's span."""
        rollout = Rollout.blank(job, self._actor.inputs.shape[1], self._stride)
        with one_thread():
            if self.habits.independent:
                before = global_state()
                self._play_together(job, _episodes(job), rollout)
                if not drawn_since(before):
                    return rollout
                # The environment draws from the global generators, which the trials did not see.
                restore_globals(before)
                self.habits = self.habits._replace(independent=False)
                return self.play(job)
            for episode in _episodes(job):
                with globals_kept(seed=episode[1]):
                    self._play_together(job, iter([episode]), rollout)
        return rollout

    def close(self) -> None:
        """Close the environments."""
        _close_all(self._envs)

    def _play_together(
        self, job: Job, waiting: Iterator[tuple[int, int, Vector]], rollout: Rollout
    ) -> None:
        actor, see = self._actor, self._actor.see
        limit, discount = self._environment.max_steps, job.discount
        games: list[_Game] = []
        free = list(range(actor.slots))
        while True:
            games = [game for game in games if game.slot not in free]
            games += [
                self._start(slot, *next_up) for slot, next_up in zip(free, waiting, strict=False)
            ]
            if not games:
                return
            live, free, game = np.array([game.slot for game in games]), [], games[0]
            try:
                while not free:
                    if job.moments:
                        _add_moments(actor.inputs, live, self._moments)
                    for game, action in zip(games, actor.act(live, job.scaling), strict=False):
                        if action is None:
                            rollout.steps[game.index] = game.steps
                            free.append(game.slot)
                            continue
                        observation, reward, terminated, truncated, info = game.step(action)
                        see(game.slot, observation)
                        reward = float(reward.item() if type(reward) is np.ndarray else reward)
                        game.total += reward
                        game.discounted += game.weight * reward
                        game.weight *= discount
                        game.steps += 1
                        if terminated or truncated or game.steps >= limit or not isfinite(reward):
                            self._record(game, (observation, info), job, rollout)
                            free.append(game.slot)
            except Exception:
                with blamed_on(game.seed):
                    raise
            progress.advance(len(free) / len(job.seeds))

    def _start(self, slot: int, index: int, seed: int, weights: Vector) -> _Game:
        with blamed_on(seed):
            if slot in self._envs and not self.habits.reusable:
                self._envs.pop(slot).close()
            if slot not in self._envs:
                self._envs[slot] = self._environment.make()
            env: Any = self._envs[slot]
            while type(env) in PLAIN_WRAPPERS:  # They only cost time: the limit is kept here.
                env = env.env
            self._actor.start(slot, weights, seed)
            self._actor.see(slot, env.reset(seed=seed)[0])
        self._moments[slot] = 0
        return _Game(index, slot, seed, env.step)

    def _record(self, game: _Game, ending: tuple[Any, Any], job: Job, rollout: Rollout) -> None:
        index = game.index
        rollout.steps[index] = game.steps
        rollout.last[index] = self._actor.inputs[game.slot, :: self._stride]
        if isfinite(game.total):
            rollout.returns[index], rollout.discounted[index] = game.total, game.discounted
        if job.moments:
            rollout.moments[index] = self._moments[game.slot]
        if job.details:  # The environment may reuse both objects.
            rollout.details[index, 0], rollout.details[index, 1] = copy.deepcopy(ending)


def _close_all(envs: dict[int, Env]) -> None:
    while envs:
        envs.popitem()[1].close()


def _episodes(job: Job) -> Iterator[tuple[int, int, Vector]]:
    """Yield (index, seed, weights), decoding each genome once and skipping unsound ones."""
    decoded = -1
    for index, number in enumerate(job.span):
        individual, seed = divmod(number, len(job.seeds))
        if individual != decoded:
            decoded, weights = individual, np.asarray(job.genomes[individual])
            is_sound = np.isfinite(weights).all()
        if is_sound:
            yield index, job.seeds[seed], weights


@kernel()
def _add_moments(inputs: Any, live: Any, moments: Any) -> None:
    for slot in live:
        for index in range(inputs.shape[1]):
            value = np.float64(inputs[slot, index])
            moments[slot, 0, index] += value
            moments[slot, 1, index] += value * value
