"""Atari games with the preprocessing of Mnih et al. 2015. They need the `atari` extra."""

from __future__ import annotations

import importlib.util
from typing import Any

import gymnasium
import numpy as np
from PIL import Image

from acme_ext.errors import InputError

_MOST_NO_OPS = 30
_FRAME_SKIP = 4
_SIDE = 84
_STACK = 4
_TIME_LIMIT = 27_000  # Half an hour of play.


def make(task: str, time_limit: int | None) -> gymnasium.Env:
    """Returns a game whose observations are uint8 `[4, 84, 84]`, oldest first, and whose rewards are its score."""
    if not importlib.util.find_spec("ale_py"):
        raise InputError('Atari games need ale-py. Install it with: pip install "acme-ext[atari]"')
    import ale_py  # Registers the games.

    ale_py.ALEInterface.setLoggerMode(ale_py.LoggerMode.Error)  # Or each copy prints a banner.
    game = gymnasium.make(
        task, frameskip=1, obs_type="grayscale", max_num_frames_per_episode=None, disable_env_checker=True
    )
    stacked = gymnasium.wrappers.FrameStackObservation(Preprocessing(game), _STACK)
    return gymnasium.wrappers.TimeLimit(stacked, time_limit or _TIME_LIMIT)


class Preprocessing(gymnasium.Wrapper):
    """Starts with 1 to 30 no-ops, repeats each action 4 times, and shows the maximum of the last two screens at 84x84.

    Gymnasium's own wrapper would need OpenCV.
    """

    def __init__(self, game: gymnasium.Env) -> None:
        super().__init__(game)
        self.observation_space = gymnasium.spaces.Box(0, 255, (_SIDE, _SIDE), np.uint8)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict[str, Any]]:
        self._screen, info = self.env.reset(seed=seed, options=options)
        for _ in range(self.np_random.integers(1, _MOST_NO_OPS + 1)):
            frame, _, terminated, truncated, info = self._advance(0)
            if terminated or truncated:
                self._screen, info = self.env.reset(options=options)
                frame = self._screen
        return _shrink(frame), info

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        score = 0.0
        for _ in range(_FRAME_SKIP):
            frame, reward, terminated, truncated, info = self._advance(action)
            score += reward
            if terminated or truncated:
                break
        return _shrink(frame), score, terminated, truncated, info

    def _advance(self, action: Any) -> tuple[Any, ...]:
        """Runs one frame. Many games draw an object only on every other one, hence the maximum."""
        previous = self._screen
        self._screen, *outcome = self.env.step(action)
        return np.maximum(previous, self._screen), *outcome


def _shrink(screen: np.ndarray) -> np.ndarray:
    return np.asarray(Image.fromarray(screen).resize((_SIDE, _SIDE), Image.Resampling.BILINEAR))
