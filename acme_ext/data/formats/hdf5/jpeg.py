"""Frames that are stored as one JPEG image a row."""

from __future__ import annotations

import numpy as np

from acme_ext.data.formats.common import images
from acme_ext.data.formats.common.arrays import Stored

_START = b"\xff\xd8\xff\xe0\x00\x10JFIF"


def decoded(where: str, key: str, array: Stored) -> Stored:
    """Returns rows of JPEG bytes as uint8 images `[N, H, W]` or `[N, H, W, C]`, and any other array as it is."""
    is_ragged = array.dtype.kind == "O" and len(array.shape) == 1
    if not (is_ragged or (array.dtype == np.uint8 and len(array.shape) == 2)) or not array.nbytes:
        return array
    first = array.read(0, 1)[0]
    if isinstance(first, str) or not (is_ragged or bytes(first).startswith(_START)):
        return array

    def rows(start: int, stop: int) -> np.ndarray:
        # The first frame goes along, so that all have its size.
        frames = images.decode(where, key, [bytes(content) for content in (first, *array.read(start, stop))])[1:]
        return frames[..., 0] if frames.shape[-1] == 1 else frames

    return Stored((array.shape[0], *rows(0, 1).shape[1:]), np.dtype(np.uint8), rows)
