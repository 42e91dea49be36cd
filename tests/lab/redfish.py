"""A Redfish BMC that stays On through a reset, keeps its own record, and misbehaves on request."""

from __future__ import annotations

import base64
import copy
import json
import ssl
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from .pki import Authority
from .web import Reply, Request, WebServer

ROOT = "/redfish/v1"
SYSTEM = f"{ROOT}/Systems/1"
SETTINGS = f"{SYSTEM}/Settings"
MEDIA = f"{ROOT}/Managers/1/VirtualMedia"
OFFERED = ["On", "ForceOff", "GracefulShutdown", "ForceRestart", "GracefulRestart", "PowerCycle", "PushPowerButton"]
RESTARTS = ("ForceRestart", "GracefulRestart")

Document = dict[str, Any]
# Gets the request and the BMC's normal handling of it, which it may call or not. None drops the connection.
Fault = Callable[[Request, Callable[[], Reply]], Reply | None]


class RedfishBmc:
    """`on_reset` is called, without arguments, whenever the machine boots anew: at a restart or a power-on.

    `resets` holds every ResetType that arrived with a valid login, whatever became of it.
    With `ciphers` it speaks TLS 1.2 at most, and only those.
    `documents` maps paths to what is served there; tests may edit it.
    """

    def __init__(
        self,
        authority: Authority,
        on_reset: Callable[[], object] = lambda: None,
        *,
        capture: Path | None = None,
        password: str = "lab-bmc-secret",
        ciphers: str = "",
    ) -> None:
        self.on_reset = on_reset
        self.resets: list[str] = []
        self.requests: list[tuple[str, str]] = []
        # The boot device and the inserted image at each boot.
        self.boots: list[tuple[str, str | None]] = []
        self.documents = _captured(capture) if capture else _plain()
        # Takes a restart with 204 and does nothing.
        self.ignores_resets = False
        # Drops every connection, as a BMC does whose shared port is down.
        self.cut_off: Callable[[], bool] = lambda: False
        # More of the service, such as its updates. Each answers what is its own, and gives None for the rest.
        self.parts: list[Callable[[Request, str], Reply | None]] = []
        self._faults: list[tuple[str, Fault]] = []
        self._lock = threading.RLock()
        self._login = "Basic " + base64.b64encode(f"maintenance:{password}".encode()).decode()
        self._server = WebServer(self._answer, authority.issue("bmc", with_rsa=bool(ciphers)))
        if ciphers:
            self._server.socket.context.maximum_version = ssl.TLSVersion.TLSv1_2
            self._server.socket.context.set_ciphers(ciphers)
        self.url = self._server.url
        self.options = {
            "address": self.url,
            "username": "maintenance",
            "password": password,
            "ca_cert": str(authority.cert),
        }

    @property
    def system(self) -> Document:
        return self.documents[self.documents[f"{ROOT}/Systems"]["Members"][0]["@odata.id"]]

    def offer(self, *reset_types: str) -> None:
        self.system["Actions"]["#ComputerSystem.Reset"]["ResetType@Redfish.AllowableValues"] = list(reset_types)

    def defer(self, *names: str) -> None:
        """Take these properties of Boot only in the system's Settings resource, which the next boot applies."""
        self.system["@Redfish.Settings"] = {"SettingsObject": {"@odata.id": SETTINGS}}
        self.documents[SETTINGS] = {"@odata.id": SETTINGS, "Boot": {name: self.system["Boot"][name] for name in names}}

    def misbehave(self, method: str, fault: Fault, times: int = 1) -> None:
        """Let `fault` answer the next requests of that method."""
        self._faults += [(method, fault)] * times

    def hang_up_late(self, seconds: float) -> None:
        """Keep each finished connection open for a while, and deaf."""
        close = self._server.shutdown_request
        self._server.shutdown_request = lambda request: (time.sleep(seconds), close(request))[1]

    def stop(self) -> None:
        self._server.stop()

    def _answer(self, request: Request) -> Reply | None:
        if self.cut_off():
            return None
        path = request.path.rstrip("/")
        with self._lock:
            self.requests.append((request.method, path))
            if path != ROOT and request.headers.get("Authorization") != self._login:
                return error(401, "Base.1.8.NoValidSession", "There is no valid session.")
            if path.endswith("ComputerSystem.Reset"):
                self.resets.append(request.json()["ResetType"])
            fault = next((item for item in self._faults if item[0] == request.method), None)
            if fault:
                self._faults.remove(fault)
        return fault[1](request, lambda: self._handle(request, path)) if fault else self._handle(request, path)

    def _handle(self, request: Request, path: str) -> Reply:
        owner, _, action = path.partition("/Actions/")
        with self._lock:
            if reply := next(filter(None, (part(request, path) for part in self.parts)), None):
                return reply
            if (document := self.documents.get(owner)) is None:
                return error(404, "Base.1.8.ResourceMissingAtURI", f"There is no resource at {path}.")
            if request.method == "GET" and not action:
                return Reply(200, copy.deepcopy(document), {"ETag": self._etag(document)})
            if request.method == "PATCH":
                return self._patch(document, request)
            if action == "ComputerSystem.Reset":
                return self._reset(document, request.json()["ResetType"])
            if action == "VirtualMedia.InsertMedia" and not document["Inserted"]:
                document.update(Image=request.json()["Image"], Inserted=True)
            elif action == "VirtualMedia.EjectMedia" and document["Inserted"]:
                document.update(Image=None, Inserted=False)
            else:
                return error(400, "Base.1.8.ActionNotSupported", f"{action} is not possible now.")
            return Reply(204)

    def _etag(self, document: Document) -> str:
        return f'W/"{"settings" if document is self.documents.get(SETTINGS) else ""}{len(self.boots)}"'

    def _patch(self, document: Document, request: Request) -> Reply:
        if request.headers.get("If-Match") != self._etag(document):
            return error(412, "Base.1.8.PreconditionFailed", "The ETag does not match.")
        deferred = self.documents.get(SETTINGS, {}).get("Boot", {})
        if document is self.system and deferred.keys() & request.json().get("Boot", {}):
            return error(400, "Base.1.8.PropertyNotWritable", "The property is read only.")
        for key, value in request.json().items():
            document[key] = {**document[key], **value} if isinstance(value, dict) else value
        return Reply(204)

    def _reset(self, system: Document, reset_type: str) -> Reply:
        action = system["Actions"]["#ComputerSystem.Reset"]
        offered = action.get("ResetType@Redfish.AllowableValues")
        if offered is None:
            info = self.documents.get(action.get("@Redfish.ActionInfo"))
            offered = info["Parameters"][0]["AllowableValues"] if info else OFFERED
        if reset_type not in offered:
            return error(400, "Base.1.8.ActionParameterNotSupported", f"{reset_type} is not supported.")
        powers_on = reset_type in ("On", "ForceOn")
        if (system["PowerState"] == "On") == powers_on:
            return error(409, "Base.1.8.ActionParameterValueConflict", f"The server is {system['PowerState']}.")
        if self.ignores_resets:
            return Reply(204)
        if not powers_on and reset_type not in (*RESTARTS, "PowerCycle"):
            system["PowerState"] = "Off"
            return Reply(204)
        system["PowerState"] = "On"
        boot = system.get("Boot", {})
        deferred = self.documents.get(SETTINGS, {}).get("Boot", {})
        boot.update(deferred)
        if "BootSourceOverrideEnabled" in deferred:
            deferred["BootSourceOverrideEnabled"] = "Disabled"
        device = boot["BootSourceOverrideTarget"] if boot.get("BootSourceOverrideEnabled") == "Once" else "Hdd"
        boot["BootSourceOverrideEnabled"] = "Disabled"
        self.boots.append((device, self.documents.get(f"{MEDIA}/CD", {}).get("Image")))
        self.on_reset()
        return Reply(204)


def error(status: int, code: str, message: str) -> Reply:
    details = [{"MessageId": code, "Message": message, "Severity": "Critical"}]
    return Reply(status, {"error": {"code": code, "message": "See ExtendedInfo.", "@Message.ExtendedInfo": details}})


def refuse(status: int, code: str = "Base.1.8.GeneralError") -> Fault:
    return lambda request, handle: error(status, code, f"Refused with {code}.")


def drop_request(request: Request, handle: Callable[[], Reply]) -> None:
    return None


def drop_reply(request: Request, handle: Callable[[], Reply]) -> None:
    handle()


def answer_after(release: threading.Event) -> Fault:
    """Acts at once, and answers only when released."""

    def fault(request: Request, handle: Callable[[], Reply]) -> Reply:
        reply = handle()
        release.wait(300)
        return reply

    return fault


def _captured(folder: Path) -> dict[str, Document]:
    documents = (json.loads(file.read_text()) for file in folder.glob("*.json"))
    return {document["@odata.id"].rstrip("/"): document for document in documents}


def _plain() -> dict[str, Document]:
    def slot(name: str, *types: str) -> Document:
        actions = {
            f"#VirtualMedia.{action}": {"target": f"{MEDIA}/{name}/Actions/VirtualMedia.{action}"}
            for action in ("InsertMedia", "EjectMedia")
        }
        return {"Id": name, "MediaTypes": list(types), "Image": None, "Inserted": False, "Actions": actions}

    reset = {"target": f"{SYSTEM}/Actions/ComputerSystem.Reset", "ResetType@Redfish.AllowableValues": list(OFFERED)}
    documents: dict[str, Document] = {
        ROOT: {"Id": "RootService", "RedfishVersion": "1.11.0", "Systems": {"@odata.id": f"{ROOT}/Systems"}},
        f"{ROOT}/Systems": {"Members": [{"@odata.id": SYSTEM}]},
        SYSTEM: {
            "@odata.type": "#ComputerSystem.v1_13_0.ComputerSystem",
            "Id": "1",
            "Manufacturer": "Lab",
            "Model": "Stand-in",
            "PowerState": "On",
            "Boot": {
                "BootSourceOverrideEnabled": "Disabled",
                "BootSourceOverrideTarget": "None",
                "BootSourceOverrideTarget@Redfish.AllowableValues": ["None", "Pxe", "Cd", "Hdd", "BiosSetup"],
            },
            "Links": {"ManagedBy": [{"@odata.id": f"{ROOT}/Managers/1"}]},
            "Actions": {"#ComputerSystem.Reset": reset},
        },
        f"{ROOT}/Managers/1": {
            "@odata.type": "#Manager.v1_10_0.Manager",
            "Id": "1",
            "PowerState": "On",
            "VirtualMedia": {"@odata.id": MEDIA},
            "Actions": {"#Manager.Reset": {"target": f"{ROOT}/Managers/1/Actions/Manager.Reset"}},
        },
        MEDIA: {"Members": [{"@odata.id": f"{MEDIA}/Floppy"}, {"@odata.id": f"{MEDIA}/CD"}]},
        f"{MEDIA}/Floppy": slot("Floppy", "Floppy", "USBStick"),
        f"{MEDIA}/CD": slot("CD", "CD", "DVD"),
    }
    return {path: {"@odata.id": path, **document} for path, document in documents.items()}
