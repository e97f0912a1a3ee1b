"""Compares a program with its environment, one step at a time.

An episode is first played in the real environment. The program then takes the same actions from
the same states, so that chaos can neither hide a difference nor make one up.
"""

import ctypes
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field

import numpy as np

from deap_policy.compiler.compiled import flattened
from deap_policy.compiler.program import (
    ENDED,
    LANES,
    LIVE,
    OBSERVATION,
    OUTCOME,
    REWARD,
    RUNNING,
    TRAPPED,
    Misfit,
    Program,
    Start,
)
from deap_policy.engines.compiled.lanes import RAISED
from deap_policy.environments.making import Env
from deap_policy.policies.spaces import Action, Observation
from deap_policy.support.errors import one_line

_TOLERANCE = 1e-5

# States are shaken by up to this much, to see what rounding can do to a step.
_SHAKE = 4e-7

_STEP = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_void_p, ctypes.c_void_p)
_OUTCOMES = {RUNNING: "goes on", ENDED: "ends the episode", RAISED: "raises"}

# Gives the action for an observation, or None to stop.
Chooser = Callable[[Observation], Action | None]


@dataclass
class Trace:
    """An episode in the real environment.

    Attributes:
        start: The lane that it starts from.
        columns: What a lane should hold after each step. NaN stands for what is unknown.
        observation: The last observation.
        info: The last `info`.
        is_truncated: Whether the last step truncated it.
        fault: What happened, if the last step raised or left the states that the program knows.
    """

    start: Start
    columns: list[np.ndarray] = field(default_factory=list)
    observation: Observation = None
    info: Mapping[str, object] = field(default_factory=dict)
    is_truncated: bool = False
    fault: str | None = None


def follow(
    program: Program,
    env: Env,
    observation: Observation,
    choose: Chooser,
    *,
    steps: float,
    limit: int,
    state_every: int,
) -> Trace:
    """Play an episode that has just started, or raise `Misfit`.

    Args:
        program: What says how a lane holds the state.
        env: The real environment.
        observation: What its reset gave.
        choose: What gives the actions.
        steps: How many to take at most.
        limit: From this step on a program may miss a truncation, as the engine stops there anyway.
        state_every: After how many steps to read the state. In between it is unknown.
    """
    trace, rows = Trace(program.capture(env, observation)), program.rows
    observations, actions = env.observation_space, env.action_space
    unknown = np.full(rows.total, np.nan)
    while len(trace.columns) < steps and (action := choose(observation)) is not None:
        taken = flattened(actions, action).copy()  # The step may change the action in place.
        try:
            observation, reward, terminated, truncated, trace.info = env.step(action)
            is_due = (len(trace.columns) + 1) % state_every == 0 or terminated or truncated
            column = program.state(env) if is_due else unknown.copy()
            column[OBSERVATION : rows.action] = flattened(observations, observation)
            column[REWARD : REWARD + 1] = reward
            column[OUTCOME] = ENDED if terminated or truncated else RUNNING
            trace.observation, trace.is_truncated = observation, truncated and not terminated
        except Exception as error:
            raised = f"the environment raises {type(error).__name__} ({one_line(error)})"
            trace.fault = str(error) if isinstance(error, Misfit) else raised
            column = unknown.copy()
        column[rows.action : rows.state] = taken
        trace.columns.append(column)
        if column[OUTCOME] != RUNNING or not abs(column[REWARD]) < np.inf:
            break
    if trace.is_truncated and len(trace.columns) >= limit:
        trace.columns[-1][OUTCOME] = np.nan
    return trace


def first_difference(
    program: Program, trace: Trace, compares_info: bool, allows_rounding: bool
) -> str | None:
    """Describe the first step of a trace that the program takes otherwise.

    With `allows_rounding`, which needs the state at every step, a difference does not count if
    rounding the step's inputs can cause it, as at a threshold.
    """
    if not trace.columns:
        return None
    real = np.array(trace.columns)
    ours = _replay(program, trace.start, real, shaken=False)[:, :, 0]
    if ours[-1, OUTCOME] == TRAPPED:  # From here on, the episode is Gymnasium's anyway.
        ours = ours[:-1]
    is_whole, real = len(ours) == len(real), real[: len(ours)]
    differs = _compared(program, real) & ~_are_close(ours, real, _allowed_error(real))
    if trace.fault and is_whole:
        differs[-1] = False
    found = _beyond_rounding(program, trace.start, ours, real, differs)
    for step, row in found if allows_rounding else np.argwhere(differs).tolist():
        return _describe(program, trace, step, row, ours[step])
    if trace.fault and is_whole:
        return f"at step {len(real)}, {trace.fault}"
    if compares_info and is_whole and not differs.any():
        return _info_difference(program.info(ours[-1]), trace.info)
    return None


def _beyond_rounding(
    program: Program, start: Start, ours: np.ndarray, real: np.ndarray, differs: np.ndarray
) -> Iterator[tuple[int, int]]:
    """Yield the steps and rows that differ by more than shaking the step's inputs can explain."""
    if not differs.any():
        return
    shaken, allowed = _replay(program, start, real, shaken=True), _allowed_error(real)
    for step in np.flatnonzero(differs.any(1)).tolist():
        low, high = shaken[step].min(1), shaken[step].max(1)
        with np.errstate(invalid="ignore"):
            margin = allowed[step] + (high - low)
            is_rounding = (low - margin <= real[step]) & (real[step] <= high + margin)
        if ours[step, OUTCOME] == RAISED:
            yield step, OUTCOME
        elif rows := np.flatnonzero(differs[step] & ~is_rounding).tolist():
            # The reward and the ending follow from the observation and the state.
            yield step, min(rows, key=lambda row: (row < OBSERVATION, row))
        # A step that fell on the other side of a threshold may have drawn other numbers.
        is_near = _are_close(ours[step], real[step], 100 * allowed[step])
        if program.draws and not is_near[differs[step]].all():
            return


def _replay(program: Program, start: Start, real: np.ndarray, shaken: bool) -> np.ndarray:
    """Return [step, row, lane] after each of the real steps, up to a trap in the first lane."""
    lanes, rows = program.lanes if shaken else 1, program.rows
    table = np.repeat(start.column[:, None], LANES, axis=1)
    table[LIVE, lanes:] = 0
    workspace, step_lanes, address = program.workspace(), _STEP(program.address), table.ctypes.data
    results, live = np.empty((len(real), rows.total, lanes)), table[:, :lanes]
    actions, real_actions = live[rows.action : rows.state], real[:, rows.action : rows.state, None]
    states, real_states = live[rows.state :], real[:, rows.state :, None]
    is_known = ~np.isnan(real_states)
    input_rows = rows.action + np.flatnonzero(~np.isnan(real[0, rows.action :]))
    generator = np.random.default_rng(0) if shaken else None
    for step in range(len(real)):
        actions[:] = real_actions[step]
        if generator:
            inputs = live[input_rows, 1:]
            shakes = generator.uniform(-_SHAKE, _SHAKE, inputs.shape) * (inputs != np.rint(inputs))
            live[input_rows, 1:] = inputs * (1 + shakes)
        step_lanes(address, workspace.address)
        results[step] = live
        if table[OUTCOME, 0] == TRAPPED:
            return results[: step + 1]
        np.copyto(states, real_states[step], where=is_known[step])
    return results


def _compared(program: Program, real: np.ndarray) -> np.ndarray:
    compared = ~np.isnan(real)
    compared[:, REWARD] = compared[:, OBSERVATION : program.rows.action] = True
    compared[:, LIVE] = compared[:, program.rows.action : program.rows.state] = False
    return compared


def _allowed_error(real: np.ndarray) -> np.ndarray:
    """Return a share of each number, and of its row's scale. Counters must be exact."""
    size = np.where(np.isfinite(real), abs(real), 0)
    scale = size.max(0, initial=0)
    allowed = _TOLERANCE * (size + np.where(scale > 0, np.minimum(scale, 1), 1e-3))
    is_counter = (size == np.rint(size)).all(0) & (scale < 2**23)
    return np.where(is_counter, np.minimum(allowed, 0.5), allowed)


def _are_close(ours: np.ndarray, real: np.ndarray, allowed: np.ndarray) -> np.ndarray:
    with np.errstate(invalid="ignore"):
        return (abs(ours - real) <= allowed) | (ours == real) | (np.isnan(ours) & np.isnan(real))


def _describe(program: Program, trace: Trace, step: int, row: int, ours: np.ndarray) -> str:
    rows, real = program.rows, trace.columns[step]
    before = (trace.columns[step - 1] if step else trace.start.column)[rows.state :]
    state = before[~np.isnan(real[rows.state :])]
    action = real[rows.action : rows.state]
    place = f"at step {step + 1}, from the state {_shown(state)} with the action {_shown(action)}"
    if row == OUTCOME:
        if trace.is_truncated and step + 1 == len(trace.columns):
            return f"the environment truncates itself, so it needs max_steps={step + 1}"
        found, expected = (_OUTCOMES.get(int(column[row]), "fails") for column in (ours, real))
        return f"{place}, the compiled step {found} where the environment {expected}"
    if row >= rows.state:
        name = program.names.get(row, f"state[{row - rows.state}]")
    else:
        name = "the reward" if row == REWARD else f"observation[{row - OBSERVATION}]"
    found, expected = f"{ours[row]:.9g}", f"{real[row]:.9g}"
    return f"{place}, the compiled step gives {found} for {name}, and the environment {expected}"


def _shown(numbers: np.ndarray) -> str:
    more = ["..."] if len(numbers) > 8 else []
    return f"[{', '.join([f'{number:.9g}' for number in numbers[:8]] + more)}]"


def _info_difference(ours: Mapping[str, object], real: Mapping[str, object]) -> str | None:
    for key in [*real, *ours]:
        if key not in ours or key not in real or not _is_alike(ours[key], real[key]):
            found, expected = (" ".join(repr(info.get(key)).split())[:60] for info in (ours, real))
            return f"info[{key!r}] is {found} in the compiled step, but really {expected}"
    return None


def _is_alike(ours: object, real: object) -> bool:
    if isinstance(ours, Mapping) and isinstance(real, Mapping):
        return _info_difference(ours, real) is None
    if isinstance(ours, list | tuple) and isinstance(real, list | tuple):
        return len(ours) == len(real) and all(map(_is_alike, ours, real))
    found, expected = np.asarray(ours), np.asarray(real)
    if found.shape == expected.shape and expected.dtype.kind == "f" and found.dtype.kind in "biuf":
        return np.allclose(found, expected, 100 * _TOLERANCE, 100 * _TOLERANCE, equal_nan=True)
    return np.array_equal(found, expected)
