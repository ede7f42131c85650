"""Images that a log stores encoded."""

from __future__ import annotations

import io
import warnings
from collections.abc import Sequence

import numpy as np

from acme_ext.data import limits
from acme_ext.errors import InputError

_MODES = {1: "L", 2: "LA", 3: "RGB", 4: "RGBA"}


def is_encoded(content: bytes) -> bool:
    """Returns whether bytes start like a PNG or JPEG file. Raw pixels may start with a JPEG's first three."""
    return content.startswith(b"\x89PNG\r\n\x1a\n") or (content[:3] == b"\xff\xd8\xff" and content[-2:] == b"\xff\xd9")


def decode(where: str, key: str, files: Sequence[bytes], channels: int | None = None) -> np.ndarray:
    """Returns images of one size as `[N, H, W, C]`: uint8, or uint16 for grey of that depth.

    Args:
      where: What messages call the record.
      key: What they call the images.
      files: At least one PNG, JPEG, BMP or GIF file.
      channels: The number to convert to. By default, that of the first image.
    """
    from PIL import Image, UnidentifiedImageError

    frames: list[np.ndarray] = []
    try:
        with warnings.catch_warnings(action="error", category=Image.DecompressionBombWarning):
            for content in files:
                image = Image.open(io.BytesIO(content), formats=("PNG", "JPEG", "BMP", "GIF"))
                if not frames:
                    size = image.size
                    channels = channels or (3 if image.mode == "P" else len(image.getbands()))
                    decoded = len(files) * image.width * image.height * channels
                    limits.check_declared(where, sum(map(len, files)), decoded)
                    limits.check_memory(where, decoded)
                elif image.size != size:
                    raise InputError(f"In {where}, the images of {key!r} differ in size. Resize them to one.")
                deep = image.mode.startswith("I") and channels == 1
                frames.append(
                    np.asarray(image, np.uint16) if deep else np.asarray(image.convert(_MODES[channels or 0]))
                )
    except InputError:
        raise
    except Exception as error:  # Pillow's decoders raise many types.
        cause = "its format is unknown" if isinstance(error, UnidentifiedImageError) else str(error).rstrip(".")
        raise InputError(f"In {where}, an image of {key!r} cannot be decoded: {cause}. Export it again.") from None
    return np.stack(frames).reshape(len(files), size[1], size[0], -1)
