"""Reads a pickle of one plain NumPy array without unpickling it.

The opcodes are followed into a tree of inert values, in which a function is only its name. That tree must be one of
the two that NumPy writes.
"""

from __future__ import annotations

import dataclasses
import itertools
import pickletools
import re
from typing import Any

import numpy as np

_MOST_OPCODES = 400  # An array takes about 60, and one more for each axis.
_LITERAL = re.compile(r"BININT[12]?|LONG1|(SHORT_)?BIN(STRING|BYTES|UNICODE)8?|BYTEARRAY8")
_CONSTANTS = {"NONE": None, "NEWTRUE": True, "NEWFALSE": False, "EMPTY_TUPLE": ()}
_PLAIN_TYPE = re.compile(r"[<>|=](b1|[iu][1248]|f[248])")


class NotAnArrayError(ValueError):
    """A pickle holds something other than one array of numbers."""


@dataclasses.dataclass
class _Call:
    """A call that a pickle asks for, and the state that it would then give the result."""

    function: Any
    arguments: Any
    state: Any = None


def read_array(content: bytes) -> np.ndarray:
    """Returns the array in a pickle of protocol 2 to 5. Raises `ValueError` on anything else."""
    try:
        match _parse(content):
            case _Call("numpy.multiarray._reconstruct", ("numpy.ndarray", _, _), (1, shape, kind, by_column, data)):
                return _array(data, kind, shape, "F" if by_column else "C")
            case _Call("numpy.numeric._frombuffer", (data, kind, shape, "C" | "F" as order), None):
                return _array(data, kind, shape, order)
            case _Call("numpy.numeric._frombuffer", (data, kind, shape, "K", axes), None):
                return _array(data, kind, shape, "C").transpose(axes)
    except (LookupError, TypeError, OverflowError) as error:
        raise ValueError("a pickled array is damaged") from error
    raise NotAnArrayError


def _array(data: Any, kind: Any, shape: Any, order: Any) -> np.ndarray:
    match data:
        case _Call("_codecs.encode", (str(text), "latin1"), None) | str(text):  # Protocol 2 has no bytes.
            data = text.encode("latin-1")
        case _Call("__builtin__.bytes" | "builtins.bytes", (), None):
            data = b""
    match kind:
        case _Call("numpy.dtype", (str(code), _, _), (_, str(ends), None, None, None, *_)) if _PLAIN_TYPE.fullmatch(
            ends + code
        ):
            return np.frombuffer(data, ends + code).reshape(shape, order=order)
    raise NotAnArrayError


def _parse(content: bytes) -> Any:
    stack: list[Any] = []
    marks: list[int] = []
    memo: dict[Any, Any] = {}

    def pop(start: int) -> tuple[Any, ...]:
        items = tuple(stack[start:])
        del stack[start:]
        return items

    for opcode, argument, _ in itertools.islice(pickletools.genops(content), _MOST_OPCODES):
        match opcode.name:
            case "PROTO" | "FRAME":
                pass
            case name if _LITERAL.fullmatch(name) or name in _CONSTANTS:
                stack.append(_CONSTANTS.get(name, argument))
            case "MARK":
                marks.append(len(stack))
            case "TUPLE":
                stack.append(pop(marks.pop()))
            case "TUPLE1" | "TUPLE2" | "TUPLE3":
                stack.append(pop(-int(opcode.name[-1])))
            case "MEMOIZE" | "BINPUT" | "LONG_BINPUT":
                memo[len(memo) if argument is None else argument] = stack[-1]
            case "BINGET" | "LONG_BINGET":
                stack.append(memo[argument])
            case "GLOBAL" | "STACK_GLOBAL":
                dotted = ".".join(pop(-2) if argument is None else argument.split(" "))
                stack.append(re.sub(r"^numpy\._?core\.", "numpy.", dotted))
            case "REDUCE":
                stack.append(_Call(*pop(-2)))
            case "BUILD" if isinstance(stack[-2], _Call):
                state = stack.pop()
                stack[-1].state = state
            case "STOP" if len(stack) == 1:
                return stack[0]
            case _:
                break
    raise NotAnArrayError
