"""Semantic versions, ordered as the Lifecycle Agent orders releases."""

from __future__ import annotations

import re

_NUMBER = r"(0|[1-9][0-9]{0,8})"
_WORDS = r"[0-9A-Za-z-]{1,40}(?:\.[0-9A-Za-z-]{1,40}){0,20}"
_VERSION = re.compile(rf"{_NUMBER}\.{_NUMBER}\.{_NUMBER}(?:-({_WORDS}))?(?:\+{_WORDS})?")

Order = tuple[int, int, int, bool, list[tuple[bool, int, str]]]


def order(version: str) -> Order | None:
    """A key to compare by, or None for what is no semantic version."""
    if not (match := _VERSION.fullmatch(version)):
        return None
    major, minor, patch, early = match.groups()
    words = [(False, int(word), "") if word.isdigit() else (True, 0, word) for word in (early or "").split(".")]
    return int(major), int(minor), int(patch), not early, words
