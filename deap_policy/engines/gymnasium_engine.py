"""The Gymnasium engine: any environment and any network, several episodes in lock step."""

import copy
import weakref
import zlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from math import ceil, isfinite
from typing import Any, NamedTuple

import numpy as np

from deap_policy.engines.interface import Job, Rollout, Task
from deap_policy.environments.making import PLAIN_WRAPPERS, Env
from deap_policy.environments.probing import blamed_on
from deap_policy.policies.actor import Actor
from deap_policy.support import progress
from deap_policy.support.gaussian import Vector
from deap_policy.support.jit import kernel
from deap_policy.support.seeding import (
    GENERATORS_LOCK,
    drawn_since,
    global_state,
    globals_kept,
    restore_globals,
)
from deap_policy.support.threads import one_thread

SLOTS = 16
_LONGEST_LAST_OBSERVATION = 512


class _Waiting(NamedTuple):
    """An episode yet to start."""

    number: int
    slot: int
    seed: int
    weights: Vector


@dataclass(slots=True)
class _Game:
    """An episode under way."""

    index: int
    slot: int
    seed: int
    env: Env
    step: Any
    total: float = 0.0
    discounted: float = 0.0
    weight: float = 1.0
    steps: int = 0


class GymnasiumEngine:
    """Steps real environments, which it keeps from one job to the next where that is safe."""

    name = "gymnasium"
    description = "the environment's own step"
    step_cost = 2e-5
    uses_threads = False

    def __init__(self, task: Task) -> None:
        self._task, self._environment, self.habits = task, task.environment, task.habits
        blueprint = task.blueprint
        self._actor = Actor(blueprint, SLOTS)
        self._idle: list[Env] = []
        weakref.finalize(self, _close_all, self._idle)
        self._moments = np.zeros((self._actor.slots, 2, self._actor.inputs.shape[1]))
        self._stride = ceil(self._actor.inputs.shape[1] / _LONGEST_LAST_OBSERVATION)

    def __reduce__(self) -> tuple[Any, ...]:
        return GymnasiumEngine, (replace(self._task, habits=self.habits),)

    def audit(self, job: Job) -> None:
        """Find no difference, as this is the real environment."""

    def play(self, job: Job) -> Rollout:
        """Return one record for each episode in the job's span."""
        rollout = Rollout.blank(job, self._actor.inputs.shape[1], self._stride)
        with one_thread():
            if self.habits.independent:
                with GENERATORS_LOCK:
                    before = global_state()
                self._play_together(job, _episodes(job, self._actor.slots), rollout)
                with GENERATORS_LOCK:
                    if not drawn_since(before):
                        return rollout
                    # The environment draws from the global generators; the trials did not see it.
                    restore_globals(before)
                self.habits = self.habits._replace(independent=False)
                return self.play(job)
            for episode in _episodes(job, self._actor.slots):
                with globals_kept(seed=episode.seed):
                    self._play_together(job, iter([episode]), rollout)
        return rollout

    def close(self) -> None:
        """Close the environments."""
        _close_all(self._idle)

    def _play_together(self, job: Job, waiting: Iterator[_Waiting], rollout: Rollout) -> None:
        actor, see = self._actor, self._actor.see
        limit, discount = min(self._environment.max_steps, job.max_steps), job.discount
        games: list[_Game] = []
        queue: list[_Waiting] = []
        free: list[int] = []
        while True:
            ended = [game.env for game in games if game.slot in free]
            if not self.habits.reusable:
                _close_all(ended)
            self._idle.extend(ended)
            games = [game for game in games if game.slot not in free]
            self._refill(job, games, queue, waiting)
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
                _close_all([each.env for each in games])
                with blamed_on(game.seed):
                    raise
            progress.advance(len(free) / len(job.seeds))

    def _refill(
        self, job: Job, games: list[_Game], queue: list[_Waiting], waiting: Iterator[_Waiting]
    ) -> None:
        """Start the episodes whose slots are free, and queue a few of those whose slots are not."""
        busy, slots = {game.slot for game in games}, self._actor.slots
        queued, queue[:] = queue[::-1], []
        while queued or (len(busy) < slots and len(queue) < slots):
            if (episode := queued.pop() if queued else next(waiting, None)) is None:
                return
            if episode.slot in busy:
                queue.append(episode)
            else:
                busy.add(episode.slot)
                games.append(self._start(episode, job.options))

    def _start(self, episode: _Waiting, options: Mapping[str, object] | None) -> _Game:
        index, slot, seed, weights = episode
        with blamed_on(seed):
            env: Any = self._idle.pop() if self._idle else self._environment.make()
            whole = env
            while type(env) in PLAIN_WRAPPERS:  # They only cost time: the limit is kept here.
                env = env.env
            self._actor.start(slot, weights, seed)
            self._actor.see(
                slot, env.reset(seed=seed, **({"options": dict(options)} if options else {}))[0]
            )
        self._moments[slot] = 0
        return _Game(index, slot, seed, whole, env.step)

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


def _close_all(envs: list[Env]) -> None:
    while envs:
        envs.pop().close()


def _episodes(job: Job, slots: int) -> Iterator[_Waiting]:
    """Yield a job's episodes, decoding each genome once and skipping unsound ones.

    A batched product may round each row differently. So an episode's slot follows from its own
    weights and seed, and not from which slot happens to be free.
    """
    decoded = -1
    for index, number in enumerate(job.span):
        individual, seed = divmod(number, len(job.seeds))
        if individual != decoded:
            decoded, weights = individual, np.asarray(job.genomes[individual])
            is_sound = np.isfinite(weights).all()
            digest = zlib.crc32(weights.data) if slots > 1 else 0
        if is_sound:
            yield _Waiting(index, (digest + job.seeds[seed]) % slots, job.seeds[seed], weights)


@kernel()
def _add_moments(inputs: Any, live: Any, moments: Any) -> None:
    for slot in live:
        for index in range(inputs.shape[1]):
            value = np.float64(inputs[slot, index])
            moments[slot, 0, index] += value
            moments[slot, 1, index] += value * value
