"""Plays a job in the rollout kernel: in parts, on several threads, and in short calls."""

import math
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass
from functools import cache

import numpy as np

from deap_policy.compiler.program import LANES, LIVE, Program, Start, Workspace
from deap_policy.engines.compiled.acting import CompiledActor
from deap_policy.engines.compiled.lanes import GROUP, Buffers, Sizes
from deap_policy.engines.compiled.rollout import (
    FINISHED,
    OUT_OF_NOISE,
    Code,
    Episodes,
    Packing,
    Records,
    roll_out,
)
from deap_policy.engines.compiled.sampling import NoiseTape
from deap_policy.engines.interface import Job
from deap_policy.support import progress

# Rough costs in seconds. Here they only decide how work is split, never what it gives.
WEIGHT_COST = 4.8e-11
_WORTH_A_THREAD = 1.5e-4
_CALL_SECONDS = 0.05  # Ctrl-C has to wait for the kernel.

_PARTS_PER_THREAD = 4
_SIMULATOR_PART_SECONDS = 0.004
_MOST_WEIGHTS = 2**24  # In one part, which has a copy of them.
_NO_NOISE = np.empty((0, 0, 0), np.float32)


@dataclass(slots=True)
class Work:
    """A job, made ready for the kernel.

    Attributes:
        job: The job.
        starts: `Episodes.starts`.
        noise: The noise of its seeds, if actions are sampled.
        max_steps: Where episodes stop.
        records: Where results go.
        stride: The stride of `Rollout.last`.
        is_given_up: Tells the other threads to stop, after an interrupt or an error.
    """

    job: Job
    starts: np.ndarray
    noise: NoiseTape | None
    max_steps: float
    records: Records
    stride: int
    is_given_up: bool = False


class Player:
    """A program and an actor, with the working memory of each thread that plays them.

    Attributes:
        idle: The column of a lane that has nothing to play.
    """

    def __init__(self, program: Program, start: Start, actor: CompiledActor, threads: int) -> None:
        self.program, self._actor, self._threads = program, actor, threads
        self._act = actor.address
        self._start, self.idle = start, start.column.copy()  # The column points into the start.
        self.idle[LIVE] = 0
        encoding, layers = actor.encoding, actor.plan.layers
        self._sizes = Sizes(
            program.lanes,
            program.rows.total,
            len(encoding.categories),
            len(actor.sources),
            actor.scratch,
            actor.plan.memory,
            actor.noisy_outputs,
        )
        one_hot, width = encoding.one_hot_inputs, layers[0].matrix.width if layers else 0
        self._scaled_packing = Packing(actor.sources, one_hot, 1 + len(encoding.numbers), width)
        self._packing = self._scaled_packing._replace(scaled_inputs=one_hot[:0])
        self._no_scaling = np.repeat(np.array([[0], [1]], np.float32), actor.inputs, axis=1)
        self._spare_memory: list[tuple[Buffers, Workspace]] = []
        self._typical_steps = math.inf
        # The cost is only a guess, so the first calls are far shorter than they might be.
        lanes_cost = program.lanes * (program.cost + WEIGHT_COST * len(actor.sources))
        self._budget = math.ceil(_CALL_SECONDS / 20 / lanes_cost)

    def play(self, work: Work) -> None:
        """Fill in the work's records."""
        count, sharing = len(work.job.span), min(GROUP, len(work.job.seeds))
        step_cost = self.program.cost + WEIGHT_COST * len(self._actor.sources) / sharing
        episode_cost = step_cost * min(self._typical_steps, work.max_steps)
        threads = max(1, min(self._threads, count, int(count * episode_cost / _WORTH_A_THREAD)))
        size = self._part_size(work.job, threads, episode_cost)
        parts = iter([range(start, min(start + size, count)) for start in range(0, count, size)])
        helpers = [
            _pool(self._threads - 1).submit(self._drain, work, parts) for _ in range(threads - 1)
        ]
        try:
            self._drain(work, parts, threads / len(work.job.seeds))
            for helper in helpers:
                if not helper.cancel():
                    helper.result()
        except BaseException:
            work.is_given_up = True
            wait(helpers)
            raise
        if self._threads > 1 or self.program.lanes < LANES:
            self._typical_steps = max(1, int(work.records.steps.sum()) / count)

    def _part_size(self, job: Job, threads: int, episode_cost: float) -> int:
        """Small parts balance uneven episodes, but each ends with its lanes running empty."""
        count = len(job.span)
        if self.program.lanes < LANES:  # In a simulator an empty lane costs nothing.
            return math.ceil(min(_SIMULATOR_PART_SECONDS / episode_cost, count / threads))
        rounds = max(1, min(_PARTS_PER_THREAD, count // (threads * 8 * LANES)))
        size = math.ceil(count / (threads * rounds)) if threads > 1 else count
        size = min(size, len(job.seeds) * math.ceil(_MOST_WEIGHTS / len(self._actor.sources)))
        return size if size <= LANES else LANES * math.ceil(size / LANES)

    def _drain(self, work: Work, parts: Iterator[range], share: float = 0.0) -> None:
        try:
            memory = self._spare_memory.pop()
        except IndexError:
            memory = self._sizes.allocate(), self.program.workspace()
        for part in parts:
            if work.is_given_up:
                break
            self._play_part(work, part, memory)
            progress.advance(len(part) * share)
        self._spare_memory.append(memory)

    def _play_part(self, work: Work, part: range, memory: tuple[Buffers, Workspace]) -> None:
        job, records, (buffers, workspace) = work.job, work.records, memory
        if len(part) < len(job.span):
            job = job.part(part.start, part.stop)
            records = Records(*[array[part.start : part.stop] for array in records])
        episodes = Episodes(
            np.array(job.genomes, np.float32),
            work.starts,
            self.idle,
            job.span.start,
            self._no_scaling if job.scaling is None else np.array(job.scaling, np.float32),
            float(job.discount),
            work.max_steps,
        )
        packing = self._packing if job.scaling is None else self._scaled_packing
        code = Code(self._act, self.program.address, workspace.address)
        what = (code, packing, self._actor.encoding, episodes)
        is_new = True
        while not work.is_given_up:
            noise = work.noise.values if work.noise else _NO_NOISE
            budget, started = self._budget, time.perf_counter()
            reason = roll_out(*what, noise, buffers, records, work.stride, is_new, budget)
            if reason == FINISHED:
                return
            if work.noise and reason == OUT_OF_NOISE:
                work.noise.extend(noise)
            else:
                growth = min(4, _CALL_SECONDS / (time.perf_counter() - started))
                self._budget = math.ceil(budget * growth)
            is_new = False


@cache
def _pool(threads: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(threads, "deap_policy")
