"""Masking secrets in what leaves a run.

A long secret is masked wherever it stands. A weak one, such as `edge`, is also a part of many names and words, so it is
masked only where it stands alone in a sentence.
"""

from __future__ import annotations

import base64
import html
import json
import re
from collections.abc import Iterator
from typing import Any
from urllib.parse import quote, quote_plus

MASK = "********"
_SHORTEST_STRONG = 8
_LONGEST_WORD = 15
# Secrets are indexed by this many of their first characters.
_HEAD = 4
# The fields that say what a row is about. Later runs and other programs go by them.
_NAMING_FIELD = re.compile(
    r"(\w+_)?(name|host|site|node|id|object|namespace|owner|group|wave|code|kind|outcome|status|time)s?"
    r"|order|after|begun|already_finished|packed"
)
_SENTENCE_FIELDS = frozenset(["msg", "message", "why", "reason", "park", "failure", "cause", "stdout", "stderr"])
_SENTENCE = re.compile(r"[\s=]|://")
_JOINED_BEFORE = re.compile(r"[^\W_][-_.]?\Z")
_JOINED_AFTER = re.compile(r"[-_./]?[^\W_]")
# These end in a letter or a digit, and are no part of the next word: -P, an escape, and a terminal's colour.
_WORD_BREAK = re.compile(r"(?:(?<![\w-])-[A-Za-z]|\\[nrt]|%[0-9A-F]{2}|\x1b\[[\d;]*m)\Z")
_LOOK_BACK = 16


class Masker:
    """The secrets that are known so far. Threads may share it."""

    def __init__(self) -> None:
        self._secrets: set[str] = set()
        self._forms: list[str] = []
        self._short_forms: list[str] = []
        self._by_head: dict[str, list[str]] = {}

    def add(self, *secrets: object) -> list[str]:
        """Returns those that were new."""
        texts = (str(secret).strip() for secret in secrets if secret)
        new = [text for text in dict.fromkeys(texts) if text.strip("*") and text not in self._secrets]
        for form in {form for secret in new for form in forms_of(secret)}:
            self._forms.append(form)
            if len(form) < _HEAD:
                self._short_forms.append(form)
            else:
                self._by_head.setdefault(form[:_HEAD], []).append(form)
        self._secrets.update(new)
        return new

    def masked(self, value: Any) -> Any:
        """A copy of a text, or of plain data. The names in data stay as they are."""
        if not self._forms:
            return value
        return self._text(value, is_sentence=True) if isinstance(value, str) else self._field("", value)

    def _field(self, key: str, value: Any) -> Any:
        if isinstance(value, dict):
            return {name: self._field(str(name), item) for name, item in value.items()}
        if isinstance(value, (list, tuple)):
            return [self._field(key, item) for item in value]
        if not isinstance(value, str) or (_NAMING_FIELD.fullmatch(key) and "://" not in value):
            return value
        return self._text(value, is_sentence=key in _SENTENCE_FIELDS or bool(_SENTENCE.search(value)))

    def _text(self, text: str, is_sentence: bool) -> str:
        spans = [
            found.span()
            for form in self._forms_in(text)
            for found in re.finditer(re.escape(form), text)
            if not is_weak(form) or (is_sentence and _stands_alone(text, *found.span()))
        ]
        pieces, done = [], 0
        # Secrets that overlap get one mask, so that no rest of either shows.
        for start, end in sorted(spans):
            if start >= done:
                pieces += [text[done:start], MASK]
            done = max(done, end)
        return "".join([*pieces, text[done:]])

    def _forms_in(self, text: str) -> list[str]:
        candidates = self._forms
        # A fleet has thousands of secrets, and most texts are short.
        if len(candidates) > min(len(text), 500):
            heads = {text[start : start + _HEAD] for start in range(len(text))}
            candidates = [*self._short_forms, *(form for head in heads for form in self._by_head.get(head, ()))]
        return [form for form in candidates if form in text]


def is_weak(secret: str) -> bool:
    """Whether it may well occur in a text by chance."""
    is_a_word = secret.isalpha() and secret[1:].islower() and len(secret) <= _LONGEST_WORD
    return is_a_word or len(secret) < _SHORTEST_STRONG


def forms_of(secret: str) -> set[str]:
    """The secret as programs print it."""
    raw = secret.encode(errors="replace")
    forms = {secret, base64.b64encode(raw).decode(), *_within_base64(raw)}
    if secret.isascii() and secret.isalnum():
        return forms
    forms |= {quote(raw), quote(raw, safe=""), quote_plus(raw), html.escape(secret), repr(secret)[1:-1]}
    # Between a shell's quotes, or YAML's, and after its backslashes.
    forms |= {secret.replace("'", apostrophe) for apostrophe in ("'\\''", "'\"'\"'", "''")}
    forms |= {re.sub(special, r"\\\g<0>", secret) for special in (r'[$`"\\]', r"""[\s'"\\|&;()<>!{}*\[\]?^$`,]""")}
    # Our messages are put on one line, and a key may be printed line by line.
    forms.add(" ".join(secret.split()))
    forms |= {line for line in map(str.strip, secret.splitlines()) if len(line) > _LONGEST_WORD}
    # Ansible prints any of these in JSON, in which a program's own JSON is escaped again.
    for _ in range(2):
        forms |= {json.dumps(form, ensure_ascii=escaped)[1:-1] for form in forms for escaped in (True, False)}
    return forms


def _within_base64(raw: bytes) -> Iterator[str]:
    """What it becomes inside a longer text in Base64, such as a basic login, for each of its three alignments."""
    for skipped in range(3):
        whole_groups = (len(raw) - skipped) // 3
        if whole_groups >= 2:
            yield base64.b64encode(raw[skipped : skipped + 3 * whole_groups]).decode()


def _stands_alone(text: str, start: int, end: int) -> bool:
    before = text[max(0, start - _LOOK_BACK) : start]
    begins_a_word = not _JOINED_BEFORE.search(before) or bool(_WORD_BREAK.search(before))
    return begins_a_word and not _JOINED_AFTER.match(text, end)
