"""The one rollout kernel. It fills lanes with episodes, steps them, and records those that end.

The network and the step arrive as addresses of compiled functions. So this kernel is compiled
once, and each of those once, instead of once for every combination.
"""

from typing import NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.core.base import BaseContext
from numba.extending import intrinsic, register_jitable

from deap_policy.compiler.program import (
    LANES,
    LIVE,
    OBSERVATION,
    OUTCOME,
    REWARD,
    RUNNING,
    TRAPPED,
)
from deap_policy.engines.compiled.encoding import Encoding
from deap_policy.engines.compiled.lanes import (
    DISCOUNTED,
    FAILED,
    FAULT,
    FIRST_LANE,
    GROUP,
    GROUP_SIZE,
    GROUP_WEIGHTS,
    RETURN,
    REWARD_WEIGHT,
    STEPS,
    STOPPED,
    TABLE,
    Buffers,
)
from deap_policy.support.jit import Lowering, kernel

# Why the kernel returned.
FINISHED, OUT_OF_TIME, OUT_OF_NOISE = range(3)

# The places in `Buffers.cursor`, and what its slot is when the episode's genome has none.
_LIVE_LANES, _EPISODE, _SLOT = range(3)
_NOT_PACKED, _UNSOUND = -1, -2

# Reference counts on every array argument would cost as much as a small network does.
_helper = register_jitable(_nrt=False, forceinline=True)


class Code(NamedTuple):
    """The addresses of the compiled actor, the program's step, and that step's workspace."""

    act: int
    step: int
    workspace: int


class Packing(NamedTuple):
    """How a genome becomes a row of `Buffers.weights`.

    Attributes:
        sources: `CompiledActor.sources`.
        scaled_inputs: The one-hot inputs, if they are scaled. Their weights take the scaling in.
        first_row: The row of the first of them, in the first layer's matrix.
        width: The width of that matrix.
    """

    sources: np.ndarray
    scaled_inputs: np.ndarray
    first_row: int
    width: int


class Episodes(NamedTuple):
    """Consecutive episodes of genomes x seeds.

    Attributes:
        genomes: [individual, weight].
        starts: [seed, row]: a lane at the start of the episode. One that is not live is trapped.
        idle: A column for lanes that have nothing to play.
        first: The number of the first episode.
        scaling: [2, input]: the offsets and scales of observations.
        discount: The discount for each step.
        max_steps: The limit on an episode's length.
    """

    genomes: np.ndarray
    starts: np.ndarray
    idle: np.ndarray
    first: int
    scaling: np.ndarray
    discount: float
    max_steps: float


class Records(NamedTuple):
    """Arrays of `Rollout`, and each episode's last `OUTCOME` and as much of its last column."""

    returns: np.ndarray
    steps: np.ndarray
    discounted: np.ndarray
    last: np.ndarray
    moments: np.ndarray
    outcomes: np.ndarray
    columns: np.ndarray


@kernel(_nrt=False)
def roll_out(
    code: Code,
    packing: Packing,
    encoding: Encoding,
    episodes: Episodes,
    noise: np.ndarray,
    buffers: Buffers,
    records: Records,
    stride: int,
    is_new: bool,
    budget: int,
) -> int:
    """Play episodes and record them, and say why it stopped. A later call can go on.

    Args:
        code: What to call.
        packing: How to lay out weights.
        encoding: What the rows of an observation mean.
        episodes: What to play.
        noise: [seed, step, output]: what is added to the outputs. It may end before episodes do.
        buffers: The working memory, which also holds where a call left off.
        records: Where results go. Their length is the number of episodes.
        stride: The stride of `Rollout.last`.
        is_new: Whether this is the first call for these episodes.
        budget: How often to step the lanes at most.
    """
    sheet, cursor = buffers.sheet, buffers.cursor
    table = sheet[TABLE * LANES :]
    if is_new:
        cursor[_LIVE_LANES], cursor[_EPISODE], cursor[_SLOT] = 0, 0, _NOT_PACKED
        for lane in range(LANES):
            buffers.order[lane], buffers.slot_users[lane] = lane, 0
            _park(table, episodes.idle, lane)
    while True:
        live = _refill(packing, episodes, buffers, records)
        if live == 0:
            return FINISHED
        group_count = _group(buffers, live)
        arguments = (sheet, episodes.scaling, buffers.weights, buffers.groups, group_count)
        some_stopped = False
        while not some_stopped:
            if budget == 0:
                return OUT_OF_TIME
            budget -= 1
            if noise.shape[2] and not _take_noise(noise, buffers, live):
                return OUT_OF_NOISE
            if records.moments.shape[2]:
                _add_moments(encoding, buffers, records, live)
            _call(code.act, (*arguments, buffers.scratch, buffers.memory, buffers.noise))
            _call(code.step, (table, code.workspace))
            some_stopped = _count(sheet, episodes.discount, episodes.max_steps)
        _retire(encoding, episodes, buffers, records, stride)


@_helper
def _refill(packing: Packing, episodes: Episodes, buffers: Buffers, records: Records) -> int:
    """Start episodes in the free lanes, and return how many lanes are live."""
    cursor, seeds = buffers.cursor, len(episodes.starts)
    live, episode, slot = cursor[_LIVE_LANES], cursor[_EPISODE], cursor[_SLOT]
    individual, seed = divmod(episodes.first + episode, seeds)
    while live < len(buffers.weights) and episode < len(records.steps):
        if slot == _NOT_PACKED:
            slot = 0
            while buffers.slot_users[slot]:
                slot += 1
            genome = episodes.genomes[individual]
            if not _pack(packing, genome, episodes.scaling, buffers.weights[slot]):
                slot = _UNSOUND
        if slot == _UNSOUND or episodes.starts[seed, LIVE] == 0:
            records.outcomes[episode] = FAILED if slot == _UNSOUND else TRAPPED
        else:
            lane = buffers.order[live]
            _start(buffers, episodes.starts[seed], lane)
            buffers.episode_of[lane], buffers.seed_of[lane] = episode, seed
            buffers.slot_of[lane] = slot
            buffers.slot_users[slot] += 1
            live += 1
        episode, seed = episode + 1, seed + 1
        if seed == seeds:
            individual, seed, slot = individual + 1, 0, _NOT_PACKED
    cursor[_LIVE_LANES], cursor[_EPISODE], cursor[_SLOT] = live, episode, slot
    return live


@_helper
def _pack(packing: Packing, genome: np.ndarray, scaling: np.ndarray, packed: np.ndarray) -> bool:
    """Copy a genome into the network's order, and say whether all of it is finite."""
    sources = packing.sources
    for index in range(len(sources)):
        source = sources[index]
        packed[index] = genome[np.uint32(source)] if source >= 0 else np.float32(0)
    for row, scaled in enumerate(packing.scaled_inputs):
        weights = packed[(packing.first_row + row) * packing.width :]
        for unit in range(packing.width):
            weights[unit] *= scaling[1, scaled]
            packed[unit] -= weights[unit] * scaling[0, scaled]
    is_sound = True
    for index in range(len(genome)):
        is_sound &= abs(genome[index]) < np.inf
    return is_sound


@_helper
def _cell(row: int, lane: int) -> np.uint64:
    """Return a place in a flat table. Unsigned, it spares the test for a negative index."""
    return np.uint64(row * LANES + lane)


@_helper
def _start(buffers: Buffers, column: np.ndarray, lane: int) -> None:
    for row in range(TABLE):
        buffers.sheet[_cell(row, lane)] = row == REWARD_WEIGHT
    for row in range(len(column)):
        buffers.sheet[_cell(TABLE + row, lane)] = column[row]
    for index in range(buffers.memory.shape[1]):
        buffers.memory[lane, index] = 0


@_helper
def _park(table: np.ndarray, idle: np.ndarray, lane: int) -> None:
    for row in range(len(idle)):
        table[_cell(row, lane)] = idle[row]


@_helper
def _group(buffers: Buffers, live: int) -> int:
    groups, count, size, previous = buffers.groups, 0, GROUP, -1
    for place in range(live):
        lane = buffers.order[place]
        if size == GROUP or buffers.slot_of[lane] != previous:
            count, size, previous = count + 1, 0, buffers.slot_of[lane]
            groups[count - 1, GROUP_WEIGHTS] = previous * buffers.weights.shape[1]
        groups[count - 1, FIRST_LANE + size] = lane
        size += 1
        groups[count - 1, GROUP_SIZE] = size
    return count


@_helper
def _take_noise(noise: np.ndarray, buffers: Buffers, live: int) -> bool:
    """Give each live lane the noise of its seed and step, and say whether there was enough."""
    for lane in buffers.order[:live]:
        step = int(buffers.sheet[_cell(STEPS, lane)])
        if step >= noise.shape[1]:
            return False
        for output in range(noise.shape[2]):
            buffers.noise[output, lane] = noise[buffers.seed_of[lane], step, output]
    return True


@_helper
def _count(sheet: np.ndarray, discount: float, max_steps: float) -> bool:
    """Count the step that was just taken, and say whether any lane's episode has stopped."""
    some_stopped = 0
    for lane in range(LANES):
        reward, weight = sheet[_cell(TABLE + REWARD, lane)], sheet[_cell(REWARD_WEIGHT, lane)]
        total, steps = sheet[_cell(RETURN, lane)] + reward, sheet[_cell(STEPS, lane)] + 1
        sheet[_cell(RETURN, lane)], sheet[_cell(STEPS, lane)] = total, steps
        sheet[_cell(DISCOUNTED, lane)] += weight * reward
        weight *= discount
        sheet[_cell(REWARD_WEIGHT, lane)] = weight if weight > 1e-200 else 0.0  # Denormals: slow.
        is_running = sheet[_cell(TABLE + OUTCOME, lane)] + sheet[_cell(FAULT, lane)] == RUNNING
        goes_on = is_running & (steps < max_steps) & (abs(total) < np.inf)
        has_stopped = (sheet[_cell(TABLE + LIVE, lane)] != 0) & (not goes_on)
        sheet[_cell(STOPPED, lane)] = 1.0 if has_stopped else 0.0
        some_stopped |= int(has_stopped)
    return some_stopped != 0


@_helper
def _add_moments(encoding: Encoding, buffers: Buffers, records: Records, live: int) -> None:
    sheet, sums = buffers.sheet, buffers.sums
    for row in range(len(encoding.categories)):
        if encoding.categories[row]:
            for lane in buffers.order[:live]:
                hot = _hot_input(encoding, row, sheet[_cell(TABLE + OBSERVATION + row, lane)])
                records.moments[buffers.episode_of[lane], 0, hot] += 1
                records.moments[buffers.episode_of[lane], 1, hot] += 1
            continue
        for lane in range(LANES):
            value = np.float64(np.float32(sheet[_cell(TABLE + OBSERVATION + row, lane)]))
            has_begun = sheet[_cell(STEPS, lane)] > 0
            sums[0, row, lane] = value + (sums[0, row, lane] if has_begun else 0.0)
            sums[1, row, lane] = value * value + (sums[1, row, lane] if has_begun else 0.0)


@_helper
def _hot_input(encoding: Encoding, row: int, value: float) -> int:
    category = value - encoding.lowest[row]
    fits = 0 <= category < encoding.categories[row]
    return encoding.first_input[row] + (int(category) if fits else 0)


@_helper
def _retire(
    encoding: Encoding, episodes: Episodes, buffers: Buffers, records: Records, stride: int
) -> None:
    """Record the episodes that have stopped, and move their lanes behind the live ones."""
    order, kept, finished = buffers.order, 0, 0
    for place in range(buffers.cursor[_LIVE_LANES]):
        lane = order[place]
        order[kept] = buffers.stopped[finished] = lane
        has_stopped = buffers.sheet[_cell(STOPPED, lane)] != 0
        kept, finished = kept + (not has_stopped), finished + has_stopped
    for place in range(finished):
        lane = order[kept + place] = buffers.stopped[place]
        _record(encoding, buffers, lane, records, stride)
        buffers.slot_users[buffers.slot_of[lane]] -= 1
        _park(buffers.sheet[TABLE * LANES :], episodes.idle, lane)
    buffers.cursor[_LIVE_LANES] = kept


@_helper
def _record(encoding: Encoding, buffers: Buffers, lane: int, records: Records, stride: int) -> None:
    sheet, episode = buffers.sheet, buffers.episode_of[lane]
    fault, total = sheet[_cell(FAULT, lane)], sheet[_cell(RETURN, lane)]
    records.outcomes[episode] = fault if fault else sheet[_cell(TABLE + OUTCOME, lane)]
    records.steps[episode] = sheet[_cell(STEPS, lane)] - (fault != 0)
    if fault:
        return
    if abs(total) < np.inf:
        records.returns[episode] = total
        records.discounted[episode] = sheet[_cell(DISCOUNTED, lane)]
    for row in range(records.columns.shape[1]):
        records.columns[episode, row] = sheet[_cell(TABLE + row, lane)]
    for row in range(len(encoding.categories)):
        place, value = encoding.first_input[row], sheet[_cell(TABLE + OBSERVATION + row, lane)]
        if encoding.categories[row]:
            place, value = _hot_input(encoding, row, value), 1.0
        elif records.moments.shape[2]:
            records.moments[episode, 0, place] = buffers.sums[0, row, lane]
            records.moments[episode, 1, place] = buffers.sums[1, row, lane]
        if stride == 1:
            records.last[episode, place] = value
        elif place % stride == 0:
            records.last[episode, place // stride] = value


@intrinsic
def _call(_: object, address: types.Type, arguments: types.BaseTuple) -> Lowering:
    """Call the C function at an address, passing arrays as pointers."""

    def emit(
        context: BaseContext, builder: ir.IRBuilder, _: object, args: list[ir.Value]
    ) -> ir.Value:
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
