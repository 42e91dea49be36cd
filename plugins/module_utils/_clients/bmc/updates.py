"""Giving a Redfish BMC a firmware image, and restarting the BMC itself."""

from __future__ import annotations

import json
import secrets
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, BinaryIO

from ..._core.data import Json, dig
from .base import Declined
from .inventory import Inventory
from .redfish import Redfish, link, objects
from .tasks import Phase, Task, task_in

APPLY_TIME = "@Redfish.OperationApplyTime"
MARKED = "edgeops.maintenance firmware/"
_APPLY_TIMES = "@Redfish.OperationApplyTimeSupport"
# AMI's BMCs want these as a part of the form of their own.
_OEM_PART = "OemParameters"
_CHUNK = 2**16


@dataclass(frozen=True, slots=True)
class Offer:
    """How a BMC takes images. A list is None if it does not say."""

    enabled: bool = False
    fetch_at: str = ""
    protocols: list[str] | None = None
    apply_times: list[str] | None = None
    targets: list[str] | None = None
    needs_protocol: bool = False
    user_parameter: str = "Username"
    push_at: str = ""
    push_apply_times: list[str] | None = None
    largest: int | None = None

    def can_wait(self, pushed: bool) -> bool:
        """Whether it may be asked to keep an image until a reset."""
        times = self.push_apply_times if pushed else self.apply_times
        return not times or "OnReset" in times


def read_offer(bmc: Redfish, service: Json) -> Offer:
    """One attempt."""
    action, largest = dig(service, "Actions", "#UpdateService.SimpleUpdate"), service.get("MaxImageSizeBytes")
    info = bmc.find(link(action, "@Redfish.ActionInfo"))
    described = {str(item.get("Name")): item for item in objects(info.get("Parameters"))}

    def allowed(name: str) -> list[str] | None:
        return _texts(dig(action, f"{name}@Redfish.AllowableValues") or dig(described, name, "AllowableValues"))

    return Offer(
        enabled=bool(service) and service.get("ServiceEnabled") is not False,
        fetch_at=link(action, "target"),
        protocols=allowed("TransferProtocol"),
        apply_times=_texts(dig(action, _APPLY_TIMES, "SupportedValues")),
        targets=allowed("Targets"),
        needs_protocol=dig(described, "TransferProtocol", "Required") is True,
        user_parameter="User" if "User" in described else "Username",
        push_at=link(service, "MultipartHttpPushUri"),
        push_apply_times=_texts(dig(service, f"MultipartHttpPushUri{_APPLY_TIMES}", "SupportedValues")),
        largest=largest if type(largest) is int and largest > 0 else None,
    )


def send(
    bmc: Redfish, path: str, parameters: Json, on_demand: Json, mark: str, file: BinaryIO | None, name: str
) -> Task:
    """Push `file`, or without one let the BMC fetch the image. Only a request that it has refused is made again.

    Some BMCs insist on parameters that others refuse, so those of `on_demand` are set when the refusal names them.
    """
    # OpenBMC copies this header into the task, where a later run can find it.
    headers = {"User-Agent": MARKED + mark}
    try:
        if file:
            body = _Multipart(parameters, file, name)
            response = bmc.upload(path, body, headers | {"Content-Type": body.content_type})
        else:
            response = bmc.write("POST", path, parameters, headers)
    except Declined as error:
        missed = {key: value for key, value in on_demand.items() if key in error.body and parameters.get(key) != value}
        if error.code != 400 or not missed:
            raise
        return send(bmc, path, parameters | missed, on_demand, mark, file, name)
    task = task_in(response, link(response.headers, "Location"))
    return task if task.path else replace(task, phase=Phase.UNTRACKED)


def restart_bmc(bmc: Redfish, inventory: Inventory) -> None:
    """The host keeps running."""
    action = dig(bmc.get(inventory.manager_path), "Actions", "#Manager.Reset") if inventory.manager_path else None
    if not (target := link(action, "target")):
        raise Declined(f"{bmc.label} offers no way to restart it. Restart it by hand, and then run this again.")
    offered = _texts(dig(action, "ResetType@Redfish.AllowableValues")) or ["GracefulRestart"]
    bmc.write("POST", target, {"ResetType": "GracefulRestart" if "GracefulRestart" in offered else "ForceRestart"})


class _Multipart:
    """A body with a length, since BMCs take no chunked one, that is read from the file as it is sent."""

    def __init__(self, parameters: Json, file: BinaryIO, name: str) -> None:
        from urllib3.fields import format_multipart_header_param

        boundary = secrets.token_hex(16)
        part = f"--{boundary}\r\nContent-Disposition: form-data; name="
        self.content_type = f"multipart/form-data; boundary={boundary}"
        documents = {"UpdateParameters": {key: value for key, value in parameters.items() if key != _OEM_PART}}
        if _OEM_PART in parameters:
            documents[_OEM_PART] = parameters[_OEM_PART]
        before = "".join(
            f'{part}"{key}"\r\nContent-Type: application/json\r\n\r\n{json.dumps(document)}\r\n'
            for key, document in documents.items()
        )
        self._head = (
            f'{before}{part}"UpdateFile"; {format_multipart_header_param("filename", name)}\r\n'
            "Content-Type: application/octet-stream\r\n\r\n"
        ).encode()
        self._tail = f"\r\n--{boundary}--\r\n".encode()
        self._file, self._size = file, file.seek(0, 2)

    def __len__(self) -> int:
        return len(self._head) + self._size + len(self._tail)

    def __iter__(self) -> Iterator[bytes]:
        self._file.seek(0)
        yield self._head
        yield from iter(partial(self._file.read, _CHUNK), b"")
        yield self._tail


def _texts(value: Any) -> list[str] | None:
    return [str(item) for item in value] if isinstance(value, list) else None
