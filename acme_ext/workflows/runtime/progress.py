"""Progress bars on standard error."""

from __future__ import annotations

import sys

import tqdm


def progress_bar(label: str, total: float, show: bool, done: float = 0) -> tqdm.tqdm:
    """Returns a bar that clears itself. Where standard error is a file, it is redrawn only every ten seconds."""
    return tqdm.tqdm(
        desc=label,
        total=total,
        initial=done,
        bar_format="{l_bar}{bar}| {elapsed}<{remaining}{postfix}",
        mininterval=0.1 if sys.stderr.isatty() else 10,
        miniters=0,
        disable=not show,
        leave=False,
    )
