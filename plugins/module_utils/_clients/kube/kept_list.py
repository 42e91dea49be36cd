"""A long list as the server sent it, and the objects that have changed since. It is kept compressed."""

from __future__ import annotations

import heapq
import json
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from ..._core.data import Json
from .kinds import name_of, namespace_of

# By NAMESPACE/NAME, what tells one state of an object from every other.
Versions = dict[str, str]

# About what Python needs for an entry of `Versions`.
_ENTRY_BYTES = 250


def packed(data: bytes) -> bytes:
    return zlib.compress(data, 1)


def versions_of(objects: Iterable[Json]) -> Versions:
    return {_key_of(obj): f"{obj['metadata']['uid']} {obj['metadata']['resourceVersion']}" for obj in objects}


@dataclass(frozen=True)
class KeptList:
    pages: Sequence[bytes]
    # An object of the pages that is not among these has been deleted.
    versions: Versions
    # What is new, or replaces an object of the pages.
    changed: Mapping[str, bytes] = field(default_factory=dict)

    @cached_property
    def size(self) -> int:
        return sum(map(len, (*self.pages, *self.changed.values()))) + _ENTRY_BYTES * len(self.versions)

    def items(self) -> Iterator[Json]:
        """In the server's order. Each reader gets objects of its own."""
        listed = (obj for page in self.pages for obj in json.loads(zlib.decompress(page)).get("items") or ())
        unchanged = (obj for obj in listed if (key := _key_of(obj)) in self.versions and key not in self.changed)
        changed = (json.loads(zlib.decompress(data)) for _, data in sorted(self.changed.items()))
        return heapq.merge(unchanged, changed, key=_key_of)

    def outdated(self, present: Versions) -> list[tuple[str, str]]:
        """The name and namespace of each object that the server has in another state than this list."""
        keys = (key.partition("/") for key, version in present.items() if self.versions.get(key) != version)
        return [(name, namespace) for namespace, _, name in keys]

    def updated(self, present: Versions, fetched: Sequence[Json]) -> KeptList:
        """`fetched` has those of the outdated objects that still exist."""
        versions = {key: version for key, version in self.versions.items() if present.get(key) == version}
        changed = {key: data for key, data in self.changed.items() if key in versions}
        changed |= {_key_of(obj): packed(json.dumps(obj).encode()) for obj in fetched}
        return KeptList(self.pages, versions | versions_of(fetched), changed)


def _key_of(obj: Json) -> str:
    return f"{namespace_of(obj)}/{name_of(obj)}"
