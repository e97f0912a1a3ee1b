import subprocess
import sys
import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import torch
from gymnasium import spaces
from torch import nn

import deap_policy as dp
from tests.helpers import ROOT, Echo, Memory, Mixed, Spot, python

GCC = ["gcc", "-std=c99", "-Wall", "-Wextra", "-pedantic", "-Wdouble-promotion", "-Werror"]
EPISODE = 50

PARTLY_BOUNDED = spaces.Box(np.float32([0, -np.inf, -np.inf]), np.float32([3, 0.1, np.inf]))
NESTED = spaces.Dict(
    {
        "move */ it": spaces.Box(-2, 5, (2, 2), np.float64),
        "move -- it": spaces.Discrete(3, start=-1),
        "keys": spaces.Tuple([spaces.MultiBinary(2), spaces.MultiDiscrete([2, 3], start=[1, 0])]),
    }
)
OWN_MLP = nn.Sequential(nn.Linear(3, 5, bias=False), nn.Tanh(), nn.Linear(5, 2), nn.ReLU())
CASES = {
    "continuous": (None, None, {"scaling": ([0.5, -1, 2], [2, 0.1, -3]), "hidden": [6, 4]}),
    "discrete": (None, spaces.Discrete(4), {"activation": "tanh"}),
    "partly bounded": (spaces.Box(0, 9, (2, 3)), PARTLY_BOUNDED, {"scaling": "bounds"}),
    "clipped": (None, PARTLY_BOUNDED, {"action_mapping": "clip", "hidden": []}),
    "whole numbers": (None, spaces.Box(-4, 9, (2,), np.int32), {}),
    "nested": (spaces.Tuple([spaces.Discrete(5, start=2), spaces.Box(0, 1)]), NESTED, {}),
    "own": (None, None, {"network": OWN_MLP}),
    "on a device": (None, None, {"device": "cpu"}),
    "gru": (None, None, {"network": "gru", "hidden": [5, 4]}),
    "discrete gru": (spaces.Box(-9, 9, (3,)), spaces.Discrete(5), {"network": "gru"}),
    "lstm": (None, None, {"network": "lstm", "hidden": [4, 6], "scaling": (0.3, 2)}),
}


def policy_for(observations=None, actions=None, options=()):
    toolbox = dp.make_toolbox(lambda: Echo(observations, actions), seed=0, **dict(options))
    return toolbox.policy(dp.mutSigmaNoise(toolbox.individual(), 0.6)[0])


def parts(action):
    if isinstance(action, dict | tuple):
        values = action.values() if isinstance(action, dict) else action
        return [part for value in values for part in parts(value)]
    return [np.ravel(action)]


def run_c(source, numbers=()):
    Path("main.c").write_text(f"#include <stdio.h>\n{source}\n")
    subprocess.run([*GCC, "main.c", "-o", "main", "-lm"], check=True)
    text = " ".join(map(str, numbers))
    printed = subprocess.run("./main", input=text, text=True, capture_output=True, check=True)
    return np.array(printed.stdout.split(), float)


def actions_in_c(policy, inputs, kinds):
    """Feed rows of inputs to the header. `kinds` has the C type and size of each action part."""
    policy.export("policy.h")
    arrays = [(f"part{number}", kind, size) for number, (kind, size) in enumerate(kinds)]
    reset = "policy_reset();" if policy.blueprint.network.is_recurrent else "{}"
    show = 'for (int i = 0; i < {}; i++) printf("%.9g ", (double){}[i]);'
    source = f"""
#include "policy.h"
int main(void) {{
    float observation[POLICY_OBSERVATION_SIZE];
    {" ".join(f"{kind} {name}[{size}];" for name, kind, size in arrays)}
    for (int step = 0;; step++) {{
        if (step % {EPISODE} == 0) {reset}
        for (int i = 0; i < POLICY_OBSERVATION_SIZE; i++)
            if (scanf("%f", observation + i) != 1) return 0;
        policy_act(observation, {", ".join(name for name, _, _ in arrays)});
        {chr(10).join(show.format(size, name) for name, _, size in arrays)}
    }}
}}"""
    return run_c(source, np.ravel(inputs)).reshape(len(inputs), -1)


@pytest.mark.parametrize("case", CASES)
def test_c_gives_the_actions_of_the_policy(case):
    policy = policy_for(*CASES[case])
    space = policy.blueprint.observation_space
    space.seed(0)
    observations, expected = [space.sample() for _ in range(4 * EPISODE)], []
    for step, observation in enumerate(observations):
        if step % EPISODE == 0:
            policy.reset()
        expected.append(np.concatenate(action := parts(policy.act(observation))))
    is_box = isinstance(policy.blueprint.action_space, spaces.Box)
    kinds = [("float" if is_box or a.dtype.kind == "f" else "int", a.size) for a in action]

    found = actions_in_c(policy, [spaces.flatten(space, each) for each in observations], kinds)
    assert len(np.unique(expected, axis=0)) > 1
    assert found == pytest.approx(np.array(expected), abs=2e-5)


def masked(actions, network):
    """Return a policy with masks, and the observations, masks and actions of one episode."""
    free, generator = policy_for(None, actions, {"network": network}), np.random.default_rng(0)
    policy = dp.Policy(replace(free.blueprint, action_mask=True), free.weights, None, {})
    observations = generator.uniform(-1, 1, (EPISODE, 3)).astype(np.float32)
    masks = generator.random((EPISODE, spaces.flatdim(actions))) < 0.3
    masks |= np.array([spaces.flatten(actions, actions.sample()) for _ in masks], bool)
    expected = np.array([np.ravel(a) for a in map(policy.act, observations, masks)])
    assert (expected != [np.ravel(free.act(each)) for each in observations]).any()
    return policy, observations, masks, expected


@pytest.mark.parametrize(
    ("actions", "network"),
    [(spaces.Discrete(5, start=1, seed=0), "mlp"), (spaces.MultiDiscrete([3, 4], seed=0), "gru")],
)
def test_every_export_takes_the_action_mask(actions, network):
    policy, observations, masks, expected = masked(actions, network)
    for ending in ("h", "onnx", "pt2"):
        policy.export(f"policy.{ending}")
    calls = "\n".join(
        f"policy_act((float[]){{{', '.join(f'{x}f' for x in observation)}}}, "
        f"(unsigned char[]){{{str(mask.astype(int).tolist())[1:-1]}}}, action); show();"
        for observation, mask in zip(observations, masks, strict=True)
    )
    found = run_c(f"""
#include "policy.h"
int action[POLICY_ACTION_SIZE];
void show(void) {{ for (int i = 0; i < POLICY_ACTION_SIZE; i++) printf("%d ", action[i]); }}
int main(void) {{ {calls} }}""")
    assert found.tolist() == expected.ravel().tolist()

    session = onnxruntime.InferenceSession("policy.onnx")
    program = torch.export.load("policy.pt2").module()
    names = ["observation", "action_mask", "state_0"]
    state = [np.zeros((1, 16), "f")] if network == "gru" else []
    for observation, mask, action in zip(observations, masks, expected, strict=True):
        inputs = [observation[None], mask[None], *state]
        from_onnx, *state = session.run(None, dict(zip(names, inputs, strict=False)))
        from_torch = program(*map(torch.tensor, inputs))[0]
        assert from_onnx.ravel().tolist() == from_torch.ravel().tolist() == action.tolist()
    with pytest.raises(dp.UsageError, match="needs action masks"):
        policy.to_module()(torch.tensor(observations))


def test_headers_are_named_after_their_files_and_fit_in_one_program():
    plain, recurrent = policy_for(), policy_for(options={"network": "gru"})
    plain.export("Left-Arm.h")
    recurrent.export("2nd arm.h")
    found = run_c("""
#include "Left-Arm.h"
#include "2nd arm.h"
#include "2nd arm.h"
int main(void) {
    float observation[] = {1, 0, -1}, action[LEFT_ARM_ACTION_SIZE];
    policy_2nd_arm_state mine = {0};
    Left_Arm_act(observation, action);
    printf("%f ", (double)action[0]);
    policy_2nd_arm_act(observation, action);
    policy_2nd_arm_step(&mine, observation, action);
    printf("%f ", (double)action[0]);
}""")
    expected = [policy.act(np.float32([1, 0, -1]))[0] for policy in (plain, recurrent)]
    assert found == pytest.approx(expected, abs=1e-5)


def test_a_network_that_c_cannot_hold_is_refused():
    pictures = dp.make_toolbox(Spot)
    for policy in (
        policy_for(options={"network": Mixed()}),
        pictures.policy(pictures.individual()),
    ):
        with pytest.raises(dp.UsageError, match=r"export this policy as \.onnx"):
            policy.export("policy.h")
    assert not Path("policy.h").exists()


def test_c_export_needs_no_torch():
    policy_for(options={"network": "lstm"}).save("policy")
    script = "import sys, deap_policy as dp; dp.load_policy('policy').export('p.h'); "
    assert python("-c", script + "sys.exit('torch' in sys.modules)").returncode == 0


@pytest.mark.parametrize("name", ["policy.onnx", "policy.pt2"])
def test_exports_name_no_folder_of_their_author(name, tmp_path):
    policy_for(options={"network": Memory()}).export(tmp_path / name)
    content = Path(name).read_bytes()
    if name.endswith(".pt2"):
        with zipfile.ZipFile(name) as archive:
            content += b"".join(map(archive.read, archive.namelist()))
    for private in (ROOT, sys.prefix, tmp_path, '.py"', ".py:"):
        assert content.find(str(private).encode()) == -1, private


def test_the_header_says_where_each_part_of_an_observation_goes():
    parts = spaces.Dict({"soc": spaces.Box(0, 1, (2,)), "hour */": spaces.Discrete(3)})
    toolbox = dp.make_toolbox(lambda: Echo(parts), engine="gymnasium")
    toolbox.policy(toolbox.individual()).export("policy.h")
    comment = Path("policy.h").read_text().split("*/")[0]
    assert "[0] to [2]: observation.hour" in comment
    assert "[3] to [4]: observation.soc" in comment
