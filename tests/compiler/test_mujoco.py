import gymnasium as gym
import numpy as np
import pytest

from deap_policy.compiler.deriving import derive
from deap_policy.compiler.program import LANES, OUTCOME, RUNNING, TRAPPED, Unsupported
from tests.compiler.following import follow

mujoco = pytest.importorskip("mujoco")
MujocoEnv = pytest.importorskip("gymnasium.envs.mujoco").MujocoEnv

TASKS = {
    "InvertedPendulum": {"reset_noise_scale": 0.05},
    "InvertedDoublePendulum": {"healthy_reward": 3.0},
    "Reacher": {"reward_control_weight": 0.3},
    "Pusher": {"frame_skip": 3},
    "Swimmer": {"exclude_current_positions_from_observation": False},
    "Hopper": {"terminate_when_unhealthy": False},
    "Walker2d": {"healthy_z_range": (0.2, 3.0)},
    "HalfCheetah": {"ctrl_cost_weight": 0.5},
    "Ant": {"main_body": 2},
    "Humanoid": {"include_cinert_in_observation": False},
    "HumanoidStandup": {"impact_cost_weight": 1e-4},
}

XML = """
<mujoco>
  <worldbody>
    <geom type="plane" size="5 5 0.1"/>
    <body name="puck" pos="0 0 0.3">
      <joint name="x" type="slide" axis="1 0 0"/>
      <joint name="z" type="slide" axis="0 0 1"/>
      <geom size="0.1"/>
      <site name="top" pos="0 0 0.1"/>
    </body>
  </worldbody>
  <actuator><motor joint="x" gear="20"/></actuator>
  <sensor><jointvel name="speed" joint="x"/></sensor>
</mujoco>
"""


class Puck(MujocoEnv):
    def __init__(self, path):
        super().__init__(str(path), 5, gym.spaces.Box(-np.inf, np.inf, (6,), np.float64))
        self.action_space = gym.spaces.Box(-1, 1, (1,))

    def reset_model(self):
        self.model.body_mass[1] = self.np_random.uniform(1, 5)
        self.set_state(self.np_random.uniform(0, 0.1, 2), np.zeros(2))
        return self.seen()

    def seen(self):
        extra = self.data.time, self.model.body("puck").mass[0]
        return np.hstack([self.state_vector(), extra])

    def step(self, action):
        self.data.xfrc_applied[self.model.body("puck").id, 0] = self.np_random.normal()
        self.do_simulation(action, self.frame_skip)
        if self.data.qpos[0] < 0:
            self.set_state(np.array([0.05, 0.1]), self.data.qvel * 0.5)
        reward = self.data.site("top").xpos[2] + self.data.sensor("speed").data[0]
        return self.seen(), reward, False, False, {}


class Windy(Puck):
    def step(self, action):
        self.model.opt.gravity[0] = action[0]
        return super().step(action)


class Viewing(Puck):
    def reset_model(self):
        self.place = self.data.qpos[:1]
        return super().reset_model()

    def step(self, action):
        return super().step(action)[0], self.place[0], False, False, {}


@pytest.fixture(autouse=True)
def xml(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "puck.xml").write_text(XML)
    return tmp_path / "puck.xml"


@pytest.mark.parametrize("name", TASKS)
def test_the_tasks_match_with_changed_arguments(name):
    def make():
        return gym.make(f"{name}-v5", **TASKS[name])

    steps, traps = follow(derive(make, needs_info=True), make, [0], 30, 1e-6, info=True)
    assert steps > 2
    assert not traps


def test_a_subclass_with_its_own_xml_and_a_model_that_reset_changes(xml):
    assert follow(derive(lambda: Puck(xml)), lambda: Puck(xml), range(3), 80, 1e-12) == (240, [])


@pytest.mark.parametrize(("kind", "reason"), [(Windy, "writes to"), (Viewing, "view of")])
def test_a_write_to_the_model_and_a_kept_view_are_refused(kind, reason, xml):
    with pytest.raises(Unsupported, match=reason):
        derive(lambda: kind(xml))


@pytest.mark.parametrize("fault", ["unstable", "error"])
def test_a_fault_of_mujoco_traps_its_lane_alone_and_leaves_no_file(fault, xml, capfd):
    program, env, broken = derive(lambda: Puck(xml)), Puck(xml), Puck(xml)
    sound = program.capture(env, env.reset(seed=0)[0])
    observation = broken.reset(seed=0)[0]
    if fault == "unstable":
        broken.data.qvel[0] = 1e30
    else:
        broken.model.opt.integrator = 99
    faulty = program.capture(broken, observation)
    table, workspace = np.zeros((program.rows.total, LANES)), program.workspace()
    table[:, 0], table[:, 1] = faulty.column, sound.column
    program.step(table, workspace)
    assert table[OUTCOME, :2].tolist() == [TRAPPED, RUNNING]
    assert "MuJoCo" in program.explain(table[:, 0])
    expected = table[:, 1].copy()
    table[:, 0] = faulty.column
    program.step(table, workspace)
    assert table[OUTCOME, 0] == TRAPPED
    table[:, 0] = sound.column
    program.step(table, workspace)
    assert np.array_equal(table[:, 0], expected)
    assert [path.name for path in xml.parent.iterdir()] == ["puck.xml"]
    assert capfd.readouterr() == ("", "")
