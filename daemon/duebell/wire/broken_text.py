"""Mends JSON whose text was cut in the middle of a character, as happens to shortened error messages."""

import re

_HIGH = rb"[dD][89abAB][0-9a-fA-F]{2}"
_LOW = rb"[dD][c-fC-F][0-9a-fA-F]{2}"
_LONE_SURROGATE = re.compile(rb"\\u(?:%b(?!\\u%b)|(?<!\\u%b\\u)%b)" % (_HIGH, _LOW, _HIGH, _LOW))
_MOST_BACKSLASHES = 250_000
"""Millions of escapes would hold up the event loop for over a second, so such JSON stays broken."""


def replace_broken_characters(json: bytes) -> bytes:
    """Lone surrogates and bytes that are not UTF-8 become U+FFFD."""
    return _without_lone_surrogates(json, "\ufffd".encode()).decode(errors="replace").encode()


def drop_broken_characters(json: bytes) -> bytes:
    return _without_lone_surrogates(json, b"").decode(errors="ignore").encode()


def _without_lone_surrogates(json: bytes, replacement: bytes) -> bytes:
    if b"\0" in json:
        return json  # It is not JSON anyway.
    if json.count(b"\\") > _MOST_BACKSLASHES:
        return json
    # With escaped backslashes out of the way, every backslash that is left starts an escape.
    return _LONE_SURROGATE.sub(replacement, json.replace(b"\\\\", b"\0")).replace(b"\0", b"\\\\")
