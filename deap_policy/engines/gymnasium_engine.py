"""The Gymnasium engine: any environment and any network, several episodes in lock step."""

import copy
import weakref
import zlib
from collections.abc import Iterable, Iterator
from contextlib import nullcontext, suppress
from dataclasses import dataclass, replace
from math import ceil, isfinite
from typing import NamedTuple

import cloudpickle
import numpy as np

from deap_policy.engines.interface import Job, Rollout, Task
from deap_policy.environments import memory
from deap_policy.environments.generators import (
    Info,
    drawn_from,
    entropy_from_random,
    global_draws,
    seeded,
)
from deap_policy.environments.instances import Instances
from deap_policy.environments.making import Env, without_checks
from deap_policy.environments.physics import Step, guarded_step
from deap_policy.environments.state import State, differences, shared_state
from deap_policy.environments.trials import blamed_on
from deap_policy.policies.actor import Actor
from deap_policy.policies.spaces import Observation
from deap_policy.support import progress
from deap_policy.support.errors import EpisodeError, UsageError
from deap_policy.support.gaussian import Vector
from deap_policy.support.jit import kernel
from deap_policy.support.seeding import GENERATORS_LOCK, drawn_since, global_state, restore_globals
from deap_policy.support.threads import one_thread

SLOTS = 16
_LONGEST_LAST_OBSERVATION = 512
_BOXED = frozenset([np.ndarray, list, tuple])  # What a reward of one number may come in.
_OVERTIME = 20  # So many times the limit.
# In episodes: how often one is replayed by a veteran, and to check that it repeats.
_VETERAN_EVERY, _REPLAY_EVERY = 16, 256
# How much a veteran plays in one `watch` at most.
_WATCHED_EPISODES, _WATCHED_STEPS = 32, 5000


def last_stride(inputs: int) -> int:
    """Return how many of an observation's values make one of `Rollout.last`."""
    return ceil(inputs / _LONGEST_LAST_OBSERVATION)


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
    step: Step
    total: float = 0.0
    discounted: float = 0.0
    weight: float = 1.0
    steps: int = 0


class GymnasiumEngine:
    """Steps real environments, which it keeps from one job to the next where that is safe.

    Trial episodes are short and aimless, so a user's own environment stays under watch. Where it
    shows a new habit, the engine allows for that and plays the job again.
    """

    name = "gymnasium"
    description = "the environment's own step"
    step_cost = 2e-5
    uses_threads = False

    def __init__(self, task: Task) -> None:
        self._task, self._environment, self.habits = task, task.environment, task.habits
        self._actor = Actor(task.blueprint, SLOTS)
        self._pools: dict[str, Instances] = {}
        weakref.finalize(self, _close_all, self._pools)
        self._moments = np.zeros((self._actor.slots, 2, self._actor.inputs.shape[1]))
        self._stride = last_stride(self._actor.inputs.shape[1])
        self._may_ignore_seed = not (task.habits.uses_seed or task.blueprint.action_noise)
        self._played = 0
        self._any_instance: Env | None = None
        self._first_watched: tuple[Job, Rollout, State] | None = None

    def __reduce__(self) -> tuple[type["GymnasiumEngine"], tuple[Task]]:
        return GymnasiumEngine, (replace(self._task, habits=self.habits),)

    def audit(self, job: Job) -> None:
        """Find no difference, as this is the real environment."""

    def play(self, job: Job) -> Rollout:
        """Return one record for each episode in the job's span."""
        if not self.habits.is_stock and self._any_instance is None:
            with self._environment.make() as self._any_instance:
                pass
        with one_thread():
            try:
                shared = self._shared()
                rollout = self._play(job, self._pool_for(job))
                if self.habits.repeats and not self.habits.is_stock and job.span:
                    if not self._still_repeats(job, rollout, shared):
                        return self.play(job)
                    due = range(-self._played % _VETERAN_EVERY, len(job.span), _VETERAN_EVERY)
                    self._exercise_veteran(job, due)
                    self._played += len(job.span)
            finally:
                if self.habits.exclusive:  # Another toolbox may need its one instance next.
                    self.close()
        return rollout

    def watch(self, job: Job) -> None:
        """Look for memory as `play` does, on behalf of an engine that steps no real instance."""
        if self.habits.is_stock or not self.habits.repeats:
            return
        if self._first_watched is None:
            self._first_watched = (job.part(0, 1), self.play(job.part(0, 1)), self._shared())
        first, expected, shared = self._first_watched
        repeats = np.array_equal(self.play(first).returns, expected.returns, equal_nan=True)
        if not repeats and (moved := differences(shared, self._shared())):
            raise memory.refusal(self._environment.name, moved)
        count = min(_WATCHED_EPISODES, ceil(_WATCHED_STEPS / (1 + expected.steps[0])))
        seeds = tuple(range(job.seeds[0], job.seeds[0] + count))
        self._exercise_veteran(replace(job, seeds=seeds, span=range(count)), range(count))

    def close(self) -> None:
        """Close the environments."""
        _close_all(self._pools)

    def _pool_for(self, job: Job) -> Instances:
        kind, options = "with options" if job.options else "plain", dict(job.options or {})
        pool = self._pools.get(kind)
        if pool is None or cloudpickle.dumps(pool.options) != cloudpickle.dumps(options):
            if self.habits.exclusive:
                self.close()
            elif pool is not None:
                pool.close()
            pool = self._pools[kind] = Instances(self._environment, self.habits, options)
        return pool

    def _play(self, job: Job, pool: Instances) -> Rollout:
        rollout = Rollout.blank(job, self._actor.inputs.shape[1], self._stride)
        if not self.habits.independent:
            for episode in _episodes(job, self._actor.slots):
                self._play_alone(job, episode, pool, rollout)
            return rollout
        with GENERATORS_LOCK:
            before, shared = global_state(), self._shared()
        with entropy_from_random():
            self._play_together(job, _episodes(job, self._actor.slots), pool, rollout)
        with GENERATORS_LOCK:
            if not (drawn_since(before) or (shared and shared != self._shared())):
                return rollout
            restore_globals(before)  # The instances share something that the trials did not see.
        self._change_habits(independent=False)
        return self._play(job, self._pool_for(job))

    def _play_alone(self, job: Job, episode: _Waiting, pool: Instances, rollout: Rollout) -> None:
        with seeded(episode.seed):
            before = global_draws() if self._may_ignore_seed else {}
            self._play_together(job, iter([episode]), pool, rollout)
            if before and differences(before, global_draws()) - self.habits.fixed_generators:
                rollout.seeded[episode.number] = True

    def _shared(self) -> State:
        return {} if self._any_instance is None else shared_state(self._any_instance)

    def _change_habits(self, **changes: bool) -> None:
        self.habits = self.habits._replace(**changes)  # type: ignore[arg-type]
        self.close()
        self._pools.clear()

    def _still_repeats(self, job: Job, rollout: Rollout, shared: State) -> bool:
        """Replay a job's first episode after its last, which finds memory wherever it is kept."""
        moved = differences(shared, self._shared())
        is_due = self._played % _REPLAY_EVERY + len(job.span) >= _REPLAY_EVERY
        if not (is_due or (moved and len(job.span) > 1)):
            return True
        again = self._play(job.part(0, 1), self._pool_for(job))
        if np.array_equal(again.returns, rollout.returns[:1], equal_nan=True):
            return True
        if moved:
            raise memory.refusal(self._environment.name, moved)
        was_careful = not (self.habits.reusable or self.habits.independent)
        self._change_habits(reusable=False, independent=False, repeats=not was_careful)
        return False

    def _exercise_veteran(self, job: Job, numbers: Iterable[int]) -> None:
        """Replay a few episodes in an instance that keeps its counts, to see if they raise a level.

        The scores come from instances that are as good as new, in which no level would ever rise.
        """
        if job.options or self.habits.exclusive or not self._pool_for(job).keeps_count:
            return
        if "veteran" not in self._pools:
            self._pools["veteran"] = Instances(self._environment, self.habits, forgets=False)
        for number in numbers:
            part = job.part(number, number + 1)
            unused = Rollout.blank(part, self._actor.inputs.shape[1], self._stride)
            for episode in _episodes(part, self._actor.slots):
                try:
                    self._play_alone(part, episode, self._pools["veteran"], unused)
                except memory.Remembers:
                    raise
                except (EpisodeError, UsageError):  # It was never meant to be used twice.
                    return

    def _play_together(
        self, job: Job, waiting: Iterator[_Waiting], pool: Instances, rollout: Rollout
    ) -> None:
        actor, see, discount = self._actor, self._actor.see, job.discount
        limit = min(self._limit(job), job.max_steps)
        games: list[_Game] = []
        queue: list[_Waiting] = []
        free: list[int] = []
        game: _Game | None = None
        try:
            while True:
                for game in games:
                    if game.slot in free:
                        pool.release(game.env)
                games = [game for game in games if game.slot not in free]
                self._refill(pool, games, queue, waiting)
                if not games:
                    return
                live, free, game = np.array([game.slot for game in games]), [], games[0]
                while not free:
                    if job.moments:
                        _add_moments(actor.inputs, live, self._moments)
                    for game, action in zip(games, actor.act(live, job.scaling), strict=False):
                        if action is None:
                            rollout.steps[game.index] = game.steps
                            free.append(game.slot)
                            continue
                        observation, reward, terminated, truncated, info = game.step(action)
                        reward = float(
                            np.asarray(reward).item() if type(reward) in _BOXED else reward
                        )
                        game.total += reward
                        game.discounted += game.weight * reward
                        game.weight *= discount
                        game.steps += 1
                        if terminated or truncated or game.steps >= limit or not isfinite(reward):
                            has_ended = terminated or truncated
                            self._record(game, observation, info, has_ended, job, rollout)
                            free.append(game.slot)
                        else:
                            see(game.slot, observation)
                if pool is not self._pools.get("veteran"):
                    progress.advance(len(free) / len(job.seeds))
        except BaseException:
            for each in games:
                each.env.close()
            with blamed_on(game.seed) if game else nullcontext():
                raise

    def _limit(self, job: Job) -> int:
        has_overtime = job.overtime and self._environment.has_default_limit
        return self._environment.max_steps * (_OVERTIME if has_overtime else 1)

    def _refill(
        self,
        pool: Instances,
        games: list[_Game],
        queue: list[_Waiting],
        waiting: Iterator[_Waiting],
    ) -> None:
        """Start the episodes whose slots are free, and queue a few of those whose slots are not."""
        busy, slots = {game.slot for game in games}, self._actor.slots
        queued, queue[:] = queue[::-1], []
        while queued or (len(busy) < slots and len(queue) < slots):
            if (episode := queued.pop() if queued else next(waiting, None)) is None:
                return
            if episode.slot in busy:
                queue.append(episode)
                continue
            index, slot, seed, weights = episode
            env, observation = pool.start(seed)
            games.append(_Game(index, slot, seed, env, guarded_step(without_checks(env))))
            busy.add(slot)
            self._actor.start(slot, weights, seed)
            self._actor.see(slot, observation)
            self._moments[slot] = 0

    def _record(
        self,
        game: _Game,
        observation: Observation,
        info: Info,
        has_ended: bool,
        job: Job,
        rollout: Rollout,
    ) -> None:
        index, environment = game.index, self._environment
        # No action is taken on the last observation, so it may be anything, such as None.
        with suppress(UsageError):
            self._actor.see(game.slot, observation)
        rollout.steps[index] = game.steps
        rollout.last[index] = self._actor.inputs[game.slot, :: self._stride]
        if isfinite(game.total):
            rollout.returns[index], rollout.discounted[index] = game.total, game.discounted
        if environment.has_default_limit and not has_ended:
            rollout.cut[index] = game.steps >= self._limit(job)
        if self._may_ignore_seed:
            drawn = drawn_from(game.env, game.seed) - self.habits.fixed_generators
            rollout.seeded[index] = bool(job.options or drawn)
        if job.moments:
            rollout.moments[index] = self._moments[game.slot]
        if job.details:  # The environment may reuse both objects.
            ending = (observation[0] if environment.action_mask else observation, info)
            rollout.details[index, 0], rollout.details[index, 1] = copy.deepcopy(ending)


def _close_all(pools: dict[str, Instances]) -> None:
    for pool in pools.values():
        pool.close()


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
def _add_moments(inputs: np.ndarray, live: np.ndarray, moments: np.ndarray) -> None:
    for slot in live:
        for index in range(inputs.shape[1]):
            value = np.float64(inputs[slot, index])
            moments[slot, 0, index] += value
            moments[slot, 1, index] += value * value
