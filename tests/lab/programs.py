"""Finds the Kubernetes programs, installing them from conda-forge on first use."""

from __future__ import annotations

import asyncio
import fcntl
import functools
import os
from pathlib import Path

PACKAGES = ["kubernetes-server==1.34.3", "kubernetes-client==1.34.3", "etcd==3.4.16"]
# The minor version before, for a node to be upgraded from.
OLDER_NODE = "kubernetes-node==1.33.4"
CHECKOUT = Path(__file__).resolve().parents[2]
SHARED = CHECKOUT.parent / "shared"
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "edgeops-maintenance"


def program(name: str) -> str:
    assets = os.environ.get("KUBEBUILDER_ASSETS")
    if assets and (Path(assets) / name).exists():
        return str(Path(assets) / name)
    return str(from_conda_forge(*PACKAGES) / "bin" / name)


@functools.cache
def from_conda_forge(*packages: str) -> Path:
    """The prefix that they are installed in."""
    prefix = CACHE / "_".join(packages).replace("==", "-").replace("=", "-")
    CACHE.mkdir(parents=True, exist_ok=True)
    with (CACHE / "install.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (prefix / "complete").exists():
            print(f"Installing {', '.join(packages)} from conda-forge into {CACHE}", flush=True)
            asyncio.run(_install(list(packages), prefix))
            (prefix / "complete").touch()
    return prefix


async def _install(packages: list[str], prefix: Path) -> None:
    import rattler

    records = await rattler.solve(["conda-forge"], packages, virtual_packages=rattler.VirtualPackage.detect())
    await rattler.install(records, target_prefix=prefix, cache_dir=CACHE / "packages", show_progress=False)


if __name__ == "__main__":
    program("kube-apiserver")
