"""The parameters that a BMC is sent with an image. Pure."""

from __future__ import annotations

from dataclasses import dataclass
from urllib.parse import unquote, urlsplit

from .._clients.bmc.inventory import MAIN_PARTS, Component, Layout, Vendor
from .._clients.bmc.updates import APPLY_TIME, Offer
from .._core.data import Json
from .firmware_plan import PROTOCOLS, Update, without_login

# A BMC that loses its address or its accounts is out of reach.
_SUPERMICRO_KEEPS = {"Supermicro": {"BMC": {"PreserveCfg": True, "PreserveSdr": True, "PreserveSsl": True}}}


@dataclass(frozen=True, slots=True)
class Request:
    parameters: Json
    # Values to send instead if the BMC's refusal names their parameter.
    on_demand: Json


def request(update: Update, parts: list[Component], offer: Offer, layout: Layout) -> Request:
    """`parts` are those that are not at the version, as members of the inventory where the BMC has such."""
    parameters: Json = {}
    on_demand: Json = {}
    # Left to itself, a BMC may restart the host at once, with no clean shutdown. Its own restart does no harm.
    if update.waits_for_host or (update.needs == "bmc_reset" and offer.can_wait(pushed=not update.scheme)):
        parameters[APPLY_TIME] = "OnReset"
    targets = _targets(update, parts, offer, layout)
    if targets or not update.scheme:
        parameters["Targets"] = targets
    if not targets and parts:
        on_demand["Targets"] = [part.path for part in parts]
    if update.scheme:
        url = urlsplit(update.image)
        parameters["ImageURI"] = without_login(update.image)
        if url.username:
            parameters |= {offer.user_parameter: unquote(url.username), "Password": unquote(url.password or "")}
        (parameters if offer.needs_protocol else on_demand)["TransferProtocol"] = PROTOCOLS[update.scheme]
    elif layout.vendor is Vendor.DELL:
        parameters["Oem"] = {}
    elif layout.vendor is Vendor.SUPERMICRO and update.component.casefold() == "bmc":
        parameters["Oem"] = _SUPERMICRO_KEEPS
    return Request(
        {key: value for key, value in (parameters | update.parameters).items() if value is not None},
        {key: value for key, value in on_demand.items() if key not in update.parameters},
    )


def takes_one_target(layout: Layout) -> bool:
    """bmcweb does. NVIDIA's fork of it also takes packages for several parts."""
    return layout.is_openbmc and layout.vendor is not Vendor.NVIDIA


def _targets(update: Update, parts: list[Component], offer: Offer, layout: Layout) -> list[str]:
    """With none, the BMC chooses by the image."""
    name, pushed, members = update.component.casefold(), not update.scheme, [part.path for part in parts]
    if layout.is_shared and not pushed and update.needs != "bmc_reset":
        return [layout.system]
    if layout.vendor is Vendor.DELL:
        return []
    if pushed and layout.vendor in (Vendor.SUPERMICRO, Vendor.NVIDIA):
        devices = [path for part in parts for path in part.related] if name in MAIN_PARTS else []
        return devices[:1] or members
    if pushed and takes_one_target(layout):
        return [layout.manager] if name == "bmc" else members
    if layout.is_shared:
        return members
    if offer.targets is not None:
        return [path for path in members if path in offer.targets]
    return members if pushed and name not in MAIN_PARTS and len(members) == 1 else []
