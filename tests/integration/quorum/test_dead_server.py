"""The manual's recipe for a dead server, with the options that stand in it."""

import re

import yaml

from lab import manifests
from lab.programs import CHECKOUT
from support import codes, fail, succeed

NAMES = {"edge-2": "node-b", "edge-4": "spare"}


def recipe(site):
    section = (CHECKOUT / "docs/witness.md").read_text().partition("## Replace a dead server")[2].partition("\n## ")[0]
    tasks = [task for block in re.findall(r"```yaml\n(.*?)```", section, re.DOTALL) for task in yaml.safe_load(block)]
    for module, options in (next(iter(task.items())) for task in tasks):
        own = {"name": NAMES[options["name"]]} if "name" in options else {}
        yield module.rpartition(".")[2], options | own | {"kubeconfig": site.kubeconfig, "timeout": 120}


def test_a_dead_server_is_replaced_beside_its_witness(trio):
    succeed("witness_policy", kubeconfig=trio.kubeconfig)
    trio.add(manifests.workload("Deployment", "shop"), on="node-b")
    trio.halt("node-b")
    removal, promotion, count = recipe(trio)

    assert "node_not_ready" in codes(fail(removal[0], **removal[1] | {"recover": False})["blockers"])
    succeed(removal[0], **removal[1])
    assert (trio.etcd.voters(), trio.node("node-b")) == (["node-a", "witness"], None)
    assert "quorum" in codes(fail("node_maintenance", kubeconfig=trio.kubeconfig, name="witness")["blockers"])
    assert succeed(count[0], **count[1])["can_lose"] == 0

    trio.add_node("spare")
    trio.rke2.start_server("spare", control_plane=True)
    assert succeed(promotion[0], **promotion[1])["role"] == "management"
    assert succeed(count[0], **count[1])["can_lose"] == 1
    assert trio.rke2.history == [("node-b", "removed"), ("spare", "learner"), ("spare", "voter")]
