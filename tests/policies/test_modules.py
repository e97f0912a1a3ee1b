"""Modules as people write them: each acts as it does in torch, or is told why it cannot."""

import threading
from types import SimpleNamespace

import cloudpickle
import numpy as np
import pytest
import torch
from torch import nn
from torch.distributions import Categorical
from torch.nn.utils import parametrizations

import deap_policy as dp
from tests.environments.tasks import Slider, toolbox_for
from tests.helpers import plain_returns, play

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning", "ignore::DeprecationWarning")


def net(forward=lambda self, x: self.head(self.body(x).tanh()), **attributes):
    module = type("Net", (nn.Module,), {"forward": forward})()
    module.body, module.head = nn.Linear(2, 6), nn.Linear(6, 3)
    for name, value in attributes.items():
        setattr(module, name, value)
    return module


def logits(module, x):
    return module.head(module.body(x).tanh())


def batched(module, x):
    return module(x[None])


def alone(module, x):
    return module(x)


def logging_forward(self, x):
    self.saved.append(outputs := logits(self, x))
    return outputs


# How to make each module, and how its author would call it on one observation.
MODULES = {
    "softmax over axis 0": (lambda: nn.Sequential(net(), nn.Softmax(0)), alone),
    "plain softmax over axis 0": (lambda: nn.Sequential(nn.Linear(2, 3), nn.Softmax(0)), alone),
    "indexes one observation": (
        lambda: net(lambda self, x: logits(self, torch.stack([x[1], x[0]]))),
        alone,
    ),
    "makes its own batch": (lambda: net(lambda self, x: logits(self, x.view(1, -1))), alone),
    "squeezes": (lambda: net(lambda self, x: logits(self, x).squeeze()), batched),
    "value first": (
        lambda: net(lambda self, x, greedy=False: (self.body(x)[:, :1], logits(self, x))),
        lambda module, x: module(x[None])[1],
    ),
    "rules out with -inf": (
        lambda: net(lambda self, x: logits(self, x).masked_fill(torch.arange(3) == 1, -np.inf)),
        batched,
    ),
    "float64": (lambda: net(lambda self, x: logits(self, x.double())).double(), batched),
    "no gradients": (lambda: net().requires_grad_(False), batched),
    "traced": (lambda: torch.jit.trace(net(), torch.zeros(1, 2)), batched),
    "old weight_norm": (lambda: net(body=nn.utils.weight_norm(nn.Linear(2, 6))), batched),
    "old spectral_norm": (lambda: net(body=nn.utils.spectral_norm(nn.Linear(2, 6))), batched),
    "spectral_norm": (lambda: net(body=parametrizations.spectral_norm(nn.Linear(2, 6))), batched),
    "lazy": (lambda: nn.Sequential(nn.LazyLinear(5), nn.ELU(), nn.LazyLinear(3)), batched),
    "a plain tensor": (
        lambda: net(lambda self, x: logits(self, x @ self.mix), mix=torch.randn(2, 2)),
        batched,
    ),
    "a frozen layer in a list": (
        lambda: net(
            lambda self, x: logits(self, self.fixed[0](x)),
            fixed=[nn.Linear(2, 2).requires_grad_(False)],
        ),
        batched,
    ),
    "returns a distribution": (
        lambda: net(lambda self, x: (Categorical(logits(self, x).softmax(-1)), x.sum())),
        lambda module, x: module(x)[0].probs,
    ),
    "keeps torch's generator": (lambda: net(seed=torch.default_generator), batched),
    "an LSTM without its state": (
        lambda: net(lambda self, x: self.head(self.body(x)[0]), body=nn.LSTM(2, 6)),
        batched,
    ),
    "keeps its outputs": (lambda: net(logging_forward, saved=[]), batched),
}


@pytest.mark.parametrize("kind", MODULES)
def test_a_module_acts_as_in_torch_also_in_a_worker_and_from_a_file(kind):
    make, call = MODULES[kind]
    torch.manual_seed(0)
    toolbox = toolbox_for(Slider, module := make())
    individual, other = toolbox.population(2)
    weights = [name for name in individual if "weight" in name]
    assert not any(torch.equal(individual[name], other[name]) for name in weights)
    found = toolbox.rollout([individual, other], range(3)).returns
    assert found == pytest.approx(plain_returns(toolbox, [individual, other], Slider, range(3)))

    policy, observations = toolbox.policy(individual), 3 * torch.randn(40, 2)
    module.eval().load_state_dict(individual, strict=False)
    expected = [int(call(module, each).argmax()) for each in observations]
    policy.save("policy")
    for same in (
        policy,
        cloudpickle.loads(cloudpickle.dumps(policy)),
        dp.load_policy("policy", make()),
    ):
        assert [same.act(each.numpy()) for each in observations] == expected
    assert policy.to_module()(observations).tolist() == expected


def test_a_module_for_one_observation_is_exported_for_batches():
    toolbox = toolbox_for(Slider, nn.Sequential(net(), nn.Softmax(0)))
    policy, observations = toolbox.policy(toolbox.individual()), 3 * torch.randn(9, 2)
    policy.export("policy.pt2")
    actions = torch.export.load("policy.pt2").module()(observations)
    assert actions.tolist() == [policy.act(each.numpy()) for each in observations]


def test_a_module_that_takes_an_array_acts_as_in_torch():
    module = net(lambda self, x: logits(self, torch.from_numpy(x).float().unsqueeze(0)))
    toolbox = toolbox_for(Slider, module)
    module.load_state_dict(individual := toolbox.individual())
    by_hand = SimpleNamespace(reset=id, act=lambda observation: module(observation).argmax())
    assert toolbox.rollout([individual], [0]).returns == play(by_hand, Slider, 0)[0]


def with_lambda():
    module = net(lambda self, x: self.run(x))
    module.run = lambda x: logits(module, x)
    return module


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: net(lambda self, x: self.more[0](x), more=[nn.Linear(2, 3)]), "ModuleList"),
        (with_lambda, "the original's layers"),
        (lambda: net(lock=threading.Lock()), "Cannot copy the network"),
        (lambda: net(lambda self, x: logits(self, x).numpy()), "ndarray, not a tensor"),
        (lambda: net(lambda self, x: {"logits": logits(self, x)}), "dict, not a tensor"),
        (lambda: net(lambda self, x: self.body(x)), r"the shape \(1, 6\)"),
        (lambda: net(lambda self, x: (x, self.body(x))), r"tuple that holds the shape \(1, 2\)"),
        (lambda: net(lambda self, x, h: (logits(self, x + h), x)), "first state of None"),
        (lambda: net(lambda self, x: logits(self, x.view(1, 2)).softmax(0)), "same outputs"),
        (lambda: net(lambda self, x: logits(self, x) + torch.rand(3)), "action_noise="),
    ],
)
def test_a_module_that_cannot_work_is_told_why(make, message):
    with pytest.raises(dp.UsageError, match=message):
        toolbox_for(Slider, make())


@pytest.mark.parametrize("kind", ["gru", "lstm"])
def test_a_built_in_recurrent_network_computes_what_torch_does(kind):
    toolbox = toolbox_for(Slider, kind, hidden=[5, 4])
    network = toolbox.policy(toolbox.individual()).blueprint.network
    weights, runner, state = 3 * network.draw(0, 0), network.runner(1), None
    module = network.module(weights).requires_grad_(False)
    runner.load(0, weights)
    for inputs in torch.randn(10, 1, 2, generator=torch.Generator().manual_seed(0)):
        expected, state = module(inputs, state)
        found = runner.forward(inputs.numpy(), np.zeros(1, int))
        assert found == pytest.approx(expected.numpy(), abs=1e-5)
