"""The compiled engine: prepares a job for the rollout kernel, and spreads it over threads."""

import math
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np

from deap_policy.engines.compiled.acting import compile_actor, decoding_for, scratch_size
from deap_policy.engines.compiled.lanes import GROUP, LANES, start_column
from deap_policy.engines.compiled.matching import match_dynamics
from deap_policy.engines.compiled.packing import pack
from deap_policy.engines.compiled.rollout import make_workspace, roll_out
from deap_policy.engines.compiled.stepping import compile_stepper, rows_for
from deap_policy.engines.gymnasium_engine import GymnasiumEngine
from deap_policy.engines.interface import Job, Rollout, Task, Unsuitable
from deap_policy.policies.networks.mlp import MLP
from deap_policy.support import progress
from deap_policy.support.errors import UsageError
from deap_policy.support.seeding import globals_kept

# Rough costs in seconds. They only decide how work is split, never what it gives.
_STEP_COST, _WEIGHT_COST = 4e-9, 4.8e-11
_WORTH_A_THREAD = 1.5e-4
_LONGEST_CALL = 0.1  # Ctrl-C has to wait for the kernel.
_PARTS_PER_THREAD = 4
_MOST_OUTPUTS = 64  # The network's instructions are written out once for each output.


class CompiledEngine:
    """Plays an MLP in compiled dynamics, from the starting states that Gymnasium gives."""

    name = "compiled"
    uses_threads = True

    def __init__(self, task: Task) -> None:
        environment, blueprint, mlp = task.environment, task.blueprint, task.blueprint.network
        if not isinstance(mlp, MLP):
            raise Unsuitable("the network is not a plain MLP on the CPU")
        if mlp.layers[-1].outputs > _MOST_OUTPUTS:
            raise Unsuitable(f"the network has over {_MOST_OUTPUTS} outputs")
        if blueprint.action_noise:
            raise Unsuitable("actions are sampled")
        with globals_kept(), environment.make() as env:
            dynamics = match_dynamics(env, task.dynamics, environment.max_steps, task.needs_info)
        if isinstance(dynamics, str):
            raise Unsuitable(dynamics)
        self.description = "an MLP on " + (
            "your own dynamics" if task.dynamics else "a stock environment"
        )
        self.step_cost = _STEP_COST + _WEIGHT_COST * mlp.layout.size
        self._task, self._threads = task, task.threads
        self._environment, self._blueprint, self._dynamics = environment, blueprint, dynamics
        self._env = environment.make().unwrapped
        self._env.reset(seed=0)
        self._rows = rows_for(dynamics, self._env)
        decoding = decoding_for(blueprint.action_space, blueprint.action_mapping)
        self._actor = compile_actor(mlp, decoding)
        self._stepper = compile_stepper(dynamics, self._rows, isinstance(decoding, int))
        self._sources = pack(mlp).sources
        self._inputs = mlp.layers[0].inputs
        self._sizes = (self._rows.total, self._inputs, len(self._sources), scratch_size(mlp))
        self._workspaces: list[tuple[np.ndarray, ...]] = []
        self._no_scaling = np.repeat(np.array([[0], [1]], np.float32), self._inputs, axis=1)
        self._typical_steps = float(environment.max_steps)
        self._known_starts: dict[tuple[int, ...], np.ndarray] = {}
        self._env_lock = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return CompiledEngine, (replace(self._task, threads=1),)

    def audit(self, job: Job) -> str | None:
        """Describe the first episode whose length differs from that in the real environment."""
        ours, real = self.play(job).steps, GymnasiumEngine(self._task).play(job).steps
        for index in np.flatnonzero(ours != real):
            return f"an episode takes {ours[index]} steps, not {real[index]}"
        return None

    def play(self, job: Job) -> Rollout:
        """Return one record for each episode in the job's span."""
        count = len(job.span)
        rollout = Rollout.blank(job, self._inputs)
        starts = self._starts(job.seeds)
        step_cost = _STEP_COST + _WEIGHT_COST * len(self._sources) / min(GROUP, len(job.seeds))
        cost = count * step_cost
        threads = max(1, min(self._threads, int(cost * self._typical_steps / _WORTH_A_THREAD)))
        # Small parts balance uneven episodes, but each ends with its lanes running empty.
        rounds = (
            max(1, min(_PARTS_PER_THREAD, count // (threads * 8 * LANES))) if threads > 1 else 1
        )
        size = math.ceil(count / (threads * rounds))
        longest = int(_LONGEST_CALL / (step_cost * self._environment.max_steps))
        size = max(1, min(size, longest))
        if size > LANES:
            size = LANES * math.ceil(size / LANES)
        queue = iter(range(0, count, size))
        helpers = [
            _pool(self._threads - 1).submit(self._drain, queue, size, job, starts, rollout)
            for _ in range(threads - 1)
        ]
        try:
            self._drain(queue, size, job, starts, rollout, threads / len(job.seeds))
        finally:
            for _ in queue:  # After an interrupt, leave the helpers nothing more to start.
                pass
        for helper in helpers:
            if not helper.cancel():
                helper.result()
        if self._threads > 1:
            self._typical_steps = int(rollout.steps.sum()) / count
        if job.details:
            dtype = self._blueprint.observation_space.dtype
            for record, last in zip(rollout.details, rollout.last.astype(dtype), strict=True):
                record[0], record[1] = last, {}
        return rollout

    def close(self) -> None:
        """Release the working memory."""
        self._workspaces.clear()

    def _drain(
        self,
        queue: Iterator[int],
        size: int,
        job: Job,
        starts: np.ndarray,
        rollout: Rollout,
        share: float = 0.0,
    ) -> None:
        try:
            workspace = self._workspaces.pop()
        except IndexError:
            workspace = make_workspace(*self._sizes)
        scaling = self._no_scaling if job.scaling is None else np.array(job.scaling)
        arrays = (rollout.returns, rollout.steps, rollout.discounted, rollout.last, rollout.moments)
        for start in queue:
            is_whole = size >= len(job.span)
            part = job if is_whole else job.part(start, start + size)
            if not roll_out(
                self._actor.address,
                self._stepper.address,
                self._sources,
                np.array(part.genomes, np.float32),
                scaling,
                starts,
                part.span.start,
                float(job.discount),
                float(min(self._environment.max_steps, job.max_steps)),
                workspace,
                arrays if is_whole else tuple(array[start : start + size] for array in arrays),
            ):
                raise UsageError("The compiled dynamics raised: run check_dynamics to find where.")
            progress.advance(len(part.span) * share)
        self._workspaces.append(workspace)

    def _starts(self, seeds: tuple[int, ...]) -> np.ndarray:
        with self._env_lock:
            if (starts := self._known_starts.pop(seeds, None)) is None:
                starts = np.array([self._start(seed) for seed in seeds])
            # Keep the latest few, as training seeds alternate with validation seeds.
            self._known_starts = dict([*self._known_starts.items(), (seeds, starts)][-3:])
            return starts

    def _start(self, seed: int) -> np.ndarray:
        observation, _ = self._env.reset(seed=seed)
        return start_column(self._rows.total, observation, self._dynamics.state(self._env))


@cache
def _pool(threads: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(threads, "deap_policy")
