"""The one rollout kernel. It fills lanes with episodes, steps them, and records those that end.

The network and the dynamics arrive as addresses of compiled functions. So this kernel is compiled
once, and each of those once, instead of once for every combination.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic, register_jitable

from deap_policy.engines.compiled.lanes import (
    DISCOUNTED,
    ENDED,
    FIRST_LANE,
    GROUP,
    GROUP_COLUMNS,
    GROUP_SIZE,
    GROUP_WEIGHTS,
    LANES,
    LIVE,
    OBSERVATION,
    RETURN,
    STEPS,
)
from deap_policy.engines.compiled.stepping import RAISED, RUNNING
from deap_policy.support.jit import kernel

# Reference counts on every array argument would cost as much as a small network does.
_helper = register_jitable(_nrt=False, forceinline=True)


def make_workspace(rows: int, inputs: int, packed: int, scratch: int) -> tuple[np.ndarray, ...]:
    """Return the working memory of one thread. No vector in it straddles two cache lines."""
    return (
        _aligned((rows, LANES), np.float64),
        _aligned((2, inputs, LANES), np.float64),
        _aligned((LANES, packed), np.float32),
        _aligned((scratch,), np.float32),
        np.zeros((LANES, GROUP_COLUMNS), np.int64),
        np.zeros((5, LANES), np.int64),
    )


@kernel(_nrt=False)
def roll_out(
    act: int,
    step: int,
    sources: Any,
    genomes: Any,
    scaling: Any,
    starts: Any,
    first: int,
    discount: float,
    max_steps: float,
    workspace: Any,
    records: Any,
) -> bool:
    """Play consecutive episodes of genomes x seeds, and say whether the dynamics never raised.

    Args:
        act: The address of the function from `compile_actor`.
        step: The address of the function from `compile_stepper`.
        sources: `Packing.sources`.
        genomes: Weights, one row per individual.
        scaling: The offsets and scales of observations, as two rows.
        starts: For each seed, a lane's column at the start of its episode.
        first: The number of the first episode.
        discount: The discount per step.
        max_steps: The limit on an episode's length.
        workspace: From `make_workspace`.
        records: The `Rollout` arrays to fill; their length is the number of episodes.
    """
    table, sums, packed, scratch, groups, books = workspace
    # `order` lists the live lanes by episode, so neighbours share weights, then the idle ones.
    order, episode_of, slot_of, slot_users, ended = books[0], books[1], books[2], books[3], books[4]
    for lane in range(LANES):
        order[lane], slot_users[lane] = lane, 0
        _park(table, starts, lane)
    live = episode = slot = 0
    individual, seed = divmod(first, len(starts))
    is_packed = is_sound = False
    count, wants_moments = len(records[0]), records[4].shape[2] > 0
    while True:
        while live < LANES and episode < count:
            if not is_packed:
                slot = 0
                while slot_users[slot]:
                    slot += 1
                is_packed, is_sound = True, _pack(genomes[individual], sources, packed[slot])
            if is_sound:
                lane = order[live]
                _start(table, starts[seed], lane)
                episode_of[lane], slot_of[lane] = episode, slot
                slot_users[slot] += 1
                live += 1
            episode, seed = episode + 1, seed + 1
            if seed == len(starts):
                individual, seed, is_packed = individual + 1, 0, False
        if live == 0:
            return True

        group_count = _group(order, live, slot_of, packed.shape[1], groups)
        outcome = RUNNING
        while outcome == RUNNING:
            if wants_moments:
                _add_moments(table, sums)
            _call(act, (table, scaling, packed, groups, group_count, scratch))
            outcome = _call(step, (table, discount, max_steps))
        if outcome == RAISED:
            return False

        kept = finished = 0
        for place in range(live):
            lane = order[place]
            order[kept] = ended[finished] = lane
            has_ended = table[ENDED, lane] != 0
            kept, finished = kept + (not has_ended), finished + has_ended
        for place in range(finished):
            lane = order[kept + place] = ended[place]
            _record(table, sums, lane, episode_of[lane], records)
            slot_users[slot_of[lane]] -= 1
            _park(table, starts, lane)
        live = kept


@_helper
def _pack(genome: Any, sources: Any, packed: Any) -> bool:
    """Copy a genome into the network's order, and say whether all of it is finite."""
    for index in range(len(sources)):
        source = sources[index]
        packed[index] = genome[np.uint32(source)] if source >= 0 else np.float32(0)
    is_sound = True
    for index in range(len(genome)):
        is_sound &= abs(genome[index]) < np.inf
    return is_sound


@_helper
def _start(table: Any, column: Any, lane: int) -> None:
    for row in range(len(column)):
        table[row, np.uint64(lane)] = column[row]


@_helper
def _park(table: Any, starts: Any, lane: int) -> None:
    _start(table, starts[0], lane)
    table[LIVE, lane] = 0


@_helper
def _group(order: Any, live: int, slot_of: Any, packed_size: int, groups: Any) -> int:
    count, size, previous = 0, GROUP, -1
    for place in range(live):
        lane = order[place]
        if size == GROUP or slot_of[lane] != previous:
            count, size, previous = count + 1, 0, slot_of[lane]
            groups[count - 1, GROUP_WEIGHTS] = previous * packed_size
        groups[count - 1, FIRST_LANE + size] = lane
        size += 1
        groups[count - 1, GROUP_SIZE] = size
    return count


@_helper
def _add_moments(table: Any, sums: Any) -> None:
    for row in range(sums.shape[1]):
        for lane in range(LANES):
            value = np.float64(np.float32(table[OBSERVATION + row, lane]))
            has_begun = table[STEPS, lane] > 0
            sums[0, row, lane] = value + (sums[0, row, lane] if has_begun else 0.0)
            sums[1, row, lane] = value * value + (sums[1, row, lane] if has_begun else 0.0)


@_helper
def _record(table: Any, sums: Any, lane: int, episode: int, records: Any) -> None:
    returns, steps, discounted, last, moments = records
    steps[episode] = table[STEPS, lane]
    if abs(table[RETURN, lane]) < np.inf:
        returns[episode], discounted[episode] = table[RETURN, lane], table[DISCOUNTED, lane]
    for row in range(last.shape[1]):
        last[episode, row] = table[OBSERVATION + row, lane]
    for row in range(moments.shape[2]):
        moments[episode, 0, row], moments[episode, 1, row] = sums[0, row, lane], sums[1, row, lane]


@intrinsic
def _call(_: Any, address: Any, arguments: Any) -> Any:
    """Call the C function at an address, passing arrays as pointers."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        values = []
        for index, kind in enumerate(arguments):
            value = builder.extract_value(args[1], index)
            is_array = isinstance(kind, types.Array)
            values.append(
                context.make_array(kind)(context, builder, value).data if is_array else value
            )
        function = ir.FunctionType(ir.IntType(64), [value.type for value in values])
        return builder.call(builder.inttoptr(args[0], function.as_pointer()), values)

    return types.int64(address, arguments), emit


def _aligned(shape: tuple[int, ...], dtype: Any) -> np.ndarray:
    size = np.prod(shape) * np.dtype(dtype).itemsize
    memory = np.zeros(size + 64, np.uint8)
    return memory[-memory.ctypes.data % 64 :][:size].view(dtype).reshape(shape)
