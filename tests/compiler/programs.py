"""Writes random environments, and compares their compiled steps with Python's.

For a long run: python -m tests.compiler.programs FIRST_SEED COUNT
"""

import collections
import linecache
import random
import sys
import warnings

import numpy as np

from deap_policy.compiler.compiled import flattened
from deap_policy.compiler.deriving import derive
from deap_policy.compiler.program import LANES, OUTCOME, TRAPPED, Unsupported
from deap_policy.support.seeding import globals_kept
from tests.compiler.following import assert_same

TEMPLATE = """
import math, random
from collections import deque
import gymnasium as gym
import numpy as np

TABLE = np.arange(24.0).reshape(12, 2) ** 2 / 7
NAMES = {{0: 1.5, 1: -2, 2: np.float32(0.1), 5: True}}

class Random(gym.Env):
    observation_space = gym.spaces.Discrete(1)
    action_space = gym.spaces.Tuple([gym.spaces.Discrete(4), gym.spaces.Box(-3, 3, (3,))])

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.x, self.n = {first}, seed % 5
        self.v = self.np_random.uniform(-2, 2, 3).astype(np.{dtype})
        self.grid = self.np_random.integers(0, 4, (3, 3))
        self.history, self.record = {history}, {{"a": 0, "b": 0.5}}
        return 0, {{}}

    def helper(self, x, n):
        if {helper_test}:
            return {helper_value}
        return n

    def step(self, action):
        k, u = action
        x, y, n, m, v, w = self.x, u[0], self.n, int(k), self.v, u
{body}
        self.x, self.n = min(max(x, -50), 50), n % 7
        exact = x, y, n, m, v, w, self.v, self.grid, list(self.history), self.record["a"]
        return 0, 0.0, False, False, {{"exact": exact, "close": {close}}}
"""

# Each sort of thing, with its simplest forms and then the rest. Braces name a sort to fill in.
# Whole numbers are I, any numbers X, conditions B, vectors of three V, and statements S.
GRAMMAR = {
    "I": (
        "n; m; k; 0; 1; 2; -1; 3; 7; self.n; np.int32(2)",
        """({I} + {I}); ({I} - {I}); ({I} * {I}); ({I} // {I}); ({I} % 3); ({I} % {I}); (-{I})
        abs({I}); ({I} & {I}); ({I} ^ 5); ({I} >> 1); int({X}); round({X}); math.floor({X})
        min({I}, {I}); max({I}, {I}); int({B}); ({I} if {B} else {I}); len(self.history)
        self.grid[{P}, {P}]; self.grid[{P}][{P}]; self.grid.sum(); np.argmax({V}); {V}.argmin()
        np.count_nonzero({V} > {X}); len({V}[{V} > 0]); sum(i * {I} for i in range({P}))
        np.clip({I}, -2, 4); np.sign({I}); np.searchsorted([-1, 0, 2.5], {X}); ({I} ** 2)
        self.grid[{P} : {P} + 2].sum(); len(np.argwhere(self.grid == {P})); divmod({I}, 4)[1]
        self.np_random.integers(5); self.np_random.integers(-3, 1 + abs({I}) % 9)
        self.np_random.poisson(2.5); self.np_random.binomial({P}, 0.3); np.random.randint(1, 7)
        self.np_random.choice(3, p=[0.2, 0.5, 0.3]); np.random.choice([4, 5, 6])
        np.random.poisson(30)
        random.randint(0, 5); random.choice([1, 2, 9]); random.randrange(1 + {P})
        self.np_random.choice(6, 3, replace=False)[{P}]; np.random.permutation(4)[{P}]""",
    ),
    "P": ("0; 1; 2; (k % 3); (n % 3)", "({I} % 3); np.argmax({V}); int({B})"),
    "X": (
        "x; y; x; y; n; 0.1; -2.5; 0.0; 3; self.x; u[1]; np.float32(0.3); np.float64(1.7)",
        """({X} + {X}); ({X} - {X}); ({X} * {X}); ({X} / {X}); ({X} // 0.3); ({X} % {X}); (-{X})
        abs({X}); float({X}); np.float32({X}); min({X}, {X}); max({X}, {X}, {X}); {I}; round({X}, 2)
        ({X} if {B} else {X}); ({X} or {X}); ({X} and {X}); np.clip({X}, -1, 1.5); np.sign({X})
        math.sqrt(abs({X})); np.sqrt(abs({X})); np.maximum({X}, {X}); np.floor({X})
        np.round({X}, 1)
        {V}[{P}]; {V}[-1 - {P}]; {V}.sum(); np.mean({V}); {V}.max(); np.std({V}); sum({V}); max({V})
        {V}[{P}].item(); TABLE[{I} % 12, 1]; TABLE[k : k + 9, 0].sum(); NAMES.get({I}, {X})
        self.helper({X}, {I}); self.record["a"]; self.record["ab"[{P} % 2]]; ({X} * {B})
        (self.history[-1] if self.history else {X}); max(self.history, default={X})
        sorted([{X}, {X}, {X}])[{P}]; [{X}, {X}, {X}][{P}]; np.median({V}); math.copysign({X}, {X})
        np.interp({X}, [-1, 0, 2], [3, 1, 4]); sum(h // 1 for h in self.history if h > {X})
        self.np_random.random(); self.np_random.normal({X}, 0.5); self.np_random.uniform(-1, 2)
        self.np_random.exponential(2.0); self.np_random.gamma(2.0); np.random.rand()
        np.random.randn()
        np.random.normal({X}, 2); np.random.uniform({X}, 4); random.random()
        random.uniform(-1, {X})""",
    ),
    "B": (
        "(k == 1); (x > 0); (y < 0.5); (n % 2 == 0); True",
        """({X} < {X}); ({X} >= {X}); ({I} == {I}); ({X} != {X}); (not {B}); ({B} and {B})
        ({B} or {B})
        (-1 < {X} <= 1); ({I} in (0, 2, 5)); ({I} in NAMES); np.any({V} > 1); ({V} < {V}).all()
        bool({X}); isinstance({X}, float); (({I}, {I}) < ({I}, {I})); np.isclose({X}, {X}, atol=0.5)
        any(h > {X} for h in (x, y)); ({I} in self.grid[{P}]); (self.np_random.random() < 0.4)""",
    ),
    "V": (
        "v; w; u; self.v; self.grid[1]; np.ones(3)",
        """({V} + {V}); ({V} * {X}); ({X} - {V}); ({V} / 3); ({V} // 2); (-{V}); np.abs({V})
        {V}[::-1]
        np.array([{X}, {X}, {X}]); np.array([{X}, {I}, 1], np.float32); np.clip({V}, -1, {X})
        np.where({V} > 0, {V}, {X}); np.minimum({V}, {X}); {V}.copy(); {V}.astype(np.float32)
        np.roll({V}, {P}); np.sort({V}); np.cumsum({V}); self.grid[{P}]; self.grid[:, {P}]
        {V}[[{P}, {P}, 0]]; np.concatenate([{V}[:2], [{X}]]); np.append({V}[1:], {X})
        np.full(3, {X})
        ({V} if {B} else {V}); self.grid.sum(axis=0); self.grid.T[{P}]; np.round({V}); ({V} ** 2)
        self.np_random.normal(size=3); np.random.uniform(-1, 1, 3)
        self.np_random.integers(0, 9, 3)""",
    ),
    "S": (
        """x = {X}; y = {X}; n = {I}; m = {I}; v = {V}; w = {V}; x += {X}; x, y = y, {X}; n -= {I}
        self.v = {V} * 0.5; self.v[{P}] = {X}; self.v *= 0.5; v[{P}] += 1; v[v > {X}] = 0
        self.v[1:] = self.v[:-1]; self.grid[{P}, {P}] = {I} % 9; self.grid[{P}] = {P}
        self.history.append({X}); self.record["a"] = {X}; self.record["ab"[{P} % 2]] += 1""",
        """if {B}:\\n{S}; if {B}:\\n{S}\\n{S}\\nelse:\\n{S}
        if {B}:\\n{S}\\nelif {B}:\\n{S}\\nelse:\\n{S}
        for i in range(2):\\n{S}; for i in range({P}):\\n{S}\\n{S}
        for i in range(abs({I}) % 40):\\n    x = x * 0.5 + i
        for i in range(3):\\n    if {B}:\\n        break\\n{S}\\nelse:\\n{S}
        for i in range(3):\\n    if {B}:\\n        continue\\n{S}
        while 1 < abs(y) < 1e6:\\n    y = y / 2\\n    m += 1
        for _ in range(self.np_random.poisson(1.5)):\\n{S}
        while self.np_random.random() < 0.6:\\n{S}\\n    if {B}:\\n        break
        if len(self.history) > 2:\\n    self.history.pop()
        try:\\n    x = 1 / ({I} % 2)\\nexcept ZeroDivisionError:\\n{S}
        if {B}:\\n    return 0, 1.0, False, False, dict(exact=(x, n), close=0.0)""",
    ),
    "close": (
        """np.sin({X}); math.cos({X}); np.tanh({V}); np.exp(-abs({X})); np.log1p(abs({X}))
        ({V} @ {V})
        np.linalg.norm({V}); math.atan2({X}, {X}); abs({X}) ** 1.5; np.cross({V}, {V})
        math.hypot(x, y)
        np.linalg.solve(self.grid + 20 * np.eye(3), {V}); random.gauss({X}, 1)
        np.random.gamma(2.5)
        TABLE[{P} : {P} + 9, 0].sum(); np.mean([x, *self.history])""",
        "",
    ),
}
FORMS = {
    sort: [[form.strip() for form in text.replace("\n", ";").split(";")] for text in texts]
    for sort, texts in GRAMMAR.items()
}


class _Filler:
    def __init__(self, draws, depth):
        self.draws, self.depth = draws, depth

    def __getitem__(self, sort):
        text = written(sort, self.draws, self.depth)
        return "\n".join(f"    {line}" for line in text.splitlines()) if sort == "S" else text


def written(sort, draws, depth):
    is_simple = depth <= 0 or sort == "close" or draws.random() < (0.5 if sort == "S" else 0.25)
    form = draws.choice(FORMS[sort][0 if is_simple else 1]).replace("\\n", "\n")
    return form.format_map(_Filler(draws, depth - 1 if sort != "S" or not is_simple else 2))


def source_of(seed):
    draws = random.Random(seed)
    body = "\n".join(written("S", draws, 2) for _ in range(draws.randint(1, 4)))
    return TEMPLATE.format(
        first=draws.choice(["0", "0.5", "np.float32(1)", "self.np_random.normal()"]),
        dtype=draws.choice(["float32", "float64"]),
        history=draws.choice(["[]", "deque(maxlen=3)", "deque([1, 2.0], maxlen=2)"]),
        helper_test=draws.choice(["x > n", "n % 2", "x"]),
        helper_value=draws.choice(["x * 2", "n - x", "0.5"]),
        body="\n".join(f"        {line}" for line in body.splitlines()),
        close=written("close", draws, 1),
    )


def compare(seed):
    """Return how a random environment fared, and fail if its compiled step is ever wrong."""
    source, name, module = source_of(seed), "<a random environment>", {"__name__": "random_env"}
    linecache.cache[name] = (len(source), None, source.splitlines(keepends=True), name)
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        exec(compile(source, name, "exec"), module)
        try:
            program = derive(module["Random"], needs_info=True)
        except Unsupported as error:
            if error.__cause__:
                raise
            return "refused"
        outcomes = {_episode(program, module["Random"](), episode) for episode in (seed, seed + 1)}
    return min(outcomes, key=["trapped", "raised", "equal"].index)


def _episode(program, env, seed):
    table, workspace = np.zeros((program.rows.total, LANES)), program.workspace()
    column, draws = table[:, seed % program.lanes], np.random.default_rng(seed)
    with globals_kept(seed):
        start = program.capture(env, env.reset(seed=seed)[0])
        column[:] = start.column
        for _ in range(6):
            action = draws.integers(4), draws.uniform(-3, 3, 3).round(seed % 3).astype(np.float32)
            column[program.rows.action : program.rows.state] = flattened(env.action_space, action)
            program.step(table, workspace)
            try:
                real = env.step(action)[4]
            except (ArithmeticError, ValueError, TypeError, IndexError) as error:
                # A conversion whose result nothing uses is left out, even if it would raise.
                if column[OUTCOME] != TRAPPED and "convert" not in str(error):
                    raise
                return "raised"
            if column[OUTCOME] == TRAPPED:
                return "trapped"
            info = program.info(column)
            assert_same(info["exact"], real["exact"])
            assert_same(info["close"], real["close"], 1e-4)
    return "equal"


if __name__ == "__main__":
    counts = collections.Counter()
    for number in range(int(sys.argv[1]), int(sys.argv[1]) + int(sys.argv[2])):
        try:
            counts[compare(number)] += 1
        except Exception as fault:
            counts["wrong"] += 1
            print(number, " ".join(repr(fault.__context__ or fault).split())[:300], flush=True)
        if counts.total() % 500 == 0:
            print(dict(counts), flush=True)
    print(dict(counts))
