"""Text in whichever encoding it was saved."""

from __future__ import annotations

import codecs

_MARKS = {
    codecs.BOM_UTF8: "utf-8-sig",
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}


def as_utf8(content: bytes) -> bytes:
    """Returns text as UTF-8 with no byte-order mark. Unmarked text that is not UTF-8 is taken as Windows-1252."""
    for mark, encoding in _MARKS.items():
        if content.startswith(mark):
            return content.decode(encoding, "replace").encode()
    if content.isascii():
        return content
    try:
        content.decode()
    except UnicodeDecodeError as error:
        cut_short = error.reason == "unexpected end of data"
        return content.decode("utf-8" if cut_short else "cp1252", "replace").encode()
    return content
