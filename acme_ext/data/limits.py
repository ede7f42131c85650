"""Bounds on what a log may hold. They lie well above real use, and stop a damaged file from filling the memory."""

from __future__ import annotations

import os

from acme_ext.errors import InputError

MOST_COLUMNS = 20_000
MOST_ACTIONS = 10_000
MOST_CATEGORIES = 20_000
DEEPEST_NESTING = 16
LONGEST_RECORD = 2**30
"""The bytes of one line or record, which a reader has to hold at once."""

_UNPACKED_FLOOR, _UNPACKED_RATIO = 2**28, 250
_DECLARED_FLOOR, _DECLARED_RATIO = 2**30, 10_000


def check_columns(source: str, count: int) -> None:
    """Refuses too many columns or arrays."""
    if count > MOST_COLUMNS:
        raise InputError(
            f"{source} has {count:,} columns, and the limit is {MOST_COLUMNS:,}. Keep a long vector in one list cell."
        )


def check_actions(count: int) -> None:
    """Refuses too many discrete actions: every estimate holds a number for each in every row."""
    if count > MOST_ACTIONS:
        raise InputError(
            f"There are over {MOST_ACTIONS:,} discrete actions, which is the limit. If they are amounts, pass "
            "--action_type=continuous. Otherwise group them, or choose another column with --columns=action=NAME."
        )


def check_nesting(source: str, depth: int) -> None:
    """Refuses lists and dicts that lie too deep within each other."""
    if depth > DEEPEST_NESTING:
        raise InputError(f"{source} is nested more than {DEEPEST_NESTING} levels deep. Flatten it.")


def check_record(source: str, size: int) -> None:
    """Refuses a line or record that is too long."""
    if size > LONGEST_RECORD:
        raise InputError(f"{source} has a line or record of over {LONGEST_RECORD >> 20:,} MiB. Write shorter ones.")


def check_unpacked(source: str, packed: int, unpacked: int) -> None:
    """Refuses a compressed stream, given the bytes that have gone in and come out so far."""
    if unpacked > max(_UNPACKED_FLOOR, _UNPACKED_RATIO * packed):
        raise InputError(
            f"{source} unpacks to over {_UNPACKED_RATIO} times its size. If it is a real log, unpack it yourself first."
        )


def check_declared(source: str, stored: int, declared: int) -> None:
    """Refuses, before they are allocated, arrays that `stored` bytes could hardly hold."""
    if declared > max(_DECLARED_FLOOR, _DECLARED_RATIO * stored):
        raise InputError(
            f"{source} claims to hold {declared:,} bytes of data in {stored:,} bytes, which is past the limit of "
            f"{_DECLARED_RATIO:,} to 1. It may be damaged. If not, save it with less compression."
        )


def check_memory(source: str, size: int) -> None:
    """Refuses to hold more than half of the machine's memory at once."""
    if hasattr(os, "sysconf") and 2 * size > os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"):
        raise InputError(
            f"{source} takes over {size / 2**30:.1f} GiB, which is too much for this machine's memory. Save it as "
            "Parquet with each episode's rows together, and read it with stream_dataset, evaluate or train."
        )
