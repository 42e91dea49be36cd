"""The firmware that a Redfish BMC says is running."""

from __future__ import annotations

from dataclasses import dataclass
from enum import StrEnum
from fnmatch import fnmatchcase
from functools import cached_property

from ..._core.data import Json, dig
from .base import Unanswered
from .redfish import Redfish, link, members, objects

# iDRAC lists the image to roll back to, and one that was only uploaded, beside the one that runs.
_DELL_SPARES = ("Previous-", "Available-")
_NOT_RUNNING = ("Absent", "StandbySpare", "StandbyOffline")
MAIN_PARTS = ("bios", "bmc")


class Vendor(StrEnum):
    """Those whose BMCs want an update asked for in a way of their own."""

    DELL = "dell"
    NVIDIA = "nvidia"
    SUPERMICRO = "supermicro"


@dataclass(frozen=True, slots=True)
class Layout:
    """What kind of BMC it is, and where our system is in it."""

    system: str
    manager: str
    # It has other systems too.
    is_shared: bool = False
    is_openbmc: bool = False
    vendor: Vendor | None = None


@dataclass(frozen=True, slots=True)
class Component:
    id: str
    name: str
    version: str
    # None if the BMC does not say.
    updateable: bool | None
    path: str
    description: str = ""
    # The paths of what it runs on.
    related: tuple[str, ...] = ()

    @property
    def names(self) -> tuple[str, str, str]:
        """iDRAC's id holds the version, and after __ the device, such as NIC.Embedded.1-1-1."""
        return self.id, self.name, self.id.partition("__")[2]

    def is_called(self, name: str) -> bool:
        """In `name`, * stands for any text."""
        pattern = name.casefold().replace("[", "[[]").replace("?", "[?]")
        return any(fnmatchcase(own.casefold(), pattern) for own in self.names if own)


class Inventory:
    """For a BMC that has been read. Each method makes one attempt, and asks the BMC anew."""

    def __init__(self, bmc: Redfish) -> None:
        self._bmc = bmc
        self._seen: dict[str, Component] = {}

    @cached_property
    def root(self) -> Json:
        return self._bmc.document("/redfish/v1/")[0]

    @cached_property
    def service(self) -> Json:
        return self._bmc.find(link(self.root, "UpdateService", "@odata.id"))

    @cached_property
    def other_systems(self) -> list[str]:
        return [path.rstrip("/") for path in self._bmc.systems() if path.rstrip("/") != self._bmc.path.rstrip("/")]

    @property
    def manager_path(self) -> str:
        return next((link(item, "@odata.id") for item in objects(dig(self._bmc.system, "Links", "ManagedBy"))), "")

    @cached_property
    def layout(self) -> Layout:
        oem = self.root.get("Oem")
        signs = [str(sign).lower() for sign in (self.root.get("Vendor"), *(oem if isinstance(oem, dict) else ()))]
        vendor = next((vendor for vendor in Vendor if vendor in signs), None)
        return Layout(self._bmc.path, self.manager_path, bool(self.other_systems), self._is_openbmc(), vendor)

    def _is_openbmc(self) -> bool:
        """Builds carry their maker's name, but bmcweb puts its own into the manager, and has these two paths."""
        manager = self._bmc.find(self.manager_path)
        oem = manager.get("Oem")
        signs = [*(oem if isinstance(oem, dict) else ()), manager.get("Model"), self.root.get("Vendor")]
        paths = (self._bmc.path.rstrip("/"), self.manager_path.rstrip("/"))
        return "openbmc" in str(signs).lower() or paths == ("/redfish/v1/Systems/system", "/redfish/v1/Managers/bmc")

    def all(self) -> list[Component]:
        listed = self._listed("")
        unlisted = (name for name in MAIN_PARTS if not any(item.is_called(name) for item in listed))
        return listed + [item for name in unlisted for item in self._unlisted(name)]

    def called(self, name: str) -> list[Component]:
        """Several cards of one model share a name."""
        return self._listed(name) or self._unlisted(name.casefold())

    def member_for(self, item: Component) -> Component:
        """For `bios` and `bmc`, the member of the inventory that runs there, if that can be told. Otherwise `item`."""
        if item.path not in (self._bmc.path, self.manager_path):
            return item
        owner = link(self._bmc.system, "Bios", "@odata.id") if item.id == "bios" else item.path
        active = link(self._bmc.find(owner), "Links", "ActiveSoftwareImage", "@odata.id")
        if member := self._bmc.find(active):
            return _component(member, active)
        owner = owner or f"{item.path.rstrip('/')}/Bios"
        found = [seen for seen in self._seen.values() if owner in seen.related and seen.version == item.version]
        # AMI's members are related to nothing, and write the version in another way.
        found = found or [seen for seen in self._seen.values() if seen.is_called(f"Host{item.id}_0")]
        return found[0] if len(found) == 1 else item

    def _listed(self, name: str) -> list[Component]:
        found = []
        for path in members(self._bmc.find(link(self.service, "FirmwareInventory", "@odata.id"))):
            # A real inventory has dozens of members, and each takes the BMC a second.
            if name and path in self._seen and not self._seen[path].is_called(name):
                continue
            if not name and self._bmc.run.remaining() <= 0:
                raise Unanswered(f"{self._bmc.label} did not list all its firmware in time. Give a longer timeout.")
            if not (member := self._bmc.find(path)):
                continue
            item = _component(member, path)
            self._seen[path] = item
            if (not name or item.is_called(name)) and _runs(member) and not self._is_of_another_system(member):
                found.append(item)
        return found

    def _unlisted(self, name: str) -> list[Component]:
        """Vendors' names for these two differ, but the system and its manager tell their own versions."""
        if name not in MAIN_PARTS:
            return []
        path, key = (self._bmc.path, "BiosVersion") if name == "bios" else (self.manager_path, "FirmwareVersion")
        version = str(self._bmc.find(path).get(key) or "").strip()
        return [Component(name, name.upper(), version, None, path)] if version else []

    def _is_of_another_system(self, member: Json) -> bool:
        related = [link(item, "@odata.id") + "/" for item in objects(member.get("RelatedItem"))]
        return bool(related) and all(path.startswith(tuple(f"{s}/" for s in self.other_systems)) for path in related)


def _component(member: Json, path: str) -> Component:
    def text(key: str) -> str:
        return str(member.get(key) or "").strip()

    updateable = member["Updateable"] if type(member.get("Updateable")) is bool else None
    related = tuple(link(item, "@odata.id") for item in objects(member.get("RelatedItem")))
    return Component(text("Id"), text("Name"), text("Version"), updateable, path, text("Description"), related)


def _runs(member: Json) -> bool:
    spare = str(member.get("Id")).startswith(_DELL_SPARES) or dig(member, "Status", "State") in _NOT_RUNNING
    return not spare and member.get("Active") is not False
