"""The upgrade of RKE2 and of k3s, which differ in little but their names."""

from __future__ import annotations

import re
import shlex
from collections.abc import Iterable, Iterator

from .._core.errors import Finding
from .._patching.shell import Shell, part
from . import releases
from .commands import PATH, Command, quoted, run_commands
from .installation import Installation
from .request import OWN_TASKS, Distribution, Request, is_archive

# The service's arguments win over its environment, and that over its files. They may hold the token, and stay there.
_SETTINGS = r"""started=$(systemctl show --property=ExecStart --value {unit})
environment=$(systemctl show --property=Environment --value {unit} | tr " " "\n"
systemctl show --property=EnvironmentFiles --value {unit} | cut -d" " -f1 | xargs -r cat 2>/dev/null)
given() {{ {{ echo "$environment" | sed -n "s/^{prefix}_$1=//p"
echo "$started" | grep -oE " ($2)[= ][^ ]+" | sed -E "s/^ [^= ]+.//"; }} | tail -n 1 | tr -d "\"'"; }}
config=$(given CONFIG_FILE "--config|-c"); config=${{config:-/etc/rancher/{name}/config.yaml}}
data=$(given DATA_DIR "--data-dir|-d")
[ -n "$data" ] || data=$(cat "$config" "$config".d/*.y*ml 2>/dev/null | tr -d "\"'\r" |
sed -nE "s/^data-dir: *([^#]*[^# ]).*/\1/p" | tail -n 1)
data=${{data:-/var/lib/rancher/{name}}}
"""
_ALLOWS_CGROUP_V1 = (
    '{ echo "$started"; cat "$config" "$config".d/* "$data"/agent/etc/kubelet.conf.d/*; } 2>/dev/null'
    """ | grep -qE '^[^#]*(fail-cgroupv1=|failCgroupV1"?: *)false'"""
)
_ETCD, _SQLITE, _TOKEN = "server/db/etcd/member", "server/db/state.db", "server/token"
_CHECK_ARCHIVES = f"{releases.CHECK_SOURCE} To take other archives, name them in maintain_kubernetes_images."


class Rancher:
    tools = ()
    cgroup_remedy = "Or add fail-cgroupv1=false to kubelet-arg in its config.yaml."

    def __init__(self, shell: Shell, request: Request, installation: Installation) -> None:
        self._shell, self._request, self._installation = shell, request, installation
        name, self._unit = request.distribution.value, shlex.quote(installation.service.unit)
        parts = shell.ask(
            _SETTINGS.format(unit=self._unit, name=name, prefix=name.upper())
            + part("data", 'echo "$data"')
            + part("has", f'cd "$data" && ls -d agent {_ETCD} {_SQLITE} {_TOKEN} 2>/dev/null')
            + part("archives", 'cd "$data/agent/images" && ls -d rke2-images* k3s-airgap-images* 2>/dev/null')
            + part("cgroup_v1", _ALLOWS_CGROUP_V1)
        )
        self._data, self._has = parts["data"].text.strip(), parts["has"].text.split("\n")
        self._old_archives = [name for name in parts["archives"].text.split("\n") if is_archive(name)]
        self.allows_cgroup_v1 = parts["cgroup_v1"].code == 0

    def archives(self) -> list[str]:
        """A node that has its images from archives may reach no registry, so it gets the same ones anew."""
        return list(self._request.archives or self._old_archives)

    def blockers(self, trust_stage: bool) -> Iterator[Finding]:
        # Otherwise a server would pass for an agent, and get no backup.
        if "agent" not in self._has:
            message = f"{self._data} is not the data folder of {self._installation.service.unit}."
            yield Finding("version_installer", self._shell.label, message, f"Set data-dir in config.yaml. {OWN_TASKS}")

    def stage(self) -> None:
        request, installation = self._request, self._installation
        files = [releases.archive(name, installation.architecture) for name in self.archives()]
        commands = [releases.fetch(request, installation.downloader, file, _CHECK_ARCHIVES) for file in files]
        run_commands(self._shell, commands or self._pull(), f"stage Kubernetes {request.target}")

    def before_programs(self) -> Iterator[Command]:
        if new := self.archives():
            folder = shlex.quote(f"{self._data}/agent/images")
            script = f"mkdir -p {folder}; cd {folder}\nfor name in {quoted(new)}; do\n"
            script += f"cp {self._request.staged}/$name .new; sync .new; mv .new $name; done\n"
            # Each start would import the old ones again.
            script += f"rm -f {quoted(name for name in self._old_archives if name not in new)}"
            yield Command("replace the image archives", script)

    def lacks(self) -> str:
        """The one program has all the parts."""
        return ""

    def back_up(self) -> Iterator[Command]:
        """None once the new program may have started: the data is then no longer from before, and it may be down."""
        request, installation = self._request, self._installation
        if installation.main.version == request.target.text and (installation.progress or request.has_version):
            return
        backup, data = request.backup, shlex.quote(self._data)
        if _TOKEN in self._has:
            yield Command(f"copy the token to {backup}", f"cp {data}/{_TOKEN} {backup}/token")
        if _ETCD in self._has:
            save = f"{shlex.quote(installation.main.path)} etcd-snapshot save --name=before-upgrade"
            yield Command("save the etcd snapshot before-upgrade", f"{save} --data-dir={data}")
        elif _SQLITE in self._has:
            # The files agree only while nothing writes. The pods run on without the service.
            script = (
                f"trap 'systemctl start --no-block {self._unit}' EXIT; systemctl stop {self._unit}\n"
                f"cd {backup}; rm -rf db.new; mkdir db.new; cp {data}/{_SQLITE}* db.new; sync -f .\n"
                "rm -rf db; mv db.new db"
            )
            yield Command(f"copy the SQLite database to {backup}", script)

    def _pull(self) -> list[Command]:
        request, installation, what = self._request, self._installation, "pull the images"
        if self._shell.run.check_mode:
            return [Command(what, "")]
        if request.distribution is Distribution.K3S:
            listed = "k3s-images.txt"
            crictl = quoted(["env", f"K3S_DATA_DIR={self._data}", installation.main.path, "crictl"])
        else:
            listed = f"rke2-images-all.linux-{installation.architecture}.txt"
            crictl = quoted([f"{self._data}/bin/crictl", f"--config={self._data}/agent/etc/crictl.yaml"])
        can_get = installation.downloader or releases.is_folder(request)
        get = releases.getter(request, installation.downloader) if can_get else "exit 1\n"
        parts = self._shell.ask(
            PATH
            + part("listed", f"{get}get {listed} images && cat images")
            + part("present", f"{crictl} images --output=json")
        )
        if parts["listed"].code or parts["present"].code:
            cause = f"{listed} could not be downloaded" if parts["listed"].code else "its runtime does not answer"
            message = f"It pulls its images only while it is drained, as {cause}."
            remedy = "Put that file into maintain_kubernetes_source, or name archives in maintain_kubernetes_images."
            self._shell.run.caution(Finding("images_not_staged", self._shell.label, message, remedy))
            return []
        images = successors(re.findall(r'"([^"\s]+)"', parts["present"].text), parts["listed"].text.split())
        script = f"for image in {quoted(images)}; do {crictl} pull $image; done"
        return [Command(what, script, "Put the images into the registry that the host uses.")] if images else []


def successors(present: Iterable[str], listed: Iterable[str]) -> list[str]:
    """Those of a release's images that a node has in another version, from the registry that it has them from.

    A release lists the images of every network plugin and add-on, of which a node uses few.
    """
    present = set(present)
    repositories = {image.rpartition(":")[0] for image in present if "@" not in image}
    found = set()
    for image in listed:
        if match := re.fullmatch(r"(?:[\w.-]+[.:][\w.:-]+/)?([\w./-]+):([\w.-]+)", image, re.A):
            found |= {f"{own}:{match[2]}" for own in repositories if own.endswith(f"/{match[1]}")}
    return sorted(found - present)
