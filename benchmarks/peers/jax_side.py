"""evosax and gymnax, and a lean rollout loop over gymnax's dynamics.

The lean loop skips gymnax's automatic resets, records nothing, stops when all episodes have ended,
and is spread over one XLA device for each core.
"""

import os

os.environ["XLA_FLAGS"] = f"--xla_force_host_platform_device_count={os.cpu_count()}"

from collections.abc import Callable
from functools import cache, partial
from itertools import pairwise
from typing import Any

import gymnax
import jax
import jax.numpy as jnp
import numpy as np
import optax
from evosax import algorithms
from evosax.problems import GymnaxProblem

from benchmarks.harness import median_seconds, timed

KEY = jax.random.key(0)


class MLP:
    """The policy, on a flat vector in the order of torch's parameters."""

    def __init__(self, env: str, hidden: tuple[int, ...], activation: str) -> None:
        self.env, self.params = gymnax.make(env)
        self.space = self.env.action_space(self.params)
        [inputs] = self.env.observation_space(self.params).shape
        self.shapes = list(pairwise([inputs, *hidden, getattr(self.space, "n", 1)]))
        self.size = sum((fan_in + 1) * width for fan_in, width in self.shapes)
        self.activation = getattr(jax.nn, activation)

    def split(self, vectors: Any) -> Any:
        """Return the (weight, bias) of each layer, so that no step has to cut them out."""
        layers, start = [], 0
        for fan_in, width in self.shapes:
            end = start + fan_in * width
            weight = vectors[..., start:end].reshape(*vectors.shape[:-1], width, fan_in)
            layers.append((jnp.swapaxes(weight, -1, -2), vectors[..., end : end + width]))
            start = end + width
        return layers

    def init(self, *_: Any) -> Any:
        """Return parameters, as a Flax module would."""
        return self.split(jnp.zeros(self.size))

    def apply(self, layers: Any, values: Any, _: Any = None) -> Any:
        """Return the action."""
        for weight, bias in layers[:-1]:
            values = self.activation(values @ weight + bias)
        values = values @ layers[-1][0] + layers[-1][1]
        return values.argmax() if hasattr(self.space, "n") else jnp.tanh(values) * self.space.high


@cache
def lean(env: str, hidden: tuple[int, ...], activation: str, episodes: int) -> Callable[..., Any]:
    """Return a function from (vectors, key) to mean returns and the count of live steps."""
    mlp = MLP(env, hidden, activation)

    def step(layers: Any, observation: Any, state: Any) -> Any:
        return mlp.env.step_env(KEY, state, mlp.apply(layers, observation), mlp.params)[:4]

    def play(vectors: Any, key: Any) -> Any:
        layers, shape = mlp.split(vectors), (len(vectors), episodes)
        starts = jax.vmap(mlp.env.reset_env, (0, None))(jax.random.split(key, episodes), mlp.params)
        starts = jax.tree.map(lambda x: jnp.broadcast_to(x, (len(vectors), *x.shape)), starts)

        def advance(carry: Any) -> Any:
            time, seen, alive, returns, steps = carry
            *seen, reward, ended = jax.vmap(jax.vmap(step, (None, 0, 0)))(layers, *seen)
            returns += reward.reshape(shape) * alive
            return time + 1, tuple(seen), alive & ~ended.reshape(shape), returns, steps + alive

        first = (0, starts, jnp.ones(shape, bool), jnp.zeros(shape), jnp.zeros(shape, int))
        limit = mlp.params.max_steps_in_episode
        *_, returns, steps = jax.lax.while_loop(
            lambda c: (c[0] < limit) & c[2].any(), advance, first
        )
        return returns.mean(1), steps.sum()

    spread = jax.pmap(play, in_axes=(0, None))

    def rollout(vectors: Any, key: Any) -> Any:
        returns, steps = spread(
            np.reshape(np.asarray(vectors), (jax.device_count(), -1, mlp.size)), key
        )
        return np.ravel(np.asarray(returns)), int(np.sum(np.asarray(steps)))

    return rollout


@cache
def native(env: str, hidden: tuple[int, ...], activation: str, episodes: int) -> Callable[..., Any]:
    """Return evosax's own evaluation, with its records of states left for XLA to drop."""
    mlp = MLP(env, hidden, activation)
    problem = GymnaxProblem(env, mlp, num_rollouts=episodes, use_normalize_obs=False)
    state = problem.init(KEY)
    return jax.jit(lambda vectors, key: problem.eval(key, mlp.split(vectors), state)[0])


@cache
def _native_seconds(size: int, *task: Any) -> tuple[float, float]:
    # Its scan has a fixed length, so its time does not depend on the weights.
    vectors = jax.random.normal(KEY, (size, MLP(*task[:3]).size)) / 4

    def work() -> None:
        native(*task)(vectors, KEY).block_until_ready()

    return timed(work), median_seconds(work)


def rollouts(env: str, hidden: list[int], activation: str, episodes: int, path: str) -> Any:
    """Return the live steps, and (cold, warm) seconds of the lean loop and of evosax."""
    task, vectors = (env, tuple(hidden), activation, episodes), np.load(path)
    work = partial(lean(*task), vectors, KEY)
    steps: list[int] = []
    cold = timed(lambda: steps.append(work()[1]))
    return steps[0], (cold, median_seconds(work)), _native_seconds(len(vectors), *task)


def search(
    name: str, size: int, parameters: int, sigma: float, evaluate: Any, seed: int = 0
) -> Callable[[], Any]:
    """Return a function that runs one more generation, and returns its fitness."""
    kind, first = getattr(algorithms, name), jnp.zeros(parameters)
    options = {"std_schedule": optax.constant_schedule(sigma)} if name == "SimpleGA" else {}
    if name == "RandomSearch":
        options = {"sampling_fn": lambda key: sigma * jax.random.normal(key, (parameters,))}
    algorithm = kind(population_size=size, solution=first, **options)
    if name == "SimpleGA":
        algorithm.elite_ratio = max(0.02, 10 / size)
    params, keys = (
        algorithm.default_params,
        iter(np.asarray(jax.random.split(jax.random.PRNGKey(seed), 9999))),
    )
    if name in ("SimpleGA", "DifferentialEvolution"):
        population = jax.random.normal(next(keys), (size, parameters)) / 4
        state = algorithm.init(KEY, population, jnp.zeros(size), params)
    else:
        state = algorithm.init(KEY, first, params)

    def generation() -> Any:
        nonlocal state
        key = next(keys)
        population, state = algorithm.ask(key, state, params)
        fitness = np.asarray(evaluate(population, key))
        state, _ = jax.block_until_ready(algorithm.tell(key, population, -fitness, state, params))
        return fitness

    return generation


def generations(name: str, width: int) -> list[float]:
    """Return the seconds of a Pendulum generation, on evosax's evaluation and on the lean loop."""
    task, seconds = ("Pendulum-v1", (width,), "relu", 3), []
    for evaluate in (native(*task), lambda vectors, key: lean(*task)(vectors, key)[0]):
        generation = search(name, 1000, MLP(*task[:3]).size, 0.1, evaluate)
        for _ in range(2):  # The second compiles too, as the types of the state settle.
            generation()
        seconds.append(median_seconds(generation, budget=0.4))
    return seconds
