"""Lays a walk out in a table and compiles it: the `Program` of a derived step."""

import ctypes
from collections.abc import Mapping

import numpy as np
from gymnasium import spaces

from deap_policy.compiler import optimise
from deap_policy.compiler.emit import emit
from deap_policy.compiler.graph import Variable, as_number
from deap_policy.compiler.program import (
    LANES,
    LIVE,
    OBSERVATION,
    REWARD,
    Rows,
    Start,
    Workspace,
)
from deap_policy.compiler.walk.state import State, Visit, shown
from deap_policy.compiler.walk.step import ACTION, Walk
from deap_policy.compiler.walk.values import Value
from deap_policy.compiler.walk.world import Trap
from deap_policy.environments.making import Env
from deap_policy.support.machine_code import WIDTH, load_module

_STEP = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_void_p, ctypes.c_void_p)

# Where a step costs this many seconds, more lanes only crowd each other out of the caches.
_SLOW_STEP, _SLOW_LANES = 4e-6, 4

# LLVM's own optimiser takes too long on more nodes than this, where one that reads a different
# address in each lane counts as several.
_MOST_OPTIMISED, _GATHER_SIZE = 8000, 12


class Derived:
    """See `Program`."""

    def __init__(self, walk: Walk, state: State, observations: spaces.Space[Value]) -> None:
        step = walk.step
        in_info = list(dict.fromkeys(step.outputs[2 + walk.observations :]))
        outputs = [*step.outputs[: 2 + walk.observations], *map(as_number, in_info)]
        self.nodes = nodes = optimise.schedule(step._replace(outputs=outputs))
        variables = sorted(n.detail for n in nodes if n.op == "input" and n.detail[0] != ACTION)
        first_action = OBSERVATION + walk.observations
        first_state = first_action + walk.actions
        first_info = first_state + len(variables)
        self.rows = Rows(first_action, first_state, first_info + len(in_info))
        row_of = {variable: row for row, variable in enumerate(variables, first_state)}
        stores = dict(enumerate(outputs[: 2 + walk.observations], REWARD))
        stores |= enumerate(outputs[2 + walk.observations :], first_info)
        stores |= {
            row: step.updates[variable]
            for variable, row in row_of.items()
            if variable in step.updates and step.updates[variable].detail != variable
        }
        self.cost = optimise.cost(nodes)
        self.lanes = LANES if self.cost < _SLOW_STEP else _SLOW_LANES
        streams = [path for path, _ in row_of if path.endswith(".bits@")]
        self.draws = bool(streams)
        self.draws_globally = any(not path.startswith("self") for path in streams)
        self.names = _names(row_of)
        actions = {(ACTION, index): first_action + index for index in range(walk.actions)}
        # Several registers at once hide the wait for each result, until they no longer fit.
        size = len(nodes) + _GATHER_SIZE * sum(node.op in ("load", "pick") for node in nodes)
        width = min(WIDTH * 2 if size < 300 else WIDTH if size < 2000 else WIDTH // 2, self.lanes)
        usual = {
            row: stores[row].detail
            for (path, _), row in row_of.items()
            if size < 2000
            and path.endswith((":form", ":class"))
            and row in stores
            and stores[row].is_constant
        }
        text = emit(nodes, row_of | actions, stores, self.lanes, width, usual)
        self._library = load_module(lambda: text, text, optimise=size < _MOST_OPTIMISED)
        self.address = self._library.address("step")
        self._state, self._observations, self._info = state, observations, walk.info
        self._info_rows = {node: row for row, node in enumerate(in_info, first_info)}
        self._layout = _layout(row_of)

    def workspace(self) -> Workspace:
        """See `Program.workspace`."""
        resources = [node.detail for node in self.nodes if node.op == "slot"]
        addresses = np.zeros((len(resources) + 1, LANES))
        kept: list[dict[object, Value]] = [{} for _ in range(self.lanes)]
        for row, resource in enumerate(resources):
            addresses[row, : self.lanes] = [resource(lane) for lane in kept]
        return Workspace(addresses.ctypes.data, (addresses, kept, self))

    def step(self, table: np.ndarray, workspace: Workspace) -> bool:
        """Step a table from Python, and say whether any lane has ended or is trapped."""
        return bool(_STEP(self.address)(table.ctypes.data, workspace.address))

    def capture(self, env: Env, observation: object) -> Start:
        """See `Program.capture`."""
        visit, column = Visit(is_real=True, is_strict=True), np.zeros(self.rows.total)
        self._read(env, visit, column)
        column[LIVE] = 1
        column[OBSERVATION : self.rows.action] = flattened(self._observations, observation)
        return Start(column, tuple(visit.memory))

    def state(self, env: Env) -> np.ndarray:
        """See `Program.state`."""
        column = np.full(self.rows.total, np.nan)
        self._read(env, Visit(is_real=True, is_strict=True, is_quick=True), column)
        return column

    def info(self, column: np.ndarray) -> dict[str, object]:
        """See `Program.info`."""
        return self._info(lambda node: column[self._info_rows[node]])

    def explain(self, column: np.ndarray) -> str:
        """See `Program.explain`."""
        return self.trap(column).reason

    def trap(self, column: np.ndarray) -> Trap:
        """Return the trap that a lane has met."""
        node = self.nodes[int(column[REWARD]) - 1]
        return node.detail or Trap("a loop goes on for too long")

    def has_remedies(self) -> bool:
        """Say whether some trap could be avoided."""
        return any(isinstance(node.detail, Trap) and node.detail.remedy for node in self.nodes)

    def _read(self, env: Env, visit: Visit, column: np.ndarray) -> None:
        self._state.take_real(env, visit)
        for path, value in visit.numbers.items():
            if path in self._layout and not (visit.is_quick and "{" in path):
                rows, indices = self._layout[path]
                is_array = isinstance(value, np.ndarray)
                column[rows if is_array else rows[0]] = (
                    value.ravel()[indices] if is_array else value
                )


def flattened(space: spaces.Space[Value], value: Value) -> np.ndarray:
    """Return a real observation or action as the rows of a lane hold it."""
    if isinstance(space, spaces.Tuple | spaces.Dict):
        parts = enumerate(space.spaces) if isinstance(space, spaces.Tuple) else space.spaces.items()
        return np.concatenate([flattened(part, value[key]) for key, part in parts])
    return np.asarray(value, float).ravel()


def _layout(row_of: Mapping[Variable, int]) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    pairs: dict[str, list[tuple[int, int]]] = {}
    for (path, index), row in row_of.items():
        pairs.setdefault(path, []).append((row, index))
    return {path: tuple(np.array(each).T) for path, each in pairs.items()}


def _names(row_of: Mapping[Variable, int]) -> dict[int, str]:
    arrays = {path for path, index in row_of if index}
    return {row: shown(path) + f"[{i}]" * (path in arrays) for (path, i), row in row_of.items()}
