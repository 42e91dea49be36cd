"""An UpdateService with tasks for the Redfish stand-in, in the manners that vendors' sources and Ironic's describe.

Work advances with each request and not with the clock, so a slow machine sees the same course as a fast one.
"""

from __future__ import annotations

import base64
import email.policy
import hashlib
import json
import urllib.request
import zlib
from dataclasses import dataclass, field

from .redfish import ROOT, SYSTEM, Document, RedfishBmc, error
from .web import Reply, Request, WebServer

SERVICE = f"{ROOT}/UpdateService"
INVENTORY = f"{SERVICE}/FirmwareInventory"
SIMPLE_UPDATE = f"{SERVICE}/Actions/UpdateService.SimpleUpdate"
PUSH = f"{SERVICE}/update-multipart"
TASKS = f"{ROOT}/TaskService/Tasks"
MONITORS = f"{ROOT}/TaskService/TaskMonitors"
MANAGER = f"{ROOT}/Managers/1"
BIOS = f"{SYSTEM}/Bios"
ACTION_INFO = f"{SERVICE}/SimpleUpdateActionInfo"
JOBS = f"{MANAGER}/Oem/Dell/Jobs"
JOB_SERVICE = f"{ROOT}/JobService"
APPLY_TIME = "@Redfish.OperationApplyTime"
# What each part needs before its new firmware runs.
PARTS = {"BIOS": "host", "NIC": "host", "HBA": "host", "BMC": "bmc", "Drive": "", "CPLD": "power", "TPM": "power"}


@dataclass(frozen=True)
class Manner:
    # The key under the root's Oem.
    vendor: str = ""
    simple_update: bool = True
    # Parameters without which it refuses a request, and those that it does not know.
    insists_on: tuple[str, ...] = ()
    rejects: tuple[str, ...] = ()
    default_apply_time: str = "Immediate"
    # Whether the BMC restarts by itself after its own update, whatever the apply time.
    restarts_itself: bool = False
    # The TaskState of an image that waits for the host.
    staged_state: str = "Pending"
    says_staged: bool = True
    has_tasks: bool = True
    # The monitor answers 200 while the task still runs.
    stops_202_early: bool = False
    # A task repeats the request, as bmcweb's does.
    keeps_payload: bool = True
    # iDRAC: ids that hold the version, spares in the inventory, a job queue, and tasks that vanish.
    dell: bool = False
    lists_staged_version: bool = False
    hides_nics_after_restart: bool = False
    # The task completes at once, and a job of the JobService does the work.
    hands_over: bool = False
    # iLO shows the state of its flash in the UpdateService.
    hpe: bool = False
    # OpenBMC: members that share a name and get a new id with each image, and bmcweb's checks of a push. Its updater
    # switches the host off to write a BIOS, whatever the apply time, and on again.
    bmcweb: bool = False


STANDARD = Manner()
DELL = Manner(vendor="Dell", restarts_itself=True, keeps_payload=False, dell=True)
HPE = Manner(
    default_apply_time="OnReset",
    restarts_itself=True,
    staged_state="Completed",
    says_staged=False,
    hides_nics_after_restart=True,
    hpe=True,
)
LENOVO = Manner(hands_over=True)
OPENBMC = Manner(
    bmcweb=True,
    simple_update=False,
    default_apply_time="OnReset",
    staged_state="Completed",
    says_staged=False,
)
BLUEFIELD = Manner(insists_on=("TransferProtocol", "Targets"), default_apply_time="OnReset", staged_state="Completed")


def image(part: str, version: str, size: int = 0) -> bytes:
    return f"{part} {version}\n".encode().ljust(size, b"\xff")


@dataclass
class Flash:
    id: str
    part: str
    version: str
    apply_time: str
    payload: Document
    requests_left: int
    # running, staged, applied or failed.
    state: str = "running"
    forgotten: bool = False


@dataclass
class Images:
    """A web server with images. One under /private/ wants the login `fetcher`."""

    password: str = "image/secret"
    files: dict[str, bytes] = field(default_factory=dict)
    redirects: dict[str, str] = field(default_factory=dict)
    requests: list[Request] = field(default_factory=list)

    def __post_init__(self) -> None:
        self._server = WebServer(self._answer)
        self.url, self.stop = self._server.url, self._server.stop

    def entry(self, part: str, version: str = "2.0", folder: str = "", **more: object) -> Document:
        """Serves an image, and gives the options that ask for it."""
        path = f"{folder}/{part.lower()}-{version}.bin"
        self.files[path] = image(part, version)
        checksum = "sha256:" + hashlib.sha256(self.files[path]).hexdigest()
        options = {"component": part, "version": version, "image": self.url + path, "checksum": checksum}
        return options | {"settle": 0.2} | more

    def _answer(self, request: Request) -> Reply:
        self.requests.append(request)
        if request.path in self.redirects:
            return Reply(302, None, {"Location": self.redirects[request.path]})
        if request.path.startswith("/private/") and request.headers["Authorization"] != _basic(
            "fetcher", self.password
        ):
            return Reply(401)
        return Reply(200, self.files[request.path]) if request.path in self.files else Reply(404)


class UpdateService:
    """`flashes` holds each image that was accepted, and `received` the parameters of every request for one."""

    def __init__(self, bmc: RedfishBmc, manner: Manner = STANDARD) -> None:
        self.bmc, self.manner = bmc, manner
        self.versions = dict.fromkeys(PARTS, "1.0")
        self.flashes: list[Flash] = []
        self.received: list[Document] = []
        # The parts of the last request, by name.
        self.form: dict[str, bytes] = {}
        self.bmc_resets: list[str] = []
        self.power_offs = 0
        # By part, what its member of the inventory has in place of the usual id and name.
        self.described: dict[str, Document] = {}
        # While this is set, no flash ends.
        self.held = False
        self._away = self._refusing = 0
        self._nics_hidden = False
        self._boots_host = bmc.on_reset
        bmc.on_reset, bmc.cut_off = self._host_boots, self._is_away
        bmc.parts.append(self._answer)
        bmc.documents[ROOT]["UpdateService"] = {"@odata.id": SERVICE}
        self.document = bmc.documents[SERVICE] = {
            "ServiceEnabled": True,
            "FirmwareInventory": {"@odata.id": INVENTORY},
            "MultipartHttpPushUri": PUSH,
            "MaxImageSizeBytes": 2**25,
        }
        if manner.vendor:
            bmc.documents[ROOT]["Oem"] = {manner.vendor: {}}
        if manner.simple_update:
            self.action = {
                "target": SIMPLE_UPDATE,
                "TransferProtocol@Redfish.AllowableValues": ["HTTP", "HTTPS", "TFTP"],
                "@Redfish.OperationApplyTimeSupport": {"SupportedValues": ["Immediate", "OnReset"]},
            }
            self.document["Actions"] = {"#UpdateService.SimpleUpdate": self.action}
        if manner.has_tasks:
            bmc.documents[ROOT]["Tasks"] = {"@odata.id": f"{ROOT}/TaskService"}
            bmc.documents[f"{ROOT}/TaskService"] = {"Tasks": {"@odata.id": TASKS}}
        if manner.dell:
            bmc.documents[MANAGER]["Links"] = {"Oem": {"Dell": {"Jobs": {"@odata.id": JOBS}}}}
        if manner.hands_over:
            bmc.documents[ROOT]["JobService"] = {"@odata.id": JOB_SERVICE}
            bmc.documents[JOB_SERVICE] = {"Jobs": {"@odata.id": f"{JOB_SERVICE}/Jobs"}}
        if manner.bmcweb:
            bmc.documents[MANAGER]["Oem"] = {"OpenBmc": {"@odata.type": "#OpenBMCManager.v1_0_0.Manager"}}
            bmc.system["Bios"] = {"@odata.id": BIOS}
        self._publish()

    def describe_action(self, *parameters: Document) -> None:
        """SimpleUpdate lists what it takes only in a resource of its own, as on Supermicro and AMI."""
        self.document["Actions"] = {
            "#UpdateService.SimpleUpdate": {"target": SIMPLE_UPDATE, "@Redfish.ActionInfo": ACTION_INFO}
        }
        self.bmc.documents[ACTION_INFO] = {"Parameters": [{"Name": "ImageURI", "Required": True}, *parameters]}

    def member(self, part: str) -> str:
        return f"{INVENTORY}/{self._members(part, self.versions[part])[0]['Id']}"

    def begin(self, part: str, version: str) -> None:
        """Someone else's update."""
        payload = {"TargetUri": PUSH, "HttpOperation": "POST", "JsonBody": "null"}
        self.flashes.append(Flash(str(len(self.flashes)), part, version, "OnReset", payload, requests_left=6))

    def restart(self, requests: int = 3) -> None:
        """It is away, then refuses every login for a while, and has forgotten its tasks."""
        self._away, self._refusing = requests, 2
        for flash in self.flashes:
            flash.forgotten = not self.manner.dell
            if flash.state == "running" and flash.requests_left:
                flash.state = "failed"
        self._activate("bmc")
        self._nics_hidden = self.manner.hides_nics_after_restart

    def _is_away(self) -> bool:
        away, self._away = self._away > 0, max(self._away - 1, 0)
        return away

    def _answer(self, request: Request, path: str) -> Reply | None:
        if self._refusing:
            self._refusing -= 1
            return error(401, "Base.1.8.NoValidSession", "There is no valid session.")
        self._advance()
        self._publish()
        if path == f"{MANAGER}/Actions/Manager.Reset":
            self.bmc_resets.append(request.json()["ResetType"])
            self.restart()
            return Reply(204)
        if request.method == "POST" and (path == PUSH or (path == SIMPLE_UPDATE and self.manner.simple_update)):
            return self._take(request, path)
        if path.startswith(MONITORS) and (task := self.bmc.documents.get(path.replace(MONITORS, TASKS))):
            ended = task["TaskState"] in ("Completed", "Exception")
            return Reply(200 if ended or self.manner.stops_202_early else 202, task)
        return None

    def _take(self, request: Request, path: str) -> Reply:
        parts = _parts(request) if path == PUSH else {"UpdateParameters": request.body}
        parameters = json.loads(parts["UpdateParameters"])
        self.received.append(parameters)
        self.form = parts
        if self.manner.bmcweb and (refusal := self._refusal_of_bmcweb(parameters)):
            return refusal
        for name in self.manner.insists_on:
            if name not in parameters and (name == "Targets" or path != PUSH):
                return error(400, "Base.1.8.ActionParameterMissing", f"The action requires the parameter {name}.")
        for name in self.manner.rejects:
            if name in parameters:
                return error(400, "Base.1.8.ActionParameterUnknown", f"The parameter {name} is unknown.")
        if "Targets" in self.manner.insists_on and len(parameters["Targets"]) != 1:
            return error(400, "Base.1.8.PropertyValueFormatError", "The value of Targets has a wrong format.")
        if any(flash.state == "running" for flash in self.flashes):
            return error(503, "Base.1.8.ServiceTemporarilyUnavailable", "Another update is in progress.")
        content = parts["UpdateFile"] if path == PUSH else _fetched(parameters)
        part, _, version = content.partition(b"\n")[0].decode(errors="replace").partition(" ")
        payload = {
            "TargetUri": path,
            "HttpOperation": "POST",
            "HttpHeaders": [f"User-Agent: {request.headers['User-Agent']}"],
            "JsonBody": "null" if path == PUSH else request.body.decode(),
        }
        name = f"JID_{len(self.flashes)}" if self.manner.dell else str(len(self.flashes))
        apply_time = parameters.get(APPLY_TIME, self.manner.default_apply_time)
        self.flashes.append(flash := Flash(name, part, version, apply_time, payload, requests_left=6))
        self.last_image = content
        if not self.manner.has_tasks:
            return Reply(204)
        if self.manner.dell:
            return Reply(202, None, {"Location": f"{TASKS}/{name}"})
        return Reply(202, None, {"Location": f"{self.bmc.url}{MONITORS}/{flash.id}"})

    def _refusal_of_bmcweb(self, parameters: Document) -> Reply | None:
        if unknown := parameters.keys() - {APPLY_TIME, "Targets"}:
            return error(400, "Base.1.19.PropertyUnknown", f"The property {min(unknown)} is not known.")
        if not (targets := parameters.get("Targets")):
            # Only a build with an updater for packages takes an image without a target.
            return error(500, "Base.1.19.InternalError", "The request failed due to an internal service error.")
        if len(targets) > 1 or targets[0] not in (MANAGER, *map(self.member, PARTS)):
            return error(400, "Base.1.19.PropertyValueFormatError", f"{targets} is no format that Targets accepts.")
        return None

    def _advance(self) -> None:
        for flash in self.flashes:
            if flash.state != "running" or self.held:
                continue
            flash.requests_left -= 1
            cuts_power = self.manner.bmcweb and flash.part == "BIOS"
            if cuts_power and self.bmc.system["PowerState"] == "On":
                self.bmc.system["PowerState"] = "Off"
                self.power_offs += 1
            if flash.requests_left:
                continue
            flash.state = "staged" if flash.part in PARTS else "failed"
            needs, at_once = PARTS.get(flash.part), flash.apply_time == "Immediate"
            if needs == "":
                self._activate("")
            elif needs == "bmc" and (at_once or self.manner.restarts_itself):
                self.restart()
            elif needs == "host" and (at_once or cuts_power):
                self.bmc.system["PowerState"] = "On"
                self.bmc.boots.append(("Hdd", None))
                self._host_boots()

    def _host_boots(self) -> None:
        for flash in self.flashes:
            if flash.state == "running":
                flash.state = "failed"
        self._activate("host")
        if self.bmc.resets[-1:] in (["On"], ["PowerCycle"]):
            self._activate("power")
        self._nics_hidden = False
        self._boots_host()

    def _activate(self, needs: str) -> None:
        for flash in self.flashes:
            if flash.state == "staged" and PARTS[flash.part] == needs:
                flash.state, self.versions[flash.part] = "applied", flash.version

    def _publish(self) -> None:
        shown = dict(self.versions)
        if self.manner.lists_staged_version:
            shown |= {flash.part: flash.version for flash in self.flashes if flash.state == "staged"}
        if self._nics_hidden:
            del shown["NIC"]
        self.bmc.documents[SYSTEM]["BiosVersion"] = shown["BIOS"]
        self.bmc.documents[MANAGER]["FirmwareVersion"] = shown["BMC"]
        self._collect(INVENTORY, [member for part, version in shown.items() for member in self._members(part, version)])
        remembered = [flash for flash in self.flashes if not flash.forgotten]
        if self.manner.hpe:
            self.document["Oem"] = {"Hpe": _ilo_state(self.flashes)}
        if self.manner.bmcweb:
            self.bmc.documents[BIOS] = {"Links": {"ActiveSoftwareImage": {"@odata.id": self.member("BIOS")}}}
            self.bmc.documents[MANAGER]["Links"] = {"ActiveSoftwareImage": {"@odata.id": self.member("BMC")}}
        if self.manner.hands_over:
            self._collect(f"{JOB_SERVICE}/Jobs", [_standard_job(flash) for flash in remembered])
        if self.manner.dell:
            self._collect(JOBS, [_job(flash) for flash in remembered])
            remembered = [flash for flash in remembered if flash.state == "running"]
        if self.manner.has_tasks:
            self._collect(TASKS, [self._task(flash) for flash in remembered])

    def _collect(self, path: str, members: list[Document]) -> None:
        documents = self.bmc.documents
        for old in [name for name in documents if name.startswith(f"{path}/")]:
            del documents[old]
        documents |= {f"{path}/{member['Id']}": {"@odata.id": f"{path}/{member['Id']}", **member} for member in members}
        documents[path] = {"Members": [{"@odata.id": f"{path}/{member['Id']}"} for member in members]}

    def _members(self, part: str, version: str) -> list[Document]:
        member = {"Id": part, "Name": f"{part} Firmware", "Version": version, "Updateable": True}
        if self.manner.bmcweb:
            suffix = zlib.crc32(version.encode()) % 10_000
            member |= {"Id": f"Board_{part}_{suffix}", "Name": "Software Inventory"}
            if part in ("BIOS", "BMC"):
                member["RelatedItem"] = [{"@odata.id": BIOS if part == "BIOS" else MANAGER}]
        if not self.manner.dell:
            return [member | self.described.get(part, {})]
        return [
            member | {"Id": f"{kind}-159-{held}__{device}", "Name": name, "Version": held}
            for device, name in _dell_devices(part).items()
            for kind, held in (("Current", version), ("Installed", version), ("Previous", "0.9"))
        ]

    def _task(self, flash: Flash) -> Document:
        waits = flash.state == "staged" and flash.part != "BMC"
        states = {"running": "Running", "failed": "Exception"}
        state = self.manner.staged_state if waits else states.get(flash.state, "Completed")
        messages = [{"MessageId": "TaskEvent.1.0.TaskStarted", "Message": f"The task {flash.id} has started."}]
        if self.manner.hands_over:
            state, job = "Completed", f"{JOB_SERVICE}/Jobs/J{flash.id}"
            said = f"The update operation has transitioned to the job at URI '{job}'."
            messages.append(
                {"MessageId": "Update.1.0.OperationTransitionedToJob", "Message": said, "MessageArgs": [job]}
            )
        elif flash.state == "failed":
            said = f"Verification of the image at {flash.payload['JsonBody']} failed."
            messages.append({"MessageId": "Update.1.0.VerificationFailed", "Message": said})
        elif state == "Stopping":
            messages.append(
                {"MessageId": "TaskEvent.1.0.TaskPaused", "Message": f"The task {flash.id} has been paused."}
            )
        elif waits and self.manner.says_staged:
            reset = "PowerCycle" if PARTS[flash.part] == "power" else "ForceRestart"
            arguments = [f"{SYSTEM}/Actions/ComputerSystem.Reset", reset]
            said = f"In order to complete the operation, a component reset is required with the ResetType {reset}."
            messages.append({"MessageId": "Base.1.8.ResetRequired", "Message": said, "MessageArgs": arguments})
        return {
            "Id": flash.id,
            "Name": _dell_title(flash) if self.manner.dell else f"Task {flash.id}",
            "TaskState": state,
            "TaskStatus": "Critical" if state == "Exception" else "OK",
            "Messages": messages,
            **({"Payload": flash.payload} if self.manner.keeps_payload else {}),
        }


def _ilo_state(flashes: list[Flash]) -> Document:
    if any(flash.state == "running" for flash in flashes):
        return {"State": "Writing"}
    if flashes and flashes[-1].state == "failed":
        return {"State": "Error", "Result": {"MessageId": "iLO.2.15.FirmwareImageBadSignature"}}
    return {"State": "Complete" if flashes else "Idle"}


def _dell_devices(part: str) -> dict[str, str]:
    return {
        "BMC": {"iDRAC.Embedded.1-1": "Integrated Dell Remote Access Controller"},
        "NIC": {f"NIC.Embedded.{port}-1-1": f"Lab Gigabit Ethernet - 02:00:00:00:00:0{port}" for port in (1, 2)},
    }.get(part, {f"{part}.Setup.1-1": part})


def _dell_title(flash: Flash) -> str:
    """It names the kind of part, and not the card."""
    return f"Firmware Update: {'Network' if flash.part == 'NIC' else flash.part}"


def _job(flash: Flash) -> Document:
    state, message = {
        "running": ("Downloading", "Downloading the update package."),
        "staged": ("Scheduled", "Task successfully scheduled."),
        "applied": ("Completed", "The specified job has completed successfully."),
        "failed": ("Failed", "Unable to verify the Update Package signature."),
    }[flash.state]
    return {
        "Id": flash.id,
        "Name": _dell_title(flash),
        "JobType": "FirmwareUpdate",
        "JobState": state,
        "Message": message,
    }


def _standard_job(flash: Flash) -> Document:
    state = {"running": "Running", "failed": "Exception"}.get(flash.state, "Completed")
    return {"Id": f"J{flash.id}", "Name": f"Job J{flash.id}", "JobState": state, "JobStatus": "OK", "Messages": []}


def _parts(request: Request) -> dict[str, bytes]:
    head = f"Content-Type: {request.headers['Content-Type']}\r\n\r\n".encode()
    form = email.message_from_bytes(head + request.body, policy=email.policy.HTTP)
    return {
        part.get_param("name", header="Content-Disposition"): part.get_payload(decode=True)
        for part in form.iter_parts()
    }


def _fetched(parameters: Document) -> bytes:
    """It reaches only the lab's own servers."""
    if not parameters["ImageURI"].startswith("http://127.0.0.1:"):
        return b""
    user = parameters.get("Username") or parameters.get("User")
    login = {"Authorization": _basic(user, parameters["Password"])} if user else {}
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        with opener.open(urllib.request.Request(parameters["ImageURI"], headers=login), timeout=30) as response:
            return response.read()
    except OSError:
        return b""


def _basic(username: str, password: str) -> str:
    return "Basic " + base64.b64encode(f"{username}:{password}".encode()).decode()
