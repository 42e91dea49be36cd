"""The soak's hosts, their mirror and their cluster."""

from __future__ import annotations

import os
import re
import shutil
import threading
from collections import Counter
from datetime import UTC, datetime
from pathlib import Path

from lab import manifests
from lab.api import Json
from lab.apt_repository import AptRepository
from lab.package_host import PackageHost
from lab.processes import free_port
from lab.site import Site

from .clock import Clock
from .evidence import Did, Event, HostFacts
from .scenario import LIBRARY, Release

TEST = "/usr/local/bin/lab-test"
_LOG = "/var/lab/events"
# As under sshd, a command has a session of its own, and so outlives a run that is killed.
_SSH = """#!/bin/sh
case " $* " in *" -O "*) exit 0 ;; esac
if [ -e {folder}/offline ] || [ -e {folder}/root/var/lab/down ]; then
    echo "ssh: connect to host: Connection refused" >&2; exit 255
fi
for command; do :; done
read offset < {clock}
exec {folder}/enter {library} FAKETIME=$offset setsid -w sh -c "$command"
"""
_TEST = f"""#!/bin/sh
result=pass
for fault in /opt/lab/*.fault; do
    [ -e "$fault" ] || continue
    read delay since < "$fault"
    [ $(($(date +%s) - $(cat "$since"))) -lt "$delay" ] || result=fail
done
date "+%F %T $result" >> {_LOG}
[ $result = pass ]
"""
# The time of the boot is compared with those of files, so it is the real one.
_REBOOT = f"""#!/bin/sh
[ -e /run/reboot-required ] && what=reboot || what=needless-reboot
date "+%F %T $what" >> {_LOG}
{{then}}
"""
_CHANGE = re.compile(r"(?:install|upgrade|remove) (\w+):all (\S+) (\S+)")
_STATUS = re.compile(r"^Package: (\S+)\nStatus: \w+ \w+ (\S+)\n(?:.+\n)*?Version: (\d+)$", re.M)


class Mirror:
    def __init__(self, folder: Path, packages: set[str]) -> None:
        self.repository = AptRepository(folder)
        self._versions: dict[str, list[int]] = {package: [] for package in packages}
        for package in sorted(packages):
            self.publish(Release(package, 1))

    def publish(self, release: Release) -> None:
        name, fault = release.package, {}
        if release.is_bad:
            since = f"/var/lab/since-{name}-{release.version}"
            fault = {
                "files": {f"/opt/lab/{name}.fault": f"{release.fails_after} {since}\n"},
                "postinst": f"[ -e {since} ] || date +%s > {since}",
            }
        reboot = name == LIBRARY or release.surprise_reboot
        self.repository.add(name, str(release.version), security=True, reboot=reboot, **fault)
        while release.drops_older and self._versions[name]:
            self.repository.drop(name, str(self._versions[name].pop()))
        self._versions[name].append(release.version)


class Machine(PackageHost):
    """A plain host is back from its reboot at once. A node stays down until its cluster boots it."""

    def __init__(self, folder: Path, clock: Clock, is_node: bool) -> None:
        super().__init__(folder, mirror=False)
        library = " ".join(f"{name}={value}" for name, value in clock.library.items())
        (folder / "ssh").write_text(_SSH.format(folder=folder, clock=clock.file, library=library))
        (self.root / "local/bin/reboot").rename(self.root / "local/bin/boot")
        self.write("/local/bin/reboot", _REBOOT.format(then="touch /var/lab/down" if is_node else "LD_PRELOAD= boot"))
        self.write(TEST.removeprefix("/usr"), _TEST)
        self.write("/etc/dpkg/dpkg.cfg", f"log {_LOG}\nforce-unsafe-io\n")
        self.write(_LOG, "")
        self.run_kernel(f"6.1.0-{folder.name}")
        self.down = self.root / "var/lab/down"
        self._inside = Path(f"/proc/{(folder / 'pid').read_text()}/root")
        self._read_to = 0
        self._held: set[str] = set()

    def install(self, mirror: Mirror, packages: tuple[str, ...]) -> None:
        self.follow(mirror)
        self.write("/etc/apt/sources.list", mirror.repository.sources("copy:/srv/apt"))
        self.run(f"apt-get update; apt-get -y install {' '.join(packages)}; boot")
        self.facts()

    def follow(self, mirror: Mirror) -> None:
        shutil.rmtree(self.root / "srv/apt", ignore_errors=True)
        shutil.copytree(mirror.repository.folder, self.root / "srv/apt", copy_function=os.link)

    def set_offline(self, offline: bool) -> None:
        if offline:
            (self.folder / "offline").touch()
        else:
            (self.folder / "offline").unlink(missing_ok=True)

    def hold(self, packages: set[str]) -> None:
        for verb, names in {"hold": packages - self._held, "unhold": self._held - packages}.items():
            if names:
                self.run(f"apt-mark {verb} {' '.join(names)}")
        self._held = packages

    @property
    def is_idle(self) -> bool:
        """Only its first process and that one's sleep are left."""
        return not self.down.exists() and sum(name.isdigit() for name in os.listdir(self._inside / "proc")) <= 2

    def events(self) -> list[Event]:
        """Those since the last `facts`."""
        with (self.root / _LOG[1:]).open() as log:
            log.seek(self._read_to)
            return [event for line in log if line.endswith("\n") and (event := _event(line))]

    def facts(self) -> HostFacts:
        events, self._read_to = self.events(), (self.root / _LOG[1:]).stat().st_size
        status = _STATUS.findall((self.root / "var/lib/dpkg/status").read_text())
        return HostFacts(
            versions={name: int(version) if state == "installed" else 0 for name, state, version in status},
            events=events,
            needs_reboot=(self._inside / "run/reboot-required").exists(),
            kernel=(self.root / "var/lab/kernel").read_text().strip(),
            ledger_bytes=sum(file.stat().st_size for file in self.root.glob("var/lib/edgeops-maintenance/ledger.json")),
        )


def _event(line: str) -> Event | None:
    time = datetime.fromisoformat(line[:19]).replace(tzinfo=UTC).timestamp()
    if change := _CHANGE.fullmatch(what := line[20:].strip()):
        old, new = (int(version) if version.isdigit() else 0 for version in change.groups()[1:])
        return Event(time, Did.INSTALL, change[1], old, new)
    return Event(time, Did(what)) if what in list(Did) else None


class Cluster:
    """A real control plane with a Deployment, whose Nodes go down with their machines."""

    def __init__(self, site: Site, nodes: dict[str, Machine]) -> None:
        self._site, self._nodes = site, nodes
        for name in nodes:
            site.add_node(name)
        site.add(manifests.workload("Deployment", "web", 2), manifests.budget("web", maxUnavailable=1))
        self.kubeconfig = site.plane.folder / "soak.kubeconfig"
        self._cut_off = site.plane.kubeconfig_for("operator", f"https://127.0.0.1:{free_port()}")
        self._by_people: set[str] = set()
        self._undrained: Counter[str] = Counter()
        self._ended = threading.Event()
        self._follower = threading.Thread(target=self._follow_reboots, daemon=True)
        self._follower.start()

    def stop(self) -> None:
        self._ended.set()
        self._follower.join()

    def set_offline(self, offline: bool) -> None:
        shutil.copy(self._cut_off if offline else self._site.kubeconfig, self.kubeconfig)

    def cordon(self, nodes: set[str]) -> set[str]:
        """As people do. They leave alone a node that is cordoned already. It returns those that are now theirs."""
        taken = {name for name in nodes - self._by_people if not self.is_cordoned(name)}
        for names, value in ((taken, True), (self._by_people - nodes, None)):
            for name in names:
                self._site.api.patch(f"/api/v1/nodes/{name}", {"spec": {"unschedulable": value}})
        self._by_people = (self._by_people & nodes) | taken
        return set(self._by_people)

    def is_cordoned(self, name: str) -> bool:
        return bool(self._site.node(name)["spec"].get("unschedulable"))

    @property
    def is_idle(self) -> bool:
        return not self._site.kubelet.down

    def requests(self) -> list[tuple[str, str]]:
        """The product's writes since the last `add_facts`, as (node, what)."""
        return [_request(write, next(iter(self._nodes))) for write in self._site.plane.writes()]

    def add_facts(self, hosts: dict[str, HostFacts]) -> None:
        requests = self.requests()
        self._site.plane.forget_requests()
        for name in self._nodes:
            hosts[name].cordoned = self.is_cordoned(name)
            hosts[name].requests = [what for node, what in requests if node == name]
            hosts[name].undrained_reboots = self._undrained.pop(name, 0)

    def _follow_reboots(self) -> None:
        while not self._ended.wait(0.05):
            for name, machine in self._nodes.items():
                if machine.down.exists():
                    self._undrained[name] += not self.is_cordoned(name) or bool(self._site.pods(on=name))
                    self._site.kubelet.reboot(name)
                    machine.run("boot")
                    machine.down.unlink()


def _request(write: Json, otherwise: str) -> tuple[str, str]:
    """The log does not name the node of an evicted pod, so what is not about a Node counts for `otherwise`."""
    target, body = write.get("objectRef", {}), write.get("requestObject")
    if target.get("resource") != "nodes":
        return otherwise, "evict" if target.get("resource") == "pods" else "write"
    spec = body.get("spec", {}) if isinstance(body, dict) else {}
    for change in body if isinstance(body, list) else ():
        if change["path"] == "/spec/unschedulable" and change["op"] != "test":
            spec["unschedulable"] = change.get("value")
    if "unschedulable" not in spec:
        return target["name"], "write"
    return target["name"], "cordon" if spec["unschedulable"] else "uncordon"
