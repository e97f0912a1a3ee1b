"""Compiles a user's `Dynamics` into a program, as the compiler does with an environment's step."""

import numpy as np
from gymnasium import spaces
from llvmlite import ir
from numba import types
from numba.core.base import BaseContext
from numba.core.errors import NumbaError
from numba.extending import intrinsic

from deap_policy.compiler import program
from deap_policy.compiler.program import (
    ENDED,
    LANES,
    LIVE,
    OBSERVATION,
    OUTCOME,
    REWARD,
    RUNNING,
    Misfit,
    Rows,
    Start,
    Workspace,
)
from deap_policy.engines.compiled.dynamics import Dynamics, Step
from deap_policy.engines.compiled.lanes import RAISED
from deap_policy.environments.making import Env
from deap_policy.policies.spaces import Observation
from deap_policy.support.errors import UsageError
from deap_policy.support.jit import CFunction, Lowering, fingerprint, inlined, source_of, specialise

_SIGNATURE = types.int64(types.CPointer(types.float64), types.int64)

# Bound by `compile_stepper`.
step: Step = tuple
ACTION = ACTIONS = STATE = STATES = INPUTS = 0
IS_DISCRETE = False

_compiled: dict[str, CFunction] = {}


class ManualProgram:
    """The `Program` of some dynamics, for an instance that has been reset."""

    lanes, cost, draws, draws_globally = LANES, 4e-9, False, False

    def __init__(self, dynamics: Dynamics, env: Env) -> None:
        is_discrete = isinstance(env.action_space, spaces.Discrete)
        action = OBSERVATION + spaces.flatdim(env.observation_space)
        state = action + (1 if is_discrete else spaces.flatdim(env.action_space))
        self.rows = Rows(action, state, state + len(dynamics.state(env.unwrapped)))
        self.address = compile_stepper(dynamics.step, self.rows, is_discrete).address
        self.names: dict[int, str] = {}
        self._dynamics, self._unknown = dynamics, np.full(self.rows.total, np.nan)

    def workspace(self) -> Workspace:
        """Return nothing: the table holds it all."""
        return Workspace(0)

    def capture(self, env: Env, observation: Observation) -> Start:
        """Return a lane that goes on as the instance would."""
        column = self.state(env)
        column[: self.rows.state] = 0
        column[LIVE], column[OBSERVATION : self.rows.action] = 1, observation
        return Start(column)

    def state(self, env: Env) -> np.ndarray:
        """Return a column that is NaN but for the instance's state."""
        column, state = self._unknown.copy(), self._dynamics.state(env.unwrapped)
        if len(state) != self.rows.total - self.rows.state:
            raise Misfit(f"the dynamics' state changes its length, to {len(state)}")
        column[self.rows.state :] = state
        return column

    def info(self, column: np.ndarray) -> dict[str, object]:
        """Return no info."""
        return {}

    def explain(self, column: np.ndarray) -> str:
        """Say why a lane is trapped, which dynamics never are by themselves."""
        return "the episode left the states of the dynamics"


def compile_stepper(function: Step, rows: Rows, is_discrete: bool) -> CFunction:
    """Return the C function that applies a step to every lane."""
    key = fingerprint((function, rows, is_discrete, RAISED, source_of(program)))
    if key not in _compiled:
        try:
            _compiled[key] = specialise(
                _step_lanes,
                _SIGNATURE,
                key,
                step=inlined(function),
                IS_DISCRETE=is_discrete,
                INPUTS=rows.action - OBSERVATION,
                ACTION=rows.action,
                ACTIONS=rows.state - rows.action,
                STATE=rows.state,
                STATES=rows.total - rows.state,
            )
        except NumbaError as error:
            raise UsageError(
                "Numba cannot compile the dynamics (its reason is chained to this error): step "
                f"must return (tuple of {rows.total - rows.state} numbers, tuple of "
                f"{rows.action - OBSERVATION} numbers, reward, terminated), and its helpers "
                "need @numba.njit."
            ) from error
    return _compiled[key]


def _step_lanes(table: np.ndarray, _: int) -> int:
    for lane in range(LANES):  # An exception leaves this behind: Numba cannot pass it on.
        table[OUTCOME * LANES + lane] = RAISED
    some_ended = 0
    for lane in range(LANES):
        before = _read(table, STATE * LANES + lane, STATES)
        if IS_DISCRETE:
            choice = np.int32(table[ACTION * LANES + lane])
            after, observation, reward, terminated = step(before, choice)
        else:
            action = _read(table, ACTION * LANES + lane, ACTIONS)
            after, observation, reward, terminated = step(before, action)
        # An idle lane keeps its state, so that `step` never sees one past an episode's end.
        is_live = table[LIVE * LANES + lane] != 0
        _write(table, STATE * LANES + lane, STATES, after, is_live)
        _write(table, OBSERVATION * LANES + lane, INPUTS, observation, is_live)
        has_ended = is_live & bool(terminated)
        table[REWARD * LANES + lane] = reward
        table[OUTCOME * LANES + lane] = float(ENDED) if has_ended else float(RUNNING)
        some_ended |= int(has_ended)
    return some_ended


def _cell(builder: ir.IRBuilder, table: ir.Value, first: ir.Value, row: int) -> ir.Value:
    return builder.gep(table, [builder.add(first, first.type(row * LANES))], inbounds=True)


@intrinsic(prefer_literal=True)
def _read(_: object, table: types.Type, first: types.Type, count: types.Type) -> Lowering:
    """Read `count` rows of one lane as a tuple."""
    result = types.UniTuple(types.float64, count.literal_value)

    def emit(
        context: BaseContext, builder: ir.IRBuilder, _: object, args: list[ir.Value]
    ) -> ir.Value:
        cells = [builder.load(_cell(builder, args[0], args[1], row)) for row in range(len(result))]
        return context.make_tuple(builder, result, cells)

    return result(table, first, count), emit


@intrinsic(prefer_literal=True)
def _write(
    _: object,
    table: types.Type,
    first: types.Type,
    count: types.Type,
    values: types.Type,
    wanted: types.Type,
) -> Lowering | None:
    """Write a tuple of `count` numbers of any types down one lane, if `wanted`."""
    if not isinstance(values, types.BaseTuple) or len(values) != getattr(
        count, "literal_value", None
    ):
        return None

    def emit(context: BaseContext, builder: ir.IRBuilder, _: object, args: list[ir.Value]) -> None:
        for row, kind in enumerate(values):
            cell = _cell(builder, args[0], args[1], row)
            value = context.cast(builder, builder.extract_value(args[3], row), kind, types.float64)
            builder.store(builder.select(args[4], value, builder.load(cell)), cell)

    return types.void(table, first, count, values, wanted), emit
