"""Redfish through sushy's connector, with plain dicts and with every retry of sushy's own turned off."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable
from typing import Any
from urllib.parse import urlsplit

from ..._core.data import Json, dig
from ..._core.errors import MaintenanceError, MissingLibrary
from ..._core.run import Run
from .. import proxy
from .address import Address
from .base import LONGEST_CALL, Bmc, Busy, Declined, Faulted, Reading, Unanswered, Unreachable

try:
    import requests
    from sushy import exceptions as sushy_errors
    from sushy.connector import Connector, TLSHttpAdapter

    INSTALLED = True
except ImportError:
    INSTALLED = False

BOOT_TARGETS = {"disk": "Hdd", "cdrom": "Cd", "pxe": "Pxe", "usb": "Usb", "http": "UefiHttp", "bios": "BiosSetup"}
_POWER = {"On": "on", "Off": "off", "PoweringOn": "powering_on", "PoweringOff": "powering_off", "Paused": "paused"}
_SIGNS = (
    "LastResetTime",
    "BootProgress.LastState",
    "BootProgress.LastStateTime",
    "Oem.Hpe.PostState",
    "Oem.Hpe.PostDiscoveryCompleteTimeStamp",
)
_IDENTITY = {"manufacturer": "Manufacturer", "model": "Model", "serial_number": "SerialNumber", "uuid": "UUID"}
_NEVER_CONNECTED = ("NewConnectionError", "NameResolutionError", "ConnectTimeoutError", "Unable to connect to proxy")
_NO_SHARED_CIPHER = ("HANDSHAKE_FAILURE", "INSUFFICIENT_SECURITY", "DH_KEY_TOO_SMALL", "NO_CIPHERS_AVAILABLE")
_OLD_TLS = ("UNSUPPORTED_PROTOCOL", "ALERT_PROTOCOL_VERSION")
_LONGEST_UPLOAD = 1800.0
_SET_CIPHERS = "Name one that it offers beside its address, such as ciphers: [AES256-GCM-SHA384]."
# iDRAC's and iLO's words for "not during this stage of the boot".
_NOT_NOW = ("SYS518", "UnableToModifyDuringSystemPOST", "InvalidOperationForSystemState")


class Redfish(Bmc):
    protocol = "redfish"

    def __init__(self, address: Address, options: Json, run: Run, disable_power_off: bool) -> None:
        super().__init__(address, run, disable_power_off)
        if not INSTALLED:
            raise MissingLibrary("sushy")
        verify = options["validate_certs"] and (options["ca_cert"] or True)
        if isinstance(verify, str) and not os.path.exists(verify):
            raise MaintenanceError(f"The BMC's ca_cert, {verify}, does not exist where this task runs. Check the path.")
        ciphers = ":".join(options["ciphers"] or ())
        try:
            self._connector = Connector(
                address.origin,
                verify=verify,
                response_callback=self._judge,
                # To sushy, 1 means one attempt, and 0 means three.
                server_side_retries=1,
                connect_timeout=10,
                tls_ciphers=ciphers or None,
            )
        except ValueError:
            raise MaintenanceError(
                f"OpenSSL knows none of the BMC's ciphers, {ciphers!r}. Name them as 'openssl ciphers ALL' does."
            ) from None
        # Basic authentication opens no session, so not even a killed run can leave one behind.
        self._login = options["username"].encode(), options["password"].encode()
        self._connector.set_http_basic_auth(*self._login)
        self._verify, self._ciphers = verify, ciphers or None
        # Named even where there is none, or requests would choose by rules of its own.
        self._proxies = dict.fromkeys(("http", "https"), proxy.chosen(address.origin, run))
        self.path = address.system
        self.system: Json = {}
        self._etag: str | None = None
        self._task = ""

    def offered(self) -> list[str] | None:
        action = self._reset_action()
        if not link(action, "target"):
            return []
        listed = action.get("ResetType@Redfish.AllowableValues")
        if listed is None and (info := link(action, "@Redfish.ActionInfo")):
            parameters = objects(self.get(info).get("Parameters"))
            listed = next((item.get("AllowableValues") for item in parameters if item.get("Name") == "ResetType"), None)
        return [str(value) for value in listed] if isinstance(listed, list) else None

    def identity(self) -> dict[str, str]:
        known = {name: str(self.system[key]).strip() for name, key in _IDENTITY.items() if self.system.get(key)}
        return {"path": self.path, **known}

    def boot_devices(self) -> list[str]:
        listed = self._boot_targets()
        return [name for name in BOOT_TARGETS if listed is None or self._boot_target(name) in listed]

    def boot_once(self, device: str, uefi: bool) -> None:
        boot = {"BootSourceOverrideTarget": self._boot_target(device), "BootSourceOverrideEnabled": "Once"}

        def write() -> None:
            self._read()
            # A property that the Settings resource lists is written there, and is often read-only on the system.
            path, settings, etag = self._settings()
            listed = settings["Boot"] if isinstance(settings.get("Boot"), dict) else {}
            if deferred := {name: value for name, value in boot.items() if name in listed}:
                self.patch(path, {"Boot": deferred}, etag)
            if direct := {name: value for name, value in boot.items() if name not in listed}:
                self.patch(self.path, {"Boot": direct}, self._etag)

        self.patiently(write)

    def late_failure(self) -> str:
        if not self._task:
            return ""
        try:
            task = self.document(self._task)[0]
        except Declined as error:
            # A monitor ends with the answer that the request would have had, or is simply removed.
            return str(error) if error.code in (400, 409) else ""
        except MaintenanceError:
            return ""
        if task.get("TaskState") not in ("Exception", "Killed", "Cancelled"):
            return ""
        said = " ".join(str(item.get("Message", "")) for item in objects(task.get("Messages")))
        return f"Its task ended as {task['TaskState']}. {said[:300]}".strip()

    def get(self, path: str) -> Json:
        return self.patiently(lambda: self.document(path))[0]

    def find(self, path: str) -> Json:
        """One attempt. Empty if there is no such link, or it leads nowhere."""
        try:
            return self.document(path)[0] if path else {}
        except Declined as error:
            if error.code != 404:
                raise
            return {}

    def write(self, method: str, path: str, body: Json, headers: Json | None = None) -> Any:
        self._before_write()
        # Following a redirect would repeat the request, or turn it into a GET that looks like success.
        return self.request(method, path, data=body, headers=headers, allow_redirects=False)

    def upload(self, path: str, body: Iterable[bytes], headers: Json) -> Any:
        """POST a body that has a length. sushy's connector would hold all of it in memory."""
        self._before_write()
        limit = self._reply_time(_LONGEST_UPLOAD)

        def post() -> Any:
            with requests.Session() as session:
                session.mount("https://", TLSHttpAdapter(tls_ciphers=self._ciphers, verify=self._verify))
                response = session.post(
                    self.address.origin + path,
                    data=body,
                    headers=headers,
                    auth=self._login,
                    verify=self._verify,
                    proxies=dict(self._proxies),
                    timeout=(30, limit),
                    allow_redirects=False,
                )
            self._judge(response)
            return response

        return self._attempt(post, f"taking a file at {path}", limit)

    def patch(self, path: str, body: Json, etag: str | None) -> None:
        """Some BMCs refuse the very ETag that they gave, and want its strong form, or none."""
        *first, last = dict.fromkeys((etag, etag and etag.removeprefix("W/"), None))
        for form in first:
            try:
                self.write("PATCH", path, body, {"If-Match": form})
                return
            except Declined as error:
                if error.code != 412:
                    raise
        self.write("PATCH", path, body, {"If-Match": last})

    def _settings(self) -> tuple[str, Json, str | None]:
        """The path, content and ETag of what the system takes on at its next boot. Empty where it has none."""
        if path := link(self.system, "@Redfish.Settings", "SettingsObject", "@odata.id"):
            try:
                return path, *self.document(path)
            except Declined as error:
                if error.code != 404:
                    raise
        return "", {}, None

    def _boot_targets(self) -> list[Any] | None:
        listed = dig(self.system, "Boot", "BootSourceOverrideTarget@Redfish.AllowableValues")
        return listed if isinstance(listed, list) else None

    def _boot_target(self, device: str) -> str:
        # Supermicro accepts Cd too, but then passes over the virtual drive.
        supermicro = str(self.system.get("Manufacturer")).strip().lower() == "supermicro"
        if device == "cdrom" and supermicro and "UsbCd" in (self._boot_targets() or ()):
            return "UsbCd"
        return BOOT_TARGETS[device]

    def _read(self) -> Reading:
        self.path = self.path or self._only_system()
        try:
            self.system, self._etag = self.document(self.path)
        except Declined as error:
            if error.code != 404 or self.system:
                raise
            raise self._name_one(f"has no system at {self.path}", self.systems()) from None
        if not self._reset_action() and (other := _other_kind(self.system, self.path)):
            raise self._name_one(f"has {other} at {self.path}, and not a ComputerSystem", self.systems())
        if "PowerState" not in self.system:
            raise self._name_one(f"shows no power state at {self.path}", self.systems())
        signs = {name: value for name in _SIGNS if isinstance(value := dig(self.system, *name.split(".")), str)}
        return Reading(_POWER.get(str(self.system["PowerState"]), "unknown"), signs)

    def _send(self, reset_type: str) -> None:
        response = self.write("POST", link(self._reset_action(), "target"), {"ResetType": reset_type})
        self._task = link(response.headers, "Location") if response.status_code == 202 else ""

    def _reset_action(self) -> Json:
        action = dig(self.system, "Actions", "#ComputerSystem.Reset")
        return action if isinstance(action, dict) else {}

    def systems(self) -> list[str]:
        if not (collection := link(self.document("/redfish/v1/")[0], "Systems", "@odata.id")):
            return []
        return members(self.document(collection)[0])

    def _only_system(self) -> str:
        if len(systems := self.systems()) != 1:
            raise self._name_one(f"lists {len(systems) or 'no'} systems", systems)
        return systems[0]

    def _name_one(self, trouble: str, systems: list[str]) -> MaintenanceError:
        choices = "".join(f"\n- {self.address.origin}{path}" for path in systems[:64])
        remedy = f"Name one in the address:{choices}" if systems else "Put the system's own path in the address."
        return MaintenanceError(f"BMC {self.address.origin} {trouble}. {remedy}", systems=systems[:64])

    def document(self, path: str) -> tuple[Json, str | None]:
        """One attempt, and the answer has the ETag too."""
        response = self.request("GET", path)
        try:
            document = response.json()
        except (ValueError, RecursionError):
            document = None
        if not isinstance(document, dict):
            raise MaintenanceError(f"{self.label} does not answer like Redfish at {path}. Check the address.")
        return document, response.headers.get("ETag")

    def request(self, method: str, path: str, **details: Any) -> Any:
        call, details["proxies"] = getattr(self._connector, method.lower()), dict(self._proxies)
        limit = LONGEST_CALL if method == "GET" else self._reply_time(LONGEST_CALL)
        return self._attempt(lambda: call(path, timeout=30, **details), f"asked to {method} {path}", limit)

    def _attempt(self, call: Callable[[], Any], doing: str, limit: float) -> Any:
        try:
            return self._bounded(call, doing, limit)
        except sushy_errors.ConnectionError as error:
            raise self._broken(str(error.__context__ or error)) from None
        except (OSError, ValueError) as error:
            raise self._broken(str(error)) from None
        finally:
            # sushy asks the BMC to hang up, yet reuses the connection until it has, which would lose the next request.
            self._connector.close()

    def _broken(self, cause: str) -> MaintenanceError:
        short = cause.rpartition(">: ")[2].rpartition("Caused by ")[2].rpartition("', ")[2].strip("()'\"")
        short = short.replace("('", ": ").replace('("', ": ")
        if "CERTIFICATE" in cause:
            return Declined(
                f"The certificate of {self.label} is not trusted: {short}. "
                "Give its CA as ca_cert, or set validate_certs to false."
            )
        if any(sign in cause for sign in _NO_SHARED_CIPHER):
            return Declined(
                f"The TLS handshake with {self.label} failed: {short}. "
                f"It probably offers only older ciphers. {_SET_CIPHERS}"
            )
        if any(sign in cause for sign in _OLD_TLS):
            return Declined(f"{self.label} speaks no TLS 1.2 or later: {short}. Update its firmware, or use IPMI.")
        if "UNEXPECTED_EOF" in cause and not self._reached:
            return Unanswered(
                f"{self.label} hung up: {short}. Check its address. It may offer only older ciphers. {_SET_CIPHERS}"
            )
        if any(sign in cause for sign in _NEVER_CONNECTED):
            return Unreachable(f"Cannot reach {self.label}: {short}. Check its address and the network.")
        return Unanswered(f"No reply came from {self.label}: {short}. Check its address and the network.")

    def _judge(self, response: Any) -> None:
        """Raising here keeps an error from sushy, which would repeat some requests."""
        if (code := response.status_code) < 300:
            return
        request = response.request
        text = f"{self.label} answered {code} to {request.method} {request.path_url}: {_complaint(response)}."
        if code in (401, 403):
            raise Declined(f"{text} Check the username and password, and that the account may control power.", code)
        if code in (412, 429, 503) or (code < 500 and any(sign in response.text for sign in _NOT_NOW)):
            raise Busy(f"{text} Try again when it is less busy.", code)
        if code < 500 or code == 501:
            raise Declined(f"{text} See the BMC's own log.", code, response.text)
        raise Faulted(f"{text} See the BMC's own log.")


def link(document: Any, *keys: str) -> str:
    """A link as a path, so that the login never goes to another host, whatever the BMC says."""
    value = dig(document, *keys)
    try:
        path = urlsplit(value).path if isinstance(value, str) else ""
    except ValueError:
        return ""
    return "/" + path.lstrip("/") if path else ""


def objects(value: Any) -> list[Json]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def members(collection: Json) -> list[str]:
    return [path for item in objects(collection.get("Members")) if (path := link(item, "@odata.id"))]


def _other_kind(document: Json, path: str) -> str:
    """What a resource is, if it is known to be no ComputerSystem."""
    kind = str(document.get("@odata.type") or "").lstrip("#").partition(".")[0]
    if kind == "Manager" or (not kind and "/Managers/" in path):
        return "its Manager, the BMC itself,"
    return "" if kind in ("", "ComputerSystem") else f"a {kind[:60]}"


def _complaint(response: Any) -> str:
    try:
        error = dig(response.json(), "error")
    except (ValueError, RecursionError):
        error = None
    items = objects(dig(error, "@Message.ExtendedInfo"))
    details = [item.get("Message") or item.get("MessageId") for item in items]
    if not any(item.get("Message") for item in items):
        details.append(dig(error, "message"))
    details += [item.get("RelatedProperties") for item in items]
    said = " ".join(str(detail) for detail in details if detail) or response.reason
    return str(said)[:300].rstrip(".")
