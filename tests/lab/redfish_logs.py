"""A log service for the lab's Redfish BMC, after DMTF's LogService and LogEntry. Its clock stands in 1970."""

from __future__ import annotations

from .redfish import SYSTEM, Document, RedfishBmc
from .web import Reply, Request


class Log:
    """iDRAC has its logs under the manager, newest first. OpenBMC has them under the system, oldest first."""

    def __init__(self, bmc: RedfishBmc, owner: str = SYSTEM, newest_first: bool = False, page: int = 50) -> None:
        self.entries: list[Document] = []
        # Older BMCs list each entry only by its link.
        self.lists_links = False
        self._newest_first, self._page = newest_first, page
        services = f"{owner}/LogServices"
        self._path = f"{services}/Sel/Entries"
        bmc.documents[owner]["LogServices"] = {"@odata.id": services}
        bmc.documents[services] = {"Members": [{"@odata.id": f"{services}/Sel"}]}
        bmc.documents[f"{services}/Sel"] = {"Id": "Sel", "Entries": {"@odata.id": self._path}}
        bmc.parts.append(self._answer)

    def add(self, message: str, severity: str = "OK") -> None:
        number = str(len(self.entries) + 1)
        entry = {"Id": number, "EntryType": "SEL", "Severity": severity, "Message": message}
        self.entries.append(entry | {"@odata.id": f"{self._path}/{number}", "Created": "1970-01-01T00:00:00+00:00"})

    def _answer(self, request: Request, path: str) -> Reply | None:
        if path != self._path:
            return next((Reply(200, entry) for entry in self.entries if entry["@odata.id"] == path), None)
        skip = int(request.query.get("$skip", ["0"])[0])
        listed = (self.entries[::-1] if self._newest_first else self.entries)[skip : skip + self._page]
        members = [{"@odata.id": entry["@odata.id"]} for entry in listed] if self.lists_links else listed
        return Reply(200, {"Members": members, "Members@odata.count": len(self.entries)})
