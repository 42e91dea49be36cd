"""A Redfish BMC's virtual media."""

from __future__ import annotations

from dataclasses import dataclass
from urllib.parse import unquote, urlsplit

from ..._core.data import Json, dig
from .base import Bmc, Declined, Unanswered
from .redfish import Redfish, link, members, objects

KINDS = {"cdrom": ("CD", "DVD"), "usb": ("USBStick",), "floppy": ("Floppy",)}
_LOGIN = ("UserName", "Password")


@dataclass(frozen=True, slots=True)
class Slot:
    path: str
    kinds: tuple[str, ...]
    # None when it is empty.
    image: str | None


class Media:
    """The slots of a BMC that has been read. IPMI has none."""

    def __init__(self, bmc: Bmc) -> None:
        self._bmc = bmc

    def slots(self) -> list[Slot]:
        return [self._slot(path) for path in _slot_paths(self._bmc)] if isinstance(self._bmc, Redfish) else []

    def insert(self, path: str, image: str) -> None:
        url = urlsplit(image)
        on_demand = {
            "TransferProtocolType": "CIFS" if url.scheme == "smb" else url.scheme.upper(),
            "TransferMethod": "Stream",
            # NVIDIA's DGX demands a login even for an image that needs none.
            "UserName": unquote(url.username or "none"),
            "Password": unquote(url.password or "none"),
        }
        patch = {"Image": image, "Inserted": True, "WriteProtected": True}
        self._change(path, "InsertMedia", {"Image": image}, patch, on_demand)

    def eject(self, path: str) -> None:
        self._change(path, "EjectMedia", {}, {"Image": None, "Inserted": False}, {})

    @property
    def _redfish(self) -> Redfish:
        assert isinstance(self._bmc, Redfish)
        return self._bmc

    def _slot(self, path: str) -> Slot:
        document = self._redfish.get(path)
        types = document.get("MediaTypes")
        kinds = (kind for kind, names in KINDS.items() if isinstance(types, list) and any(n in types for n in names))
        return Slot(path, tuple(kinds), str(document.get("Image") or "") if document.get("Inserted") else None)

    def _change(self, path: str, action: str, parameters: Json, patch: Json, on_demand: Json) -> None:
        bmc = self._redfish

        def done() -> bool:
            return (self._slot(path).image is not None) is patch["Inserted"]

        def write() -> None:
            # So a request whose reply was lost is repeated only if it had no effect.
            if done():
                return
            document, etag = bmc.document(path)
            if target := link(document, "Actions", f"#VirtualMedia.{action}", "target"):
                _post(bmc, target, parameters, on_demand)
            else:
                bmc.patch(path, patch, etag)

        try:
            bmc.patiently(write, patience=60)
        except Unanswered:
            if not done():
                raise
        state = "filled" if patch["Inserted"] else "empty"
        bmc.run.wait(
            lambda: [] if done() else [f"{bmc.label} to show {path} {state}"],
            timeout=120,
            remedy="Check that the BMC can fetch the image, and see its own log.",
        )


def _post(bmc: Redfish, target: str, parameters: Json, on_demand: Json) -> None:
    """Some BMCs insist on parameters that others refuse, so those are added only when the refusal names them."""
    try:
        bmc.write("POST", target, parameters)
    except Declined as error:
        named = {name for name in on_demand if name in error.body}
        if not named.isdisjoint(_LOGIN) or (not named and "parameter missing" in error.body):
            named.update(_LOGIN)
        missed = {name: value for name, value in on_demand.items() if name in named and name not in parameters}
        if error.code != 400 or not missed:
            raise
        _post(bmc, target, parameters | missed, on_demand)


def _slot_paths(bmc: Redfish) -> list[str]:
    """Newer BMCs keep the slots under the system, and older ones under its manager."""
    if collection := link(bmc.system, "VirtualMedia", "@odata.id"):
        return members(bmc.get(collection))
    managers = [bmc.get(link(item, "@odata.id")) for item in objects(dig(bmc.system, "Links", "ManagedBy"))]
    collections = filter(None, (link(manager, "VirtualMedia", "@odata.id") for manager in managers))
    return [path for collection in collections for path in members(bmc.get(collection))]
