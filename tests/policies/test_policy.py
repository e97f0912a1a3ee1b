import pickle
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import torch
from gymnasium import spaces

import deap_policy as dp
from tests.helpers import Echo, Memory, Mixed, Spot, python

NESTED = spaces.Dict(
    move=spaces.Box(np.float32([0, -np.inf]), np.float32([3, 1])),
    keys=spaces.Tuple([spaces.MultiBinary(2), spaces.MultiDiscrete([2, 3], start=[1, 0])]),
)
CASES = {
    "mlp": ("Pendulum-v1", {"scaling": "bounds"}),
    "cnn": (Spot, {}),
    "lstm": (Echo, {"network": "lstm", "hidden": [4, 3]}),
    "nested": (lambda: Echo(spaces.Discrete(5, start=2), NESTED), {}),
}


def policy_and_observations(env, options):
    toolbox = dp.make_toolbox(env, seed=0, **options)
    policy = toolbox.policy(toolbox.mutate(toolbox.individual())[0])
    space = policy.blueprint.observation_space
    space.seed(0)
    observations = np.array([space.sample() for _ in range(1000)])
    return policy, observations, np.array([flat(policy.act(each)) for each in observations])


def flat(action):
    if isinstance(action, dict | tuple | list):
        return np.concatenate(
            list(map(flat, action.values() if isinstance(action, dict) else action))
        )
    return np.ravel(action)


def test_a_reloaded_policy_acts_the_same_in_a_fresh_process():
    expected = {}
    for name in ("mlp", "cnn", "lstm"):
        policy, observations, expected[name] = policy_and_observations(*CASES[name])
        policy.save(name)
        np.save(name, observations)
    script = """
import numpy as np, deap_policy as dp
for name in ("mlp", "cnn", "lstm"):
    policy = dp.load_policy(name)
    np.save(name, [np.ravel(policy.act(each)) for each in np.load(f"{name}.npy")])
"""
    assert python("-c", script).returncode == 0
    for name, actions in expected.items():
        assert (np.load(f"{name}.npy") == actions).all()


@pytest.mark.parametrize("case", CASES)
def test_onnx_gives_the_actions_of_training(case):
    policy, observations, expected = policy_and_observations(*CASES[case])
    policy.export("policy.onnx")
    session = onnxruntime.InferenceSession("policy.onnx")
    state = {each.name: np.zeros((1, each.shape[1]), "f") for each in session.get_inputs()[1:]}
    for observation, action in zip(observations, expected, strict=True):
        results = session.run(None, {"observation": observation[None], **state})
        actions = len(results) - len(state)
        state = dict(zip(state, results[actions:], strict=True))
        assert flat(results[:actions]) == pytest.approx(action, abs=1e-5)


@pytest.mark.parametrize(
    ("shape", "options"),
    [
        ((4, 84, 84), {"network": "cnn-such"}),
        ((45, 50, 3), {"hidden": [9, 5]}),
        ((2, 9, 14), {"activation": "tanh"}),
        ((11, 8), {"hidden": []}),
    ],
)
def test_a_cnn_acts_as_its_torch_module_does(shape, options):
    pictures = spaces.Box(0, 255, shape, np.uint8, seed=0)
    toolbox = dp.make_toolbox(
        lambda: Echo(pictures, spaces.Box(-1, 1, (3,))), seed=0, workers=1, **options
    )
    policy = toolbox.policy(toolbox.mutate(toolbox.individual())[0])
    observations = np.array([pictures.sample() for _ in range(5)])
    with torch.no_grad():
        expected = policy.to_module()(torch.tensor(observations)).numpy()
    assert expected.std(axis=0).min() > 1e-4
    assert np.array(list(map(policy.act, observations))) == pytest.approx(expected, abs=1e-5)


def test_the_torch_forms_give_the_actions_of_training():
    policy, observations, expected = policy_and_observations(Echo, {"network": Memory()})
    policy.export("policy.pt2")
    module = pickle.loads(pickle.dumps(policy.to_module()))
    for form, state in (
        (module, []),
        (torch.export.load("policy.pt2").module(), [torch.zeros(1, 2, 4)]),
    ):
        for observation, action in zip(observations[:20], expected, strict=False):
            actions, *state = form(torch.tensor(np.array([observation] * 2)), *state)
            assert actions[1].numpy() == pytest.approx(action, abs=1e-5)


def test_an_own_module_is_loaded_with_its_buffers_and_frozen_weights():
    policy, observations, expected = policy_and_observations(Echo, {"network": Mixed()})
    policy.save("policy")
    with pytest.raises(dp.UsageError, match="network="):
        dp.load_policy("policy")
    assert (dp.load_policy("policy", network=Mixed()).act(observations[0]) == expected[0]).all()
    with pytest.raises(dp.UsageError, match="shape"):
        dp.load_policy("policy", network=OtherGain())


class OtherGain(Mixed):
    def __init__(self):
        super().__init__()
        self.gain = torch.nn.Parameter(torch.ones(2))


def test_recurrent_state_carries_over_and_is_cleared():
    policy, observations, expected = policy_and_observations(*CASES["lstm"])
    assert (policy.act(observations[0]) != expected[0]).any()
    policy.reset()
    assert (policy.act(observations[0]) == expected[0]).all()


def test_sampled_actions_follow_the_softmax():
    toolbox = dp.make_toolbox(lambda: Echo(actions=spaces.Discrete(3)), hidden=[], action_noise=1)
    individual = toolbox.individual()
    individual["0.bias"] = torch.tensor([0.6, 0.3, 0.1]).log()
    policy = toolbox.policy(individual)
    policy.reset(0)
    counts = np.bincount([policy.act(np.zeros(3)) for _ in range(4000)])
    assert counts / 4000 == pytest.approx([0.6, 0.3, 0.1], abs=0.025)


def test_a_policy_file_never_imports_code():
    Path("planted.py").write_text("open('ran', 'w')")
    policy, *_ = policy_and_observations(*CASES["mlp"])
    policy.environment = policy.environment | {"id": "planted:Pendulum-v1"}
    policy.save("policy")
    result = python("-m", "deap_policy", "evaluate", "policy")
    assert "--env module:Id" in result.stderr
    assert not Path("ran").exists()
