"""The compiled engine: an environment's step and the policy, both as machine code."""

import math
import threading
from collections.abc import Callable
from contextlib import closing
from dataclasses import fields, replace
from typing import NamedTuple

import numpy as np
from cachetools import LRUCache

from deap_policy.compiler.deriving import derive
from deap_policy.compiler.program import (
    OBSERVATION,
    OUTCOME,
    RUNNING,
    TRAPPED,
    Program,
    Unsupported,
)
from deap_policy.compiler.walk.source import users_sources
from deap_policy.engines.compiled.acting import CompiledActor
from deap_policy.engines.compiled.auditing import Auditor
from deap_policy.engines.compiled.encoding import values_in
from deap_policy.engines.compiled.lanes import RAISED
from deap_policy.engines.compiled.matching import mismatch
from deap_policy.engines.compiled.playing import WEIGHT_COST, Player, Work
from deap_policy.engines.compiled.rollout import Records
from deap_policy.engines.compiled.sampling import NoiseTape
from deap_policy.engines.compiled.starts import Options, Starter, Starts, key_of
from deap_policy.engines.compiled.stepping import ManualProgram
from deap_policy.engines.gymnasium_engine import GymnasiumEngine, last_stride
from deap_policy.engines.interface import Job, Rollout, Task, Unsuitable
from deap_policy.environments.making import without_checks
from deap_policy.support.errors import UsageError
from deap_policy.support.seeding import globals_kept

# The steps with random actions that a program must pass. A slip is likelier in written dynamics.
_TRIAL_STEPS, _MANUAL_TRIAL_STEPS = 300, 2000

# Where traps fire in most of so many episodes, the Gymnasium engine and its workers are quicker.
_TRAP_TRIALS, _MOST_TRAPPED = 8, 0.75
_TRAP_TRIAL_SECONDS = 0.1

# The starts of a few sets of seeds are kept, as training seeds alternate with validation seeds.
_KEPT_STARTS = 3


class Traps(NamedTuple):
    """The share of some episodes that are trapped, and why the first of them is."""

    share: float
    reason: str


class CompiledEngine:
    """Plays episodes in compiled code, from the states that the real `reset` gives."""

    name = "compiled"
    uses_threads = True

    def __init__(self, task: Task, auditor: Auditor | None = None) -> None:
        self._task, self._environment = task, task.environment
        if task.habits.exclusive:
            raise Unsuitable("only one instance of the environment can be open at a time")
        if task.has_timeout and not (task.habits.is_stock or task.dynamics):
            raise Unsuitable("only a worker process can stop an episode that outlasts timeout=")
        self._actor = CompiledActor(task.blueprint)
        self._real = GymnasiumEngine(task)
        self._starter, self._auditor = Starter(task), auditor or Auditor(task)
        self._lock = threading.RLock()
        self._known_starts: dict[tuple[bytes, tuple[int, ...]], Starts] = {}
        self._players: LRUCache[bytes, Player | None] = LRUCache(4)

        try:
            self._player = self._make_player(None)
            self.program = self._player.program
            self.step_cost = self.program.cost + WEIGHT_COST * task.blueprint.network.layout.size
            self._refuse_frequent_traps()
        except Unsuitable:
            self.close()
            raise
        self.description = "your own dynamics" if task.dynamics else "the environment's own step"
        self._sources = dict(users_sources)

    def __reduce__(self) -> tuple[Callable[..., "CompiledEngine"], tuple[Task, dict[object, str]]]:
        return _unpickle, (replace(self._task, threads=1), self._sources)

    def play(self, job: Job) -> Rollout:
        """Return one record for each episode in the job's span."""
        if (player := self._player_for(job.options)) is None:
            return self._real.play(job)
        rows = player.program.rows
        kept_rows = (rows.total if self._task.needs_info else rows.action) if job.details else 0
        rollout, records = self._play_compiled(player, job, kept_rows)
        habits, noise = self._task.habits, self._task.blueprint.action_noise
        # Gymnasium's own grid worlds draw from a table even where it has one outcome.
        may_draw = player.program.draws and not habits.is_stock
        rollout.seeded[:] = habits.uses_seed or may_draw or bool(noise or job.options)
        if job.details:
            self._fill_details(player.program, rollout, records)
        if TRAPPED in records.outcomes.tobytes():
            self._replay(job, np.flatnonzero(records.outcomes == TRAPPED), rollout)
        return rollout

    def audit(self, job: Job) -> str | None:
        """Say why the job's episodes belong in Gymnasium: for a difference, or for their traps."""
        if difference := self.first_difference(job):
            return difference
        with self._lock:
            self._real.watch(job)
        if self._player_for(job.options) is None or self.traps(job).share < 1:
            return None
        seeds = tuple(range(job.seeds[0], job.seeds[0] + _TRAP_TRIALS))
        more = replace(job, seeds=seeds, span=range(len(job.genomes) * _TRAP_TRIALS))
        traps = self.traps(more)
        return f"all episodes meet a trap, as {traps.reason}" if traps.share == 1 else None

    def first_difference(self, job: Job) -> str | None:
        """Follow the job's episodes in the real environment, and describe the first difference."""
        player = self._player_for(job.options)
        return self._auditor.along(player.program, job) if player else None

    def traps(self, job: Job) -> Traps:
        """Return how many of the job's episodes have to be played in Gymnasium, and why."""
        if (player := self._player_for(job.options)) is None:
            return Traps(1, "the step does not compile with these options")
        _, records = self._play_compiled(player, job, player.program.rows.total)
        is_trapped = records.outcomes == TRAPPED
        column = records.columns[is_trapped.argmax()]
        if column[OUTCOME] == TRAPPED:
            return Traps(is_trapped.mean(), player.program.explain(column))
        reasons = [*self._starts(player, job).misfits, "an observation is outside its space"]
        return Traps(is_trapped.mean(), reasons[0])

    def close(self) -> None:
        """Release the environments, and what was kept of them."""
        for part in (self._real, self._starter, self._auditor):
            part.close()
        self._players.clear()
        self._known_starts.clear()

    def _refuse_frequent_traps(self) -> None:
        network = self._task.blueprint.network
        genomes = [network.draw(0.1, seed) for seed in range(_TRAP_TRIALS // 2)]
        longest = math.ceil(_TRAP_TRIAL_SECONDS / _TRAP_TRIALS / self.step_cost)
        traps = self.traps(Job(genomes, (0, 1), range(_TRAP_TRIALS), max_steps=longest))
        if traps.share >= _MOST_TRAPPED:
            raise Unsuitable(traps.reason)

    def _make_player(self, options: Options) -> Player:
        program = _program_for(self._task, options)
        steps = _MANUAL_TRIAL_STEPS if self._task.dynamics else _TRIAL_STEPS
        if difference := self._auditor.randomly(program, steps, 0, options):
            raise Unsuitable(difference)
        starts = self._starter.capture(program, (0,), options)
        if not starts.memory:
            raise Unsuitable(starts.misfits[0])
        return Player(program, starts.memory[0], self._actor, self._task.threads)

    def _player_for(self, options: Options) -> Player | None:
        """Return the player of episodes with these options, or None if they do not compile."""
        if not options or self._task.dynamics:
            return self._player
        with self._lock:
            if (key := key_of(options)) not in self._players:
                try:
                    self._players[key] = self._make_player(options)
                except Unsuitable:
                    self._players[key] = None
            return self._players[key]

    def _starts(self, player: Player, job: Job) -> Starts:
        with self._lock:
            key = (key_of(job.options), job.seeds)
            starts = self._known_starts.pop(key, None)
            starts = starts or self._starter.capture(player.program, job.seeds, job.options)
            self._known_starts = dict([*self._known_starts.items(), (key, starts)][-_KEPT_STARTS:])
            return starts

    def _play_compiled(self, player: Player, job: Job, kept_rows: int) -> tuple[Rollout, Records]:
        """Play a job but for its trapped episodes, and keep the first rows of each last column."""
        actor, count, starts = self._actor, len(job.span), self._starts(player, job)
        stride = last_stride(actor.inputs)
        rollout = Rollout.blank(job, actor.inputs, stride)
        records = Records(
            *(rollout.returns, rollout.steps, rollout.discounted, rollout.last, rollout.moments),
            outcomes=np.zeros(count, np.uint8),
            columns=np.zeros((count, kept_rows)),
        )
        limit = wanted = min(self._environment.max_steps, job.max_steps)
        noise = None
        if strength := self._task.blueprint.action_noise:
            noise = NoiseTape(actor.decoder, strength, job.seeds)
            limit = min(limit, noise.most_steps)
        player.play(Work(job, starts.columns, noise, float(limit), records, stride))

        if RAISED in records.outcomes.tobytes():  # The quickest search of a short array.
            raise UsageError("The compiled dynamics raised: run check_dynamics to find where.")
        if limit < wanted or self._environment.has_default_limit:
            is_unfinished = (records.outcomes == RUNNING) & np.isfinite(rollout.returns)
            if limit < wanted:
                records.outcomes[is_unfinished] = TRAPPED
            elif limit == self._environment.max_steps:
                rollout.cut = is_unfinished
        return rollout, records

    def _fill_details(self, program: Program, rollout: Rollout, records: Records) -> None:
        played = np.flatnonzero(records.outcomes < TRAPPED)
        columns, space = records.columns[played], self._task.blueprint.observation_space
        observations = values_in(space, self._auditor.observation, iter(columns.T[OBSERVATION:]))
        for index, observation, column in zip(played.tolist(), observations, columns, strict=True):
            rollout.details[index, 0] = observation
            rollout.details[index, 1] = program.info(column) if self._task.needs_info else {}

    def _replay(self, job: Job, trapped: np.ndarray, rollout: Rollout) -> None:
        """Play trapped episodes again from their start, in the real environment."""
        for run in np.split(trapped, np.flatnonzero(np.diff(trapped) > 1) + 1):
            with self._lock:
                real = self._real.play(job.part(run[0], run[-1] + 1))
            for field in fields(Rollout):
                getattr(rollout, field.name)[run] = getattr(real, field.name)


def _program_for(task: Task, options: Options) -> Program:
    environment = task.environment
    if task.dynamics is None:
        try:
            return derive(lambda: without_checks(environment.make()), task.needs_info, options)
        except Unsupported as reason:
            raise Unsuitable(str(reason)) from reason
    with globals_kept(), closing(environment.make()) as env:
        if fault := mismatch(env, task.dynamics, environment.max_steps, task.needs_info):
            raise Unsuitable(fault)
        return ManualProgram(task.dynamics, env)


def _unpickle(task: Task, sources: dict[object, str]) -> CompiledEngine:
    users_sources.update(sources)
    return CompiledEngine(task)
