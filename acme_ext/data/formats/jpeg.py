"""Frames that are stored as one JPEG image a row."""

from __future__ import annotations

import io
import math
import warnings
from typing import Any

import numpy as np

from acme_ext.data.formats.arrays import Stored

_START = b"\xff\xd8\xff\xe0\x00\x10JFIF"


def decoded(array: Stored) -> Stored:
    """Returns rows of JPEG bytes as uint8 images `[N, H, W]` or `[N, H, W, C]`, and any other array as it is."""
    is_ragged = array.dtype.kind == "O" and len(array.shape) == 1
    if not (is_ragged or (array.dtype == np.uint8 and len(array.shape) == 2)) or not math.prod(array.shape):
        return array
    first = array.read(0, 1)[0]
    if isinstance(first, str) or (not is_ragged and bytes(first[: len(_START)]) != _START):
        return array
    shape = _shape(_open(first))

    def rows(start: int, stop: int) -> np.ndarray:
        frames = np.empty((stop - start, *shape), np.uint8)
        for index, content in enumerate(array.read(start, stop)):
            if _shape(image := _open(content)) != shape:
                raise ValueError(f"its images have the shapes {shape} and {_shape(image)}")
            frames[index] = image
        return frames

    return Stored((array.shape[0], *shape), np.dtype(np.uint8), rows)


def _open(content: Any) -> Any:
    """Reads an image's header only."""
    from PIL import Image

    try:
        with warnings.catch_warnings(action="error", category=Image.DecompressionBombWarning):
            return Image.open(io.BytesIO(content), formats=["JPEG"])
    except (Image.DecompressionBombWarning, Image.DecompressionBombError):
        raise ValueError("an image claims to have too many pixels") from None
    except Image.UnidentifiedImageError:
        raise ValueError("an image is not a whole JPEG") from None


def _shape(image: Any) -> tuple[int, ...]:
    channels = len(image.getbands())
    return (image.height, image.width) if channels == 1 else (image.height, image.width, channels)
