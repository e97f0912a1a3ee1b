import copy
import importlib
import random
import subprocess
import sys
from collections import deque
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces, wrappers

from deap_policy.compiler.deriving import derive
from deap_policy.compiler.program import LANES, LIVE, OBSERVATION, OUTCOME, Misfit, Unsupported
from tests.compiler import everyday, programs
from tests.compiler.everyday import Base
from tests.compiler.following import follow

STOCK = [
    ("CartPole-v1", {"sutton_barto_reward": True}),
    ("Pendulum-v1", {"g": 1.62}),
    ("MountainCar-v0", {"goal_velocity": 0.01}),
    ("MountainCarContinuous-v0", {}),
    ("Acrobot-v1", {}),
    ("FrozenLake-v1", {"map_name": "8x8"}),
    ("CliffWalking-v1", {"is_slippery": True}),
    ("Taxi-v4", {"is_rainy": True, "fickle_passenger": True}),
]


def assert_follows(make_env, tolerance=1e-12, info=False, **settings):
    program = derive(make_env, info, settings.get("options"))
    steps, traps = follow(program, make_env, tolerance=tolerance, info=info, **settings)
    assert not traps
    assert steps > 0


def obstacle(make_env):
    """Return why an environment is not compiled, or else why its episodes are trapped."""
    try:
        return " ".join(follow(derive(make_env), make_env)[1])
    except Unsupported as error:
        return str(error)


@pytest.mark.parametrize(("name", "arguments"), STOCK)
def test_gymnasiums_own_tasks_match(name, arguments):
    assert_follows(lambda: gym.make(name, **arguments), 1e-6, info=True, steps=60)


@pytest.mark.parametrize("kind", everyday.ENVIRONMENTS, ids=lambda kind: kind.__name__)
def test_everyday_python_matches(kind):
    if library := {everyday.Frames: "pandas", everyday.Sprites: "pygame"}.get(kind):
        pytest.importorskip(library)
    assert_follows(kind, seeds=range(2))


@pytest.mark.parametrize("first", range(0, 40, 10))
def test_random_programs_match_exactly(first):
    outcomes = [programs.compare(seed) for seed in range(first, first + 10)]
    assert outcomes.count("equal") >= 7


def test_wrappers_compile_with_the_environment():
    def make():
        env, scale = gym.make("Pendulum-v1"), [0.1]
        env = wrappers.ClipAction(wrappers.RescaleAction(env, np.float32(0), np.float32(1)))
        env = wrappers.ClipReward(wrappers.TransformReward(env, lambda r: r * scale[0]), -1, 0)
        env = wrappers.FrameStackObservation(wrappers.TimeAwareObservation(env), 3)
        return wrappers.FlattenObservation(wrappers.RecordEpisodeStatistics(env))

    assert_follows(make, 1e-6, seeds=[0])


def test_a_lane_depends_on_neither_its_place_nor_its_neighbours():
    program, env = derive(everyday.Snake), everyday.Snake()
    starts = []
    for seed in range(LANES):
        random.seed(seed)
        starts.append(program.capture(env, env.reset(seed=seed)[0]))
    actions = np.random.default_rng(0).integers(4, size=(40, LANES))

    def played(order):
        table, workspace = np.zeros((program.rows.total, LANES)), program.workspace()
        table[:, : len(order)] = np.transpose([starts[episode].column for episode in order])
        for row in actions:
            table[program.rows.action, : len(order)] = row[order]
            program.step(table, workspace)
        return table[OBSERVATION : program.rows.action, : len(order)]

    together = played(list(range(LANES)))
    assert np.array_equal(played(list(range(LANES))[::-1])[:, ::-1], together)
    assert np.array_equal(played([7])[:, 0], together[:, 7])


class Aliased(Base):
    """Until the first 0, moving also moves the start."""

    def begin(self):
        self.at = self.start = np.zeros(2)

    def move(self, action):
        self.at += 1
        if action == 0:
            self.at = self.at.copy()
        return self.at - self.start


class AlwaysAliased(Aliased):
    def move(self, action):
        self.at += action
        return self.start


class Repeated(Base):
    """All the frames are one array."""

    def begin(self):
        self.now, self.frames = np.zeros(2), deque(maxlen=3)

    def move(self, action):
        self.now += action
        self.frames.append(self.now)
        return self.frames[0]


class SharedRows(Base):
    def begin(self):
        self.rows = [[0, 0]] * 2

    def move(self, action):
        self.rows[action % 2][0] += 1
        return [self.rows[0][0], self.rows[1][0]]


class Viewed(Base):
    def begin(self):
        self.all = np.zeros(4)
        self.part = self.all[:2]

    def move(self, action):
        self.all += action
        return self.part


class RenamedInLoop(Base):
    def begin(self):
        pass

    def move(self, action):
        old, new = np.zeros(2), np.ones(2)
        while self.np_random.random() < 0.7:
            old = new = new + action
        new[0] = 5
        return old


@pytest.mark.parametrize("kind", [AlwaysAliased, Repeated, SharedRows])
def test_two_names_for_one_object_stay_one_object(kind):
    assert_follows(kind)


@pytest.mark.parametrize("kind", [Aliased, Viewed, RenamedInLoop])
def test_memory_that_is_shared_in_other_ways_is_refused(kind):
    assert "shares memory" in (reason := obstacle(kind)) or "two names" in reason


class Rare(Base):
    def begin(self):
        self.gain, self.total = self.options.get("gain", 1.0), 0

    def move(self, action):
        self.total += action
        if self.total > 1000:
            return [float(str(self.total)[::-1]), 0]
        return [self.gain * self.total, [1, 2, 3, 4][self.total // 500 * 4]]


@pytest.mark.parametrize(("total", "reason"), [(600, "IndexError"), (2000, "not compiled")])
def test_what_only_python_can_do_traps_just_the_lanes_that_get_there(total, reason):
    program, env = derive(Rare), Rare()
    table = np.zeros((program.rows.total, LANES))
    table[:, 0] = program.capture(env, env.reset(seed=0)[0]).column
    env.total = total
    table[:, 1] = program.capture(env, np.zeros(2)).column
    assert program.step(table, program.workspace())
    assert table[OUTCOME].tolist() == [0, 2] + [0] * (LANES - 2)
    assert table[LIVE].sum() == 2
    assert reason in program.explain(table[:, 1])
    assert "test_deriving.py, line" in program.explain(table[:, 1])


def test_a_constant_that_reset_changes_is_a_misfit_unless_derived_with_those_options():
    env = Rare()
    with pytest.raises(Misfit, match=r"self\.gain"):
        derive(Rare).capture(env, env.reset(seed=0, options={"gain": 2.0})[0])
    assert_follows(Rare, options={"gain": 2.0})


class Solved(Base):
    def begin(self):
        self.x = 1.0

    def move(self, action):
        from scipy.integrate import odeint

        self.x = odeint(lambda x, _: action - x, self.x, [0, 0.1])[-1, 0]
        return [self.x, 0]


def test_an_obstacle_is_named_with_its_file_and_line():
    with pytest.raises(Unsupported, match=r"odeint .*\(test_deriving\.py, line \d+\)"):
        derive(Solved)


def test_deriving_changes_neither_the_arguments_nor_the_global_generators(capsys):
    options, before = {"gain": 2.0, "list": [1]}, (random.getstate(), np.random.get_state()[1])
    kept = copy.deepcopy(options)
    derive(everyday.Orders, options=options)
    derive(everyday.Snake)
    assert options == kept
    assert random.getstate() == before[0]
    assert np.array_equal(np.random.get_state()[1], before[1])
    assert capsys.readouterr().out == ""


SOURCE = """
from tests.compiler.everyday import Base
class Edited(Base):
    def begin(self):
        pass
    def move(self, action):
        return [action {}, 0]
"""


def test_an_edit_is_never_missed_and_never_compiled_before_it_is_imported(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)

    def imported(change):
        (tmp_path / "edited.py").write_text(SOURCE.format(change))
        kind = importlib.import_module("edited").Edited
        del sys.modules["edited"]
        return kind

    stale, first = imported("- 100"), imported("+ 2")
    assert "has changed" in obstacle(stale)
    assert_follows(first)
    assert_follows(imported("* 20"))


def test_a_class_from_a_notebook_cell_compiles():
    shell = pytest.importorskip("IPython.core.interactiveshell").InteractiveShell
    cell = "import numpy as np" + SOURCE.format("+ np.sqrt(self.t)")
    main = sys.modules["__main__"]
    try:
        notebook = shell(
            config=pytest.importorskip("traitlets.config").Config(HistoryManager={"enabled": False})
        )
        notebook.run_cell(cell).raise_error()
    finally:
        sys.modules["__main__"] = main
    assert_follows(notebook.user_ns["Edited"])


def test_a_class_from_the_command_line_compiles():
    script = (
        SOURCE.format("+ 1") + "from deap_policy.compiler.deriving import derive\nderive(Edited)"
    )
    root = Path(__file__).parents[2]
    subprocess.run([sys.executable, "-c", script, "an argument"], check=True, cwd=root)


class Mixed(gym.Env):
    action_space = spaces.Dict(
        {"keys": spaces.MultiBinary(2), "dials": spaces.MultiDiscrete([2, 3], start=[1, -1])}
    )
    observation_space = spaces.Tuple([spaces.Discrete(9), spaces.Dict({"x": spaces.Box(-9, 9)})])

    def reset(self, *, seed=None, options=None):
        return (0, {"x": np.zeros(1, np.float32)}), {}

    def step(self, action):
        info = {"keys": action["keys"], "mood": "calm" if action["keys"][0] else None}
        if action["dials"][1] < 0:
            info["low"] = [dial for dial in action["dials"] if dial != 1]
        return (action["keys"].sum(), {"x": action["dials"][:1] / 2}), 0, False, False, info


def test_composite_spaces_and_an_info_whose_shape_varies():
    assert_follows(Mixed, info=True, steps=20)
