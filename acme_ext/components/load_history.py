"""Finds the window of load vectors that belongs to a transition, however late that is stored."""

from __future__ import annotations

import collections
import warnings
from collections.abc import Mapping
from typing import Any, NamedTuple

import acme
import numpy as np

from acme_ext.errors import InputWarning

_MAX_DECISIONS = 10_000  # Those that are never stored must not pile up.
_MIN_STEPS = 1_000


class _Decision(NamedTuple):
    observation: bytes
    action: int
    step: int
    window: np.ndarray


class LoadHistory(acme.Saveable):
    """The latest load vectors, and what was seen at each decision whose transition is still to come.

    A transition names only its own load vector, which many steps may share. So it is matched to its decision by its
    observation, and among equal observations by its two load vectors and its action.

    Attributes:
      recent: The current window, oldest first. It starts as zeros, and reads as zeros again once it is cleared.
    """

    def __init__(self, length: int, width: int, episode_steps: int) -> None:
        """Keeps windows of `length` vectors of `width` numbers, for an episode at least."""
        self._blank = np.zeros((length, width), np.float32)
        self.recent = collections.deque(self._blank.copy(), maxlen=length)
        self._windows = collections.deque([self.window()], maxlen=1 + max(episode_steps, _MIN_STEPS))
        self._decisions: collections.deque[_Decision] = collections.deque(maxlen=_MAX_DECISIONS)
        self._after_stored = self.window()
        self._step = self._delay = 0

    def window(self) -> np.ndarray:
        """Returns a copy of the current window."""
        return np.array([*self._blank[len(self.recent) :], *self.recent], np.float32)

    def append(self, load: np.ndarray) -> None:
        """Begins the next step."""
        self.recent.append(load)
        self._windows.append(self.window())
        self._step += 1

    def remember(self, observation: np.ndarray, action: int, window: np.ndarray) -> None:
        """Notes a decision of this step."""
        self._decisions.append(_Decision(observation.tobytes(), action, self._step, window))

    def windows(
        self, observation: np.ndarray, action: int, load: np.ndarray, next_load: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Returns the windows before and after a transition. A load that is a whole window is taken as it is."""
        window = self._claim(observation, action, load, next_load)
        if load.ndim == 2:
            window = load
        elif window is None:
            window = self._search(load, next_load)
        self._after_stored = next_load if next_load.ndim == 2 else _shifted(window, next_load)
        return window, self._after_stored

    def save(self) -> dict[str, Any]:
        return {
            "recent": self.window(),
            "windows": np.array(self._windows),
            "decisions": [(decision.observation.hex(), decision.action, decision.step) for decision in self._decisions],
            "seen": np.array([decision.window for decision in self._decisions]),
            "after_stored": self._after_stored,
            "step": self._step,
            "delay": self._delay,
        }

    def restore(self, state: Mapping[str, Any]) -> None:
        self.recent.extend(state["recent"])
        self._windows.clear()
        self._windows.extend(state["windows"])
        self._decisions.clear()
        for (observation, action, step), window in zip(state["decisions"], state["seen"], strict=True):
            self._decisions.append(_Decision(bytes.fromhex(observation), action, step, window))
        self._after_stored = state["after_stored"]
        self._step = state["step"]
        self._delay = state["delay"]

    def _claim(
        self, observation: np.ndarray, action: int, load: np.ndarray, next_load: np.ndarray
    ) -> np.ndarray | None:
        """Forgets the decision that fits best, if any had this observation, and returns its window."""
        key = observation.tobytes()
        fits = {
            index: (
                self._leads_to(decision.step, next_load) + _ends_with(decision.window, load),
                decision.action == action,
            )
            for index, decision in enumerate(self._decisions)
            if decision.observation == key
        }
        if not fits:
            return None
        best = max(fits.values())
        tied = {index: self._decisions[index] for index, fit in fits.items() if fit == best}
        index = self._pick({i: (decision.step, decision.window) for i, decision in tied.items()}, load)
        del self._decisions[index]
        return tied[index].window

    def _search(self, load: np.ndarray, next_load: np.ndarray) -> np.ndarray:
        """Finds the window of an action that was chosen elsewhere: among past steps, or else as a log's next row."""
        key = load.tobytes()
        found = {
            step: (step, window)
            for step, window in enumerate(self._windows, self._step + 1 - len(self._windows))
            if window[-1].tobytes() == key and self._leads_to(step, next_load)
        }
        if found and self._step:
            return found[self._pick(found, load)][1]
        if _ends_with(self._after_stored, load):
            return self._after_stored
        if self._step:
            _warn("follows no step that update_lstm was told of, so it is stored with a blank past")
        return _shifted(self._blank, load)

    def _leads_to(self, step: int, next_load: np.ndarray) -> bool:
        """Whether `next_load` came after `step`, or may have."""
        age = self._step - step
        return not 0 < age <= len(self._windows) or _ends_with(self._windows[-age], next_load)

    def _pick(self, candidates: Mapping[int, tuple[int, np.ndarray]], load: np.ndarray) -> int:
        """Of steps that fit equally well, takes the one that is about as old as the last certain match was."""
        ages = {key: self._step - step for key, (step, _) in candidates.items()}
        if len(ages) == 1:
            (self._delay,) = ages.values()
        elif load.ndim == 1 and len({window.tobytes() for _, window in candidates.values()}) > 1:
            _warn("fits several steps whose histories differ, so it may be stored with the wrong one")
        return min(ages, key=lambda key: abs(ages[key] - self._delay))


def _ends_with(window: np.ndarray, load: np.ndarray) -> bool:
    return (window if load.ndim == 2 else window[-1]).tobytes() == load.tobytes()


def _shifted(window: np.ndarray, load: np.ndarray) -> np.ndarray:
    return np.concatenate([window[1:], load[None]])


def _warn(problem: str) -> None:
    remedy = "Pass the whole window as lstm_s: np.array(agent.lstm_history), taken when the action is chosen."
    warnings.warn(f"A transition {problem}. {remedy}", InputWarning, stacklevel=2)
