"""A store in a cluster."""

from __future__ import annotations

import base64
import contextlib
import gzip
import zlib
from collections.abc import Iterator

from ..._clients.kube import lease
from ..._clients.kube.cluster import Cluster
from ..._clients.kube.kinds import CONFIG_MAP, NAMESPACE, name_of
from ..._clients.kube.transport import ApiError
from ..._core import records
from ..._core.data import dig
from ..._core.errors import MaintenanceError
from .base import LARGEST_RECORD, Store


class ConfigMaps(Store):
    _LABEL = records.PREFIX + "record"
    _LOCK = "edgeops-maintenance-windows"
    _PLAIN, _PACKED = "record.json", "record.json.gz"
    _PACK_FROM = 200_000
    _CAPACITY = 1_000_000

    def __init__(self, cluster: Cluster, namespace: str) -> None:
        super().__init__(cluster.run)
        self._cluster = cluster
        self._namespace = namespace
        self._lock = lease.Lock(cluster, self._LOCK, namespace)

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        with contextlib.ExitStack() as stack:
            try:
                stack.enter_context(self._lock)
            except ApiError as error:
                if error.code != 404:
                    raise
                self._cluster.create(NAMESPACE, {"metadata": {"name": self._namespace}})
                stack.enter_context(self._lock)
            # Moving circuits takes longer than a Lease lasts.
            stack.enter_context(self._lock.renewed())
            yield

    def sweep(self) -> None:
        try:
            self._lock.sweep()
        except ApiError as error:
            # An account that only reads has left no lock.
            if error.code != 403:
                raise

    def _where(self, key: str) -> str:
        return CONFIG_MAP.label(key, self._namespace)

    def _keys(self, kind: str) -> list[str]:
        found = self._cluster.list(CONFIG_MAP, self._namespace, labels=f"{self._LABEL}={kind}", metadata_only=True)
        return [name_of(item) for item in found]

    def _read(self, key: str) -> str | bytes | None:
        if (found := self._cluster.get(CONFIG_MAP, key, self._namespace)) is None:
            return None
        if not (packed := dig(found, "binaryData", self._PACKED)):
            return str(dig(found, "data", self._PLAIN, default=""))
        try:
            return zlib.decompressobj(wbits=31).decompress(base64.b64decode(packed), LARGEST_RECORD)
        except zlib.error:
            raise records.unreadable(self._where(key), "it is not gzip") from None

    def _write(self, key: str, text: str) -> None:
        packed = gzip.compress(text.encode()) if len(text) > self._PACK_FROM else b""
        if len(packed) > self._CAPACITY:
            raise MaintenanceError(f"{self._where(key)} would be over 1 MB. Use smaller windows, or a folder as store.")
        content = {
            "data": {self._PLAIN: None if packed else text},
            "binaryData": {self._PACKED: base64.b64encode(packed).decode() or None},
        }
        self._check_lock()
        if self._cluster.update(CONFIG_MAP, key, self._namespace, lambda _: content) is None:
            metadata = {"name": key, "namespace": self._namespace, "labels": {self._LABEL: key.partition("-")[0]}}
            filled = {part: values for part, values in content.items() if all(values.values())}
            self._cluster.create(CONFIG_MAP, {"metadata": metadata, **filled})

    def _delete(self, key: str) -> None:
        self._check_lock()
        self._cluster.delete(CONFIG_MAP, key, self._namespace)

    def _check_lock(self) -> None:
        if not self._lock.held():
            raise MaintenanceError(
                "Another run took over the lock on the windows while this one stalled. Run it again."
            )
