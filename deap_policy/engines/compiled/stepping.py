"""Compiles dynamics into a function that steps every lane once."""

from collections.abc import Callable
from typing import Any

import numpy as np
from gymnasium import spaces
from numba import types
from numba.core.errors import NumbaError
from numba.extending import intrinsic

from deap_policy.engines.compiled import lanes
from deap_policy.engines.compiled.dynamics import Dynamics
from deap_policy.engines.compiled.lanes import (
    DISCOUNTED,
    ENDED,
    LANES,
    LIVE,
    OBSERVATION,
    RETURN,
    REWARD_WEIGHT,
    STEPS,
    Rows,
)
from deap_policy.environments.making import Env
from deap_policy.support.errors import UsageError
from deap_policy.support.jit import fingerprint, inlined, source_of, specialise

# Numba turns an exception inside a C function into a return value of 0.
RAISED, RUNNING, SOME_ENDED = range(3)

SIGNATURE = types.int64(types.CPointer(types.float64), types.float64, types.float64)

# Bound by `compile_stepper`.
step: Any = None
ACTION = ACTIONS = STATE = STATES = INPUTS = 0
IS_DISCRETE = False

_compiled: dict[str, Any] = {}


def rows_for(dynamics: Dynamics, env: Env) -> Rows:
    """Return the rows of the lane table for an environment that has been reset."""
    actions = (
        1 if isinstance(env.action_space, spaces.Discrete) else spaces.flatdim(env.action_space)
    )
    states = len(dynamics.state(env.unwrapped))
    return Rows.of(spaces.flatdim(env.observation_space), actions, states)


def compile_stepper(dynamics: Dynamics, rows: Rows, is_discrete: bool) -> Any:
    """Return the C function `(table, discount, max_steps) -> RUNNING or SOME_ENDED`."""
    key = fingerprint((dynamics.step, rows, is_discrete, source_of(lanes)))
    if key not in _compiled:
        try:
            _compiled[key] = specialise(
                _step_lanes,
                SIGNATURE,
                key,
                step=inlined(dynamics.step),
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


def _step_lanes(table: Any, discount: float, max_steps: float) -> int:
    some_ended = 0
    for lane in range(LANES):
        before = _read(table, STATE * LANES + lane, STATES)
        # The network marks outputs that are not finite with a NaN action.
        first = table[ACTION * LANES + lane]
        failed = np.isnan(first)
        if IS_DISCRETE:
            after, observation, reward, terminated = step(before, np.int32(0 if failed else first))
        else:
            action = _read(table, ACTION * LANES + lane, ACTIONS)
            after, observation, reward, terminated = step(before, action)
        # An idle lane keeps its state, so that `step` never sees one past an episode's end.
        is_live = table[LIVE * LANES + lane] != 0
        _write(table, STATE * LANES + lane, STATES, after, is_live)
        _write(table, OBSERVATION * LANES + lane, INPUTS, observation, is_live)

        total = np.nan if failed else table[RETURN * LANES + lane] + reward
        steps = table[STEPS * LANES + lane] + (0.0 if failed else 1.0)
        table[RETURN * LANES + lane], table[STEPS * LANES + lane] = total, steps
        table[DISCOUNTED * LANES + lane] += table[REWARD_WEIGHT * LANES + lane] * reward
        weight = table[REWARD_WEIGHT * LANES + lane] * discount
        table[REWARD_WEIGHT * LANES + lane] = (
            weight if weight > 1e-200 else 0.0
        )  # Denormals are slow.
        ended = is_live & (bool(terminated) | (steps >= max_steps) | (not abs(total) < np.inf))
        table[ENDED * LANES + lane] = 1.0 if ended else 0.0
        some_ended |= int(ended)
    return RUNNING + some_ended


def _cell(builder: Any, table: Any, first: Any, row: int) -> Any:
    return builder.gep(table, [builder.add(first, first.type(row * LANES))], inbounds=True)


@intrinsic(prefer_literal=True)
def _read(_: Any, table: Any, first: Any, count: Any) -> tuple[Any, Callable[..., Any]]:
    """Read `count` rows of one lane as a tuple."""
    result = types.UniTuple(types.float64, count.literal_value)

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        cells = [builder.load(_cell(builder, args[0], args[1], row)) for row in range(len(result))]
        return context.make_tuple(builder, result, cells)

    return result(table, first, count), emit


@intrinsic(prefer_literal=True)
def _write(_: Any, table: Any, first: Any, count: Any, values: Any, wanted: Any) -> Any:
    """Write a tuple of `count` numbers of any types down one lane, if `wanted`."""
    if not isinstance(values, types.BaseTuple) or len(values) != getattr(
        count, "literal_value", None
    ):
        return None

    def emit(context: Any, builder: Any, _: Any, args: Any) -> None:
        for row, kind in enumerate(values):
            cell = _cell(builder, args[0], args[1], row)
            value = context.cast(builder, builder.extract_value(args[3], row), kind, types.float64)
            builder.store(builder.select(args[4], value, builder.load(cell)), cell)

    return types.void(table, first, count, values, wanted), emit
