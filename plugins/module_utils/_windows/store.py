"""Where windows and saved setups are kept: a folder, or ConfigMaps."""

from __future__ import annotations

import base64
import contextlib
import fcntl
import gzip
import hashlib
import re
import threading
import zlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import TypeVar

from .._circuits.saved import Saved
from .._clients.kube import config, lease
from .._clients.kube.cluster import Cluster
from .._clients.kube.kinds import CONFIG_MAP, LEASE, NAMESPACE, name_of
from .._clients.kube.transport import ApiError
from .._core import records
from .._core.data import Json, dig
from .._core.errors import MaintenanceError
from .._core.files import unwritable, write_atomically
from .._core.run import Run
from .window import Window

T = TypeVar("T")

LARGEST_RECORD = 64 * 2**20
_WINDOW, _SETUPS = "window", "setups"


class Store(ABC):
    """Reading needs no lock, as every write is atomic."""

    def window(self, name: str) -> Window | None:
        return self._load(_key(_WINDOW, name), Window.read)

    def windows(self, unreadable: Callable[[records.UnreadableRecord], None] | None = None) -> list[Window]:
        found = []
        for key in self._keys(_WINDOW):
            try:
                found.append(self._load(key, Window.read))
            except records.UnreadableRecord as error:
                if not unreadable:
                    raise
                unreadable(error)
        return sorted(filter(None, found), key=lambda window: window.name)

    def save(self, window: Window) -> None:
        self._write(_key(_WINDOW, window.name), records.encode(window.as_record(), indent=1))

    def delete(self, name: str) -> None:
        self._delete(_key(_WINDOW, name))

    def setups(self) -> dict[str, Saved]:
        def read(record: Json) -> dict[str, Saved]:
            return {circuit: Saved.read(saved) for circuit, saved in record["circuits"].items()}

        return self._load(_SETUPS, read) or {}

    def save_setups(self, setups: dict[str, Saved]) -> None:
        circuits = {circuit: saved.as_record() for circuit, saved in setups.items()}
        if circuits:
            self._write(_SETUPS, records.encode({"circuits": circuits}, indent=1))
        else:
            self._delete(_SETUPS)

    def _load(self, key: str, read: Callable[[Json], T]) -> T | None:
        if (text := self._read(key)) is None:
            return None
        record = records.decode(text, self._where(key))
        try:
            return read(record)
        except (KeyError, TypeError, ValueError, IndexError, AttributeError) as error:
            raise records.unreadable(self._where(key), f"a field is missing or wrong ({error})") from None

    @abstractmethod
    def locked(self) -> contextlib.AbstractContextManager[None]:
        """One run at a time changes the windows of a store. A killed holder does not keep the lock."""

    @abstractmethod
    def sweep(self) -> None:
        """Remove what a killed holder has left of the lock."""

    @abstractmethod
    def _where(self, key: str) -> str: ...

    @abstractmethod
    def _keys(self, kind: str) -> list[str]: ...

    @abstractmethod
    def _read(self, key: str) -> str | bytes | None: ...

    @abstractmethod
    def _write(self, key: str, text: str) -> None: ...

    @abstractmethod
    def _delete(self, key: str) -> None: ...


class Folder(Store):
    def __init__(self, path: str, run: Run) -> None:
        self._path = Path(path).expanduser()
        self._run = run
        if self._path.is_file():
            raise MaintenanceError(f"store is {path}, which is a file. Give a folder.")

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        try:
            self._path.mkdir(parents=True, exist_ok=True)
            file = (self._path / ".lock").open("a")
        except OSError as error:
            raise unwritable(self._path, error) from None

        def take() -> list[str]:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                return [f"another run to finish with the store {self._path}"]
            except OSError as error:
                raise unwritable(self._path, error) from None
            return []

        with file:
            self._run.wait(take, poll=0.05)
            yield

    def sweep(self) -> None:
        """The kernel releases a file's lock with its holder."""

    def _where(self, key: str) -> str:
        return str(self._path / f"{key}.json")

    def _keys(self, kind: str) -> list[str]:
        try:
            return [file.stem for file in self._path.iterdir() if file.match(f"{kind}-*.json")]
        except FileNotFoundError:
            return []
        except OSError as error:
            raise MaintenanceError(f"Cannot read the store {self._path}: {error.strerror}. Check its owner.") from None

    def _read(self, key: str) -> bytes | None:
        file = Path(self._where(key))
        try:
            if file.stat().st_size > LARGEST_RECORD:
                raise records.unreadable(str(file), "it is over 64 MiB")
            return file.read_bytes()
        except FileNotFoundError:
            return None
        except OSError as error:
            raise records.unreadable(str(file), str(error.strerror)) from None

    def _write(self, key: str, text: str) -> None:
        self._run.guard()
        write_atomically(Path(self._where(key)), text)

    def _delete(self, key: str) -> None:
        self._run.guard()
        try:
            Path(self._where(key)).unlink(missing_ok=True)
        except OSError as error:
            raise unwritable(self._path, error) from None


class ConfigMaps(Store):
    _LABEL = records.PREFIX + "record"
    _LOCK = "edgeops-maintenance-windows"
    _PLAIN, _PACKED = "record.json", "record.json.gz"
    _PACK_FROM = 200_000
    _CAPACITY = 1_000_000

    def __init__(self, cluster: Cluster, namespace: str) -> None:
        self._cluster = cluster
        self._namespace = namespace
        self._lock = lease.Lock(cluster, self._LOCK, namespace)

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        done = threading.Event()
        renewing = threading.Thread(target=self._renew, args=(done,), daemon=True)
        with contextlib.ExitStack() as stack:
            try:
                stack.enter_context(self._lock)
            except ApiError as error:
                if error.code != 404:
                    raise
                self._cluster.create(NAMESPACE, {"metadata": {"name": self._namespace}})
                stack.enter_context(self._lock)
            renewing.start()
            stack.callback(renewing.join)
            stack.callback(done.set)
            yield

    def sweep(self) -> None:
        try:
            self._lock.sweep()
        except ApiError as error:
            # An account that only reads has left no lock.
            if error.code != 403:
                raise

    def _renew(self, done: threading.Event) -> None:
        """Moving circuits takes longer than a Lease lasts."""
        while not done.wait(lease.SECONDS / 4):
            now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
            with contextlib.suppress(MaintenanceError):
                self._cluster.patch(LEASE, self._LOCK, self._namespace, {"spec": {"renewTime": now}}, retry=False)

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


def has_store(options: Json) -> bool:
    return bool(options.get("store") or options.get("store_kubeconfig") or config.is_configured(options))


def open_store(options: Json, run: Run) -> Store:
    if options.get("store") and options.get("store_kubeconfig"):
        raise MaintenanceError("Both store and store_kubeconfig are set. Windows live in one place: give one of them.")
    if options.get("store"):
        return Folder(options["store"], run)
    if not has_store(options):
        raise MaintenanceError("Windows have no place to live. Set store to a folder, or name a cluster by kubeconfig.")
    hub = options.get("store_kubeconfig")
    return ConfigMaps(Cluster({"kubeconfig": hub} if hub else options, run), options["store_namespace"])


def _key(kind: str, name: str) -> str:
    """Safe as a file's and a ConfigMap's name, whatever the name holds."""
    slug = re.sub(r"[^a-z0-9]+", "-", name.lower())[:40].strip("-")
    return "-".join(filter(None, (kind, slug, hashlib.sha256(name.encode(errors="replace")).hexdigest()[:10])))
