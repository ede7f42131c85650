"""Tells an actor that hangs from one whose environment is slow."""

from __future__ import annotations

_LEAST_SECONDS = 30
_SECONDS_UNTRIED = 600  # Before any stretch of play has shown the environment's pace.
_SECONDS_TO_SET_UP = 60
_SLACK = 10
_USUAL_TEST_STEPS = 20_000


class Patience:
    """Allows a call many times as long as the slowest so far, and twice that after each actor that it gives up."""

    def __init__(self) -> None:
        self._longest = {"set_up": 0.0, "play": 0.0, "test": 0.0}
        self._seconds = 0.0
        self._steps = 0
        self._factor = 1

    def note(self, call: str, seconds: float, steps: int = 0) -> None:
        """Learns from a call that has ended."""
        self._longest[call] = max(self._longest[call], seconds)
        if steps:
            self._seconds += seconds
            self._steps += steps

    def limit(self, call: str) -> float:
        """Returns the seconds after which a call counts as hung."""
        if call == "set_up":  # The learner's own process has done the same work, so it is known to end.
            return self._factor * max(_SECONDS_TO_SET_UP, _SLACK * self._longest[call])
        if not self._steps:
            return self._factor * _SECONDS_UNTRIED
        # A test's episodes may grow as the policy improves, so the last test says little about the next.
        usual = _USUAL_TEST_STEPS * self._seconds / self._steps if call == "test" else 0
        return self._factor * max(_LEAST_SECONDS, usual, _SLACK * self._longest[call])

    def extend(self) -> None:
        """Doubles the limits, in case the last actor was only slow."""
        self._factor *= 2
