"""One message for the many ways in which a library, or a missing field, shows that a file is damaged."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

from acme_ext.data.formats.common.file import DAMAGE
from acme_ext.errors import InputError


@contextlib.contextmanager
def explaining(name: str, format_name: str, *others: type[Exception]) -> Iterator[None]:
    """Turns what reading a damaged file raises, the `others` included, into an `InputError`."""
    expected: tuple[type[Exception], ...] = (*DAMAGE, LookupError, TypeError, OverflowError, MemoryError, *others)
    try:
        yield
    except InputError:
        raise
    except expected as error:
        cause = str(error).strip().rstrip(".") or type(error).__name__
        if isinstance(error, KeyError) and cause.strip("'").isidentifier():
            cause = f"it lacks {cause}"
        raise InputError(f"{name} cannot be read as {format_name}: {cause}. Copy or export it again.") from None
