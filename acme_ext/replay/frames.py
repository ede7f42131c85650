"""Keeps each frame of an image once, however many stacks and transitions show it."""

from __future__ import annotations

import heapq
from typing import Any

import numpy as np

from acme_ext.networks.layers.images import layout


class Frames:
    """Trades images for the numbers of their frames, and back. A frame is one channel, in the image's own dtype.

    Frames are matched by content, so this needs to know nothing of stacking, episodes or n-step returns.

    Attributes:
      depth: The number of frames in an image.
    """

    def __init__(self, spec: Any) -> None:
        found = layout(spec.shape, spec.dtype)
        assert found is not None, "Callers check `layout`."
        before, height, width, after = found
        self.depth = before * after
        self._spec = spec
        self._before = before
        self._pixels = height * width
        self._after = after
        self._blank = bytes(self._pixels * spec.dtype.itemsize)
        self.clear()

    def clear(self) -> None:
        """Forgets every frame."""
        self.restore(np.zeros((0, 0), np.uint8), np.zeros(0, np.int32))

    def put(self, image: np.ndarray) -> np.ndarray:
        """Holds the frames of one image until `drop`, and returns their numbers `[depth]`."""
        planes = image.reshape(self._before, self._pixels, self._after).swapaxes(1, 2)
        return np.array([self._hold(plane.tobytes()) for group in planes for plane in group], np.int32)

    def drop(self, numbers: np.ndarray) -> None:
        """Undoes one `put`. A frame that no other image shows is forgotten."""
        for number in numbers.tolist():
            self._uses[number] -= 1
            if not self._uses[number]:
                del self._numbers[self._frames[number]]
                self._frames[number] = self._blank
                heapq.heappush(self._free, number)

    def get(self, numbers: np.ndarray) -> np.ndarray:
        """Returns the images `[B, ...]` that the numbers `[B, depth]` stand for."""
        joined = bytearray().join([self._frames[number] for number in numbers.ravel().tolist()])
        planes = np.frombuffer(joined, self._spec.dtype).reshape(-1, self._after, self._pixels)
        if self._after > 1:  # Several times faster than a transposed copy.
            planes = np.stack([planes[:, channel] for channel in range(self._after)], axis=-1)
        return planes.reshape(-1, *self._spec.shape)

    def save(self) -> np.ndarray:
        """Returns the bytes of each frame, in the row of its number."""
        return np.frombuffer(b"".join(self._frames), np.uint8).reshape(-1, len(self._blank))

    def restore(self, frames: np.ndarray, numbers: np.ndarray) -> None:
        """Goes on from what `save` returned, given all the numbers from `put` that had not been dropped."""
        self._uses: list[int] = np.bincount(numbers.ravel(), minlength=len(frames)).tolist()
        self._frames = [frame.tobytes() for frame in frames]
        self._numbers = {frame: number for number, frame in enumerate(self._frames) if self._uses[number]}
        self._free = [number for number, uses in enumerate(self._uses) if not uses]

    def _hold(self, frame: bytes) -> int:
        if frame not in self._numbers:
            if not self._free:
                self._free.append(len(self._frames))
                self._frames.append(self._blank)
                self._uses.append(0)
            self._numbers[frame] = number = heapq.heappop(self._free)
            self._frames[number] = frame
        number = self._numbers[frame]
        self._uses[number] += 1
        return number
