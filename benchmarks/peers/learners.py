"""Stable-Baselines3's PPO and pycma, each timed until it reaches a return. Imports do not count.

The clock stops for their evaluations, which is more than our own runs get.
"""

import time
from collections.abc import Callable
from typing import Any

import cma
import gymnasium as gym
import numpy as np
import torch
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecNormalize

Act = Callable[[np.ndarray], Any]

_TUNED = (
    *("batch_size", "n_steps", "gamma", "learning_rate", "ent_coef"),
    *("clip_range", "n_epochs", "gae_lambda", "max_grad_norm", "vf_coef"),
)
_WIDE = {"log_std_init": -2, "ortho_init": False, "activation_fn": torch.nn.ReLU}
_LANDER = {"n_steps": 1024, "gae_lambda": 0.98, "gamma": 0.999, "n_epochs": 4, "ent_coef": 0.01}


def _tuned(*values: float) -> dict[str, Any]:
    return dict(zip(_TUNED, values, strict=True))


# From Raffin's RL Baselines3 Zoo, where they are for earlier versions of these environments.
ZOO: dict[str, dict[str, Any]] = {
    "InvertedPendulum-v5": _tuned(64, 32, 0.999, 2.22425e-4, 1.37976e-7, 0.4, 5, 0.9, 0.3, 0.19816),
    "InvertedDoublePendulum-v5": _tuned(
        512, 128, 0.98, 1.55454e-4, 1.05057e-6, 0.4, 10, 0.8, 0.5, 0.695929
    ),
    "LunarLander-v3": _LANDER,
    "LunarLanderContinuous-v3": _LANDER,
    "Reacher-v5": _tuned(32, 512, 0.9, 1.04019e-4, 7.52585e-8, 0.3, 5, 1.0, 0.9, 0.950368),
    "Swimmer-v5": {"gamma": 0.9999},
    "Hopper-v5": _tuned(32, 512, 0.999, 9.80828e-5, 0.00229519, 0.2, 5, 0.99, 0.7, 0.835671)
    | {"policy_kwargs": _WIDE | {"net_arch": [256, 256]}},
}


def ppo(env: str, goal: float, seed: int, cap: float) -> float | None:
    """Return PPO's seconds to the goal, or None if they are over the cap."""
    torch.set_num_threads(1)  # Its batches are too small to gain from more.
    is_lander = ZOO[env] is _LANDER
    envs = make_vec_env(env, 16 if is_lander else 1, seed)
    scaled = VecNormalize(envs, norm_obs=not is_lander, norm_reward=not is_lander)
    scaled.gamma = ZOO[env]["gamma"]
    model = PPO("MlpPolicy", scaled, seed=seed, **ZOO[env])

    def improve() -> Act:
        model.learn(2048, reset_num_timesteps=False)
        return lambda seen: model.predict(scaled.normalize_obs(seen), deterministic=True)[0]

    return _seconds_to_goal(improve, gym.make(env), goal, cap)


def pycma(env: str, goal: float, seed: int, cap: float) -> float | None:
    """Do the same for pycma's defaults, a linear policy, and one whole episode for each sample."""
    made, generator = gym.make(env), np.random.default_rng(seed)
    space: Any = made.action_space
    is_discrete = isinstance(space, gym.spaces.Discrete)
    shape = (
        space.n if is_discrete else space.shape[0],
        gym.spaces.flatdim(made.observation_space) + 1,
    )
    strategy = cma.CMAEvolutionStrategy(
        np.zeros(np.prod(shape)), 0.5, {"seed": seed + 1, "verbose": -9}
    )

    def policy(vector: np.ndarray) -> Act:
        weights, biases = vector.reshape(shape)[:, :-1], vector.reshape(shape)[:, -1]
        if is_discrete:
            return lambda seen: int(np.argmax(weights @ seen + biases))
        return lambda seen: (weights @ seen + biases).clip(space.low, space.high)

    def improve() -> Act:
        samples, episode = strategy.ask(), int(generator.integers(3_000_000, 2**31))
        strategy.tell(samples, [-_play(made, policy(each), episode) for each in samples])
        return policy(strategy.mean)

    return _seconds_to_goal(improve, made, goal, cap)


def _seconds_to_goal(
    improve: Callable[[], Act], env: gym.Env[Any, Any], goal: float, cap: float
) -> float | None:
    spent = checked = 0.0
    while spent < cap:
        started = time.perf_counter()
        act = improve()
        spent += time.perf_counter() - started
        if spent > 1.1 * checked:
            checked = spent
            if spent < cap and _reaches(env, act, goal):
                return spent
    return None


def _reaches(env: gym.Env[Any, Any], act: Act, goal: float) -> bool:
    """Say whether the mean of 30 episodes reaches the goal. A hopeless policy plays fewer."""
    returns: list[float] = []
    for seed in range(2_000_000, 2_000_030):
        returns.append(_play(env, act, seed))
        if len(returns) > 2 and np.mean(returns) + 3 * np.std(returns) / len(returns) ** 0.5 < goal:
            return False
    return bool(np.mean(returns) >= goal)


def _play(env: gym.Env[Any, Any], act: Act, seed: int) -> float:
    (seen, _), total, has_ended = env.reset(seed=seed), 0.0, False
    while not has_ended:
        seen, reward, terminated, truncated, _ = env.step(act(seen))
        total, has_ended = total + float(reward), terminated or truncated
    return total
