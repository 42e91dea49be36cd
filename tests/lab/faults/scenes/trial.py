"""A node whose update brings a kernel, on a host with a real apt and a stand-in for systemd-boot."""

from __future__ import annotations

import json
import threading
from pathlib import Path

from ...efi_host import GOOD, NEW, OLD, EfiHost
from ...kubelet import is_true
from ...site import Site
from ..proxy import Call
from .base import CHANGE, unless
from .nodes import FINISHED, NODE, STATE, Drain


class TrialBoot(Drain):
    """With a kernel that is not GOOD, or with tests that fail on it, the finished job is the way back."""

    def __init__(self, site: Site, folder: Path, kernel: str = GOOD, fails_tests: bool = False) -> None:
        super().__init__(site, {}, pods=0)
        self.host = self.enter_context(EfiHost(folder / "host"))
        self.host.offer_kernel(NEW, kernel)
        self.host.await_next_second()
        self.goes_back = fails_tests or kernel != GOOD
        self.variables |= self.host.variables | {"maintain_packages": "all", "maintain_action": "reboot_if_needed"}
        if fails_tests:
            (tests := folder / "tests.yml").write_text(
                json.dumps([{"ansible.builtin.raw": f"[ $(uname -r) = {OLD} ]"}])
            )
            self.variables["maintain_test_tasks"] = str(tests)
        ended, self._seen = threading.Event(), self.host.boot_id
        follower = threading.Thread(target=self._follow_boots, args=(ended,))
        follower.start()
        self.callback(follower.join)
        self.callback(ended.set)

    def faults(self, finished: bool) -> list[str]:
        host, is_done = self.host, finished and not self.goes_back
        found = [
            *super().faults(is_done),
            *unless(not host.is_stranded, "the machine did not boot"),
            *unless(not (self.goes_back and CHANGE in self.marks().get(FINISHED, "")), "the change counts as finished"),
            *unless(not finished or host.kernel == (NEW if is_done else OLD), f"it runs {host.kernel}"),
        ]
        return found + [f"{trace} is left" for trace in host.traces()]

    def is_booting(self) -> bool:
        return self._seen != self.host.boot_id or not is_true(self.site.node(NODE))

    def reset_in_doubt(self) -> bool:
        intent = json.loads(self.marks().get(STATE, "{}")).get("reboot", {})
        return intent.get("boot_id") == self.site.node(NODE)["status"]["nodeInfo"]["bootID"]

    def too_early(self, call: Call) -> list[str]:
        is_uncordon = b'"unschedulable":null' in (call.body or b"").replace(b" ", b"")
        return unless(not (is_uncordon and self.host.timers()), "the node was uncordoned while its timer ran")

    def _follow_boots(self, ended: threading.Event) -> None:
        while not ended.wait(0.05):
            if (boot := self.host.boot_id) not in ("", self._seen) and not self.host.is_stranded:
                self.site.kubelet.reboot(NODE)
                self._seen = boot
