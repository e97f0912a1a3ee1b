"""Films of policies, made without a display."""

import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from itertools import zip_longest
from pathlib import Path

import gymnasium as gym
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from deap_policy.environments.generators import seeded
from deap_policy.environments.making import Env, Environment, EnvSource, resolve
from deap_policy.environments.names import Wrap
from deap_policy.environments.probing import probe
from deap_policy.environments.recorded import recorded_task
from deap_policy.evaluation.seeds import TEST_SEEDS
from deap_policy.policies.policy import Policy, as_policy
from deap_policy.support.errors import (
    UsageError,
    check_choice,
    check_count,
    import_extra,
    missing_extra,
)
from deap_policy.support.storage import PathLike, prepare_path

FORMATS = (".gif", ".mp4")

_PANEL_WIDTH, _CAPTION_HEIGHT = 400, 28
_GIF_FPS = 25  # Browsers slow down GIFs that ask for much more.
_LONGEST_GIF = 1500  # Frames; a GIF is assembled in memory.


def record(
    policy: Policy | PathLike,
    path: PathLike,
    env: EnvSource | None = None,
    *,
    untrained: bool = False,
    seed: int = TEST_SEEDS[0],
    max_steps: int | None = None,
    env_kwargs: Mapping[str, object] | None = None,
    wrappers: Sequence[Wrap | str] | None = None,
) -> float:
    """Film one episode as GIF or MP4, and return the policy's return in it.

    Args:
        policy: The policy, or its path.
        path: A file that ends in `.gif` or `.mp4`.
        env: An id, a class, or a function that takes `render_mode`; by default the policy's own.
        untrained: Whether to show the same network with random weights beside it.
        seed: The episode's seed; by default the first test seed.
        max_steps: Where to cut the film short.
        env_kwargs: Arguments for the environment, beside or in place of the recorded ones.
        wrappers: The wrappers, if they need your own code; by default the recorded ones.
    """
    policy, path = as_policy(policy), prepare_path(path)
    check_choice("The film's file ending", path.suffix.lower(), FORMATS)
    seed = check_count("seed", seed, 0)
    # Both libraries read these when they are first imported.
    os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")
    if sys.platform == "linux":
        os.environ.setdefault("MUJOCO_GL", "egl")
        if not os.environ.keys() & {"DISPLAY", "WAYLAND_DISPLAY"}:
            os.environ.setdefault("SDL_VIDEODRIVER", "dummy")
    task = recorded_task(policy.environment, env, env_kwargs, wrappers)
    environment = resolve(*task, policy.blueprint.action_mask)
    policy.blueprint.check_fit(environment.observation_space, environment.action_space)
    environment = probe(environment, policy.blueprint).applied_to(environment)
    steps = environment.max_steps if max_steps is None else check_count("max_steps", max_steps)
    cast = {"trained" if untrained else "": policy}
    if untrained:
        weights = policy.blueprint.network.draw(0.1, 0)
        cast = {"untrained": Policy(policy.blueprint, weights, policy.scaling, {}), **cast}

    returns: dict[str, float] = {}
    with ExitStack() as stack, seeded(seed):
        envs = [stack.enter_context(_rendering(environment)) for _ in cast]
        fps = envs[0].metadata.get("render_fps") or 30
        stride = max(1, round(fps / _GIF_FPS)) if path.suffix.lower() == ".gif" else 1
        reels = [
            _panels(name, cast[name], own, seed, min(steps, environment.max_steps), stride, returns)
            for name, own in zip(cast, envs, strict=True)
        ]
        _write(_side_by_side(reels), path, fps / stride)
    return returns[list(cast)[-1]]


def _rendering(environment: Environment) -> Env:
    try:
        return environment.make(render_mode="rgb_array")
    except TypeError as error:
        raise UsageError(
            'To be filmed, the environment must take render_mode="rgb_array".'
        ) from error


def _panels(
    name: str,
    policy: Policy,
    env: Env,
    seed: int,
    limit: int,
    stride: int,
    returns: dict[str, float],
) -> Iterator[np.ndarray]:
    observation, _ = env.reset(seed=seed)
    policy.reset(seed)
    returns[name], steps, has_ended = 0.0, 0, False
    while True:
        if has_ended or steps % stride == 0:
            yield _captioned(
                _render(env), f"{name}   step {steps}   return {returns[name]:.0f}".strip()
            )
        if has_ended:
            return
        seen = observation if policy.blueprint.action_mask else (observation,)
        observation, reward, terminated, truncated, _ = env.step(policy.act(*seen))
        returns[name], steps = returns[name] + float(reward), steps + 1
        has_ended = terminated or truncated or steps >= limit


def _render(env: Env) -> np.ndarray:
    try:
        frame = env.render()
    except gym.error.DependencyNotInstalled as error:
        raise missing_extra("Filming this environment", "video") from error
    except NotImplementedError:
        frame = None
    if not isinstance(frame, np.ndarray):
        raise UsageError("To be filmed, the environment's render() must return an RGB array.")
    return frame


def _captioned(frame: np.ndarray, caption: str) -> np.ndarray:
    height = 2 * round(frame.shape[0] * _PANEL_WIDTH / frame.shape[1] / 2)  # MP4 needs even sides.
    panel = Image.new("RGB", (_PANEL_WIDTH, height + _CAPTION_HEIGHT), "#20242c")
    panel.paste(Image.fromarray(frame).resize((_PANEL_WIDTH - 2, height)), (1, _CAPTION_HEIGHT))
    ImageDraw.Draw(panel).text((8, 5), caption, "white", ImageFont.load_default(15))
    return np.asarray(panel)


def _side_by_side(reels: list[Iterator[np.ndarray]]) -> Iterator[np.ndarray]:
    shown = [next(reel) for reel in reels]
    yield np.hstack(shown)
    for panels in zip_longest(*reels):  # An episode that has ended keeps its last picture.
        shown = [old if new is None else new for old, new in zip(shown, panels, strict=True)]
        yield np.hstack(shown)


def _write(frames: Iterator[np.ndarray], path: Path, fps: float) -> None:
    if path.suffix.lower() == ".mp4":
        import_extra("imageio_ffmpeg", "video")
        imageio = import_extra("imageio.v2", "video")
        with imageio.get_writer(path.absolute(), fps=fps, macro_block_size=2) as writer:
            for frame in frames:
                writer.append_data(frame)
        return
    pictures = []
    for frame in frames:
        pictures.append(Image.fromarray(frame).quantize(64, Image.Quantize.FASTOCTREE))
        if len(pictures) > _LONGEST_GIF:
            raise UsageError(f"A GIF holds {_LONGEST_GIF} frames: use .mp4, or lower max_steps.")
    pictures[0].save(path, save_all=True, append_images=pictures[1:], duration=1000 / fps, loop=0)
