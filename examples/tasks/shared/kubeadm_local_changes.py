"""Prints the settings of this node that `kubeadm upgrade` would drop, one on each line. It changes nothing.

An upgrade writes the static pods and the kubelet's configuration anew, from the cluster's ConfigMaps and the patches.
`kubeadm upgrade diff` knows nothing of patches, etcd or the kubelet, so dry runs of `kubeadm init` write them here. The
old kubeadm does so too, as what differs only between two releases is no change of yours. No value is printed, as one
may be a secret.
"""

from __future__ import annotations

import argparse
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

Json = dict[str, Any]
# A setting's name, and its value.
Setting = tuple[str, str]

KUBERNETES = Path("/etc/kubernetes")
KUBELET = Path("/var/lib/kubelet/config.yaml")
API_SERVER, ETCD = (KUBERNETES / f"manifests/{name}.yaml" for name in ("kube-apiserver", "etcd"))
CONTROL_PLANE = [API_SERVER, *(API_SERVER.with_stem(f"kube-{name}") for name in ("controller-manager", "scheduler"))]
ENDPOINT = "kubeadm.kubernetes.io/kube-apiserver.advertise-address.endpoint"
# etcd reads the first two only when it joins, and kubeadm keeps the third by itself.
NOT_LOST = ("--initial-cluster", "--initial-cluster-state", "containerRuntimeEndpoint")


class Failed(Exception):
    pass


def output_of(*command: object, given: str | None = None, **environment: str) -> str:
    words = [str(word) for word in command]
    done = subprocess.run(words, input=given, env=os.environ | environment, capture_output=True, text=True)
    if done.returncode:
        raise Failed(f"{' '.join(words[:4])} failed: {done.stderr.strip()}")
    return done.stdout


class Node:
    def __init__(self, kubectl: Path, name: str, patches: str) -> None:
        self._kubectl = kubectl
        self._cluster = self._configured("kubeadm-config", "ClusterConfiguration")
        self._kubelet = self._configured("kubelet-config", "kubelet")
        # A worker has no such address, and nothing that is written for it has one.
        endpoint = "192.0.2.1:6443"
        self._phases = {"kubelet-start": [KUBELET]}
        if API_SERVER.exists():
            endpoint = self._parsed(API_SERVER.read_text())["metadata"].get("annotations", {}).get(ENDPOINT, endpoint)
            self._phases["control-plane all"] = CONTROL_PLANE
        if API_SERVER.exists() and "external" not in self._cluster.get("etcd", {}):
            self._phases["etcd local"] = [ETCD]
        address, _, port = endpoint.rpartition(":")
        self._init = {
            "apiVersion": self._cluster["apiVersion"],
            "kind": "InitConfiguration",
            "localAPIEndpoint": {"advertiseAddress": address.strip("[]"), "bindPort": int(port)},
            "nodeRegistration": {"name": name, "criSocket": "unix:///not/asked"},
            "patches": {"directory": patches},
        }

    def settings(self) -> set[Setting]:
        files = [file for files in self._phases.values() for file in files if file.exists()]
        return {setting for file in files for setting in self._settings_in(file, file)}

    def settings_by(self, kubeadm: Path | str) -> set[Setting]:
        """As this kubeadm would write them for its own version."""
        cluster = self._cluster | {"kubernetesVersion": output_of(kubeadm, "version", "--output=short").strip()}
        settings: set[Setting] = set()
        for phase, files in self._phases.items():
            with tempfile.TemporaryDirectory() as folder:
                # kubeadm would take a worker's CA, which has no key, for an external one, and miss its certificates.
                own = {"certificatesDir": folder} if files == [KUBELET] else {}
                config = Path(folder, "kubeadm.yaml")
                config.write_text("\n---\n".join(map(json.dumps, [self._init, cluster | own, self._kubelet])))
                arguments = ["init", "phase", *phase.split(), "--dry-run", f"--config={config}"]
                output_of(kubeadm, *arguments, KUBEADM_INIT_DRYRUN_DIR=folder)
                for file in files:
                    for written in Path(folder).rglob(file.name):
                        settings.update(self._settings_in(written, file))
        return settings

    def _settings_in(self, file: Path, shown_as: Path) -> Iterator[Setting]:
        for name, value in flattened("", self._parsed(file.read_text())):
            if name not in NOT_LOST:
                yield f"{shown_as}: {name}", value

    def _configured(self, config_map: str, key: str) -> Json:
        login = KUBERNETES / ("admin.conf" if API_SERVER.exists() else "kubelet.conf")
        asked = ["get", f"configmap/{config_map}", "--namespace=kube-system", f"--output=jsonpath={{.data.{key}}}"]
        return self._parsed(output_of(self._kubectl, *asked, f"--kubeconfig={login}"))

    def _parsed(self, yaml: str) -> Json:
        """kubectl reads it, as a node's Python may have no YAML."""
        unchanged = ["patch", "--local", "--filename=-", "--type=merge", "--patch={}", "--output=json"]
        parsed: Json = json.loads(output_of(self._kubectl, *unchanged, given=yaml))
        return parsed


def flattened(path: str, value: Any) -> Iterator[Setting]:
    key = path.rpartition(".")[2]
    if isinstance(value, dict):
        for name, item in value.items():
            yield from flattened(f"{path}.{name}".lstrip("."), item)
    elif key in ("command", "args") and isinstance(value, list):
        for word in map(str, value):
            flag, _, given = word.partition("=")
            yield (flag, given) if flag.startswith("-") else (path, word)
    elif isinstance(value, list) and all(isinstance(item, dict) for item in value):
        for number, item in enumerate(value):
            yield from flattened(f"{path}[{item.get('name', number)}]", item)
    elif key == "image":
        yield path, re.sub(r":[^/]*$", "", str(value))
    elif value is not None:
        yield path, json.dumps(value)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--staged", type=Path, required=True, help="the folder of the new kubeadm and kubectl")
    parser.add_argument("--installed", required=True, help="the folder of the running kubelet")
    parser.add_argument("--node", required=True)
    parser.add_argument("--patches", default="")
    options = parser.parse_args()
    try:
        node = Node(options.staged / "kubectl", options.node, options.patches)
        lost = node.settings() - node.settings_by(options.staged / "kubeadm")
        if lost and (old := shutil.which("kubeadm", path=options.installed) or shutil.which("kubeadm")):
            lost -= node.settings_by(old)
    except Failed as error:
        sys.exit(f"Cannot tell what the upgrade would drop. {error}\nCorrect that, or set kubernetes_discard_changes.")
    for name in sorted({name for name, _ in lost}):
        print(name)


if __name__ == "__main__":
    main()
