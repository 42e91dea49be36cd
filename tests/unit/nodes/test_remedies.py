"""Every remedy that a blocker of the planner or of admission prints works when it is followed."""

import ast
import copy
import re

import pytest
from ansible_collections.edgeops.maintenance.plugins.module_utils._nodes.act.carried import last_pod_blockers
from ansible_collections.edgeops.maintenance.plugins.module_utils._nodes.observe.backups import Backup
from ansible_collections.edgeops.maintenance.plugins.module_utils._nodes.plan.harm import harm_of
from ansible_collections.edgeops.maintenance.plugins.module_utils._nodes.records.pause import pause_finding, read_pause
from ansible_collections.edgeops.maintenance.plugins.module_utils._nodes.settings import PLAN_OPTIONS
from ansible_collections.edgeops.maintenance.plugins.module_utils._quorum.signs import ToolHold

from lab import manifests as m
from lab.programs import CHECKOUT
from paper_site import TMP, PaperSite
from support import printed_entries

DISK = m.mounting("data")
SOURCES = (
    *(
        "_nodes/plan/*.py",
        "_nodes/act/admission.py",
        "_nodes/act/carried.py",
        "_nodes/observe/*.py",
        "_nodes/renamed.py",
    ),
    *("_nodes/records/hold.py", "_nodes/records/pause.py", "_nodes/records/record.py", "_quorum/guard.py"),
)
CAUTIONS = {"entry_unmatched", "even_members", "member_cordoned", "member_out", "member_without_node"}
CAUTIONS |= {"late_drain_outage"}
SIGNATURE = '{"format": 1, "by": "ann", "time": "2020-01-01T00:00:00Z", "reason": "audit"}'
FLAGS = [name for name, option in PLAN_OPTIONS.items() if option["type"] == "bool"]


def blockers(site):
    """Those of the preview, and the two that admission adds."""
    seen = site.preview()
    found = [blocker for plan in seen.plans.values() for blocker in plan.blockers] + seen.drift
    found += last_pod_blockers(site.snapshot(), "a", seen.plans["a"])
    paused = read_pause(site.options.get("pause_lease"))
    return found + ([pause_finding(paused)] if paused else [])


def changed(site, change):
    change(site)
    return site


def members(*names, **states):
    site = PaperSite({})
    for name in names:
        site.node(name, "management", **states.get(name, {}))
    return site


def held(name, **hold):
    return changed(PaperSite(), lambda site: site.holds.update({name: ToolHold("kured", "its lock", **hold)}))


def renamed():
    site = PaperSite().node("a", ready=False).node("new").given(id="CHG-1", recover=True)
    site.nodes["new"]["status"]["conditions"][0]["lastTransitionTime"] = "2020-01-02T00:00:00Z"
    for name in ("a", "new"):
        site.nodes[name]["status"]["nodeInfo"]["systemUUID"] = "12345678"
    return site


def approve(site):
    seen = site.given(approved=None).preview()
    return site.given(approved=harm_of(site.snapshot(), seen.roll, seen.hits, seen.if_rebooted))


def stop_strategy(**details):
    return lambda site: site.vm("guest", "ShutdownAndRestartAfterDisable", **details)


def second_replica(site):
    site.longhorn("ab")


def reopen(name):
    return lambda site: site.node(name)


def without(name):
    return lambda site: site.pods.pop(name)


SAFE_POLICY = {"drain_policy": "allow-if-replica-is-stopped"}
# A code, a site that has it, and what a person does for each phrase of the remedy. Entries and flags are read from it.
CASES = [
    ("emptydir_pod", PaperSite().pod("web-0", volumes=[TMP]), {"in a volume": lambda s: s.pod("web-0", volumes=DISK)}),
    ("unmanaged_pod", PaperSite().pod("bare", kind=None), {"Move it": lambda s: s.pod("bare", "b", kind=None)}),
    (
        "not_allowed",
        PaperSite().pod("web-0", says={"edgeops.maintenance/allow": "nothing"}),
        {"has ended": without("web-0")},
    ),
    ("not_allowed", PaperSite().pod("web-0").allowing("web", "nothing"), {"move it": lambda s: s.pod("web-0", "b")}),
    ("capacity", PaperSite().local_path("data").pod("web-0", volumes=DISK), {}),
    ("capacity", PaperSite().node("b", cpu="1").pod("web-0", requests={"cpu": "2"}), {"Make room on b": reopen("b")}),
    ("capacity", PaperSite().node("b", cordoned=True).pod("web-0"), {"Uncordon b": reopen("b")}),
    (
        "capacity",
        PaperSite().pod("web-0", affinity=m.apart("web")).pod("web-1", "b"),
        {"Loosen its rules": lambda s: s.pod("web-0")},
    ),
    (
        "capacity",
        PaperSite().node("b", pods="1").vm("guest").vm("other"),
        {"Make room": reopen("b"), "a shutdown strategy": stop_strategy()},
    ),
    (
        "budget",
        PaperSite().pod("web-0").budget("web", minAvailable=1),
        {"Add a replica": lambda s: s.pod("web-1", "b"), "loosen": lambda s: s.budget("web", minAvailable=0)},
    ),
    (
        "budget",
        PaperSite().pod("web-0").pod("web-1", "b").budget("web", maxUnavailable=0),
        {"Loosen": lambda s: s.budget("web", maxUnavailable=1)},
    ),
    (
        "budget",
        PaperSite().database("a").given(allow_pending=True, delete_emptydir_data=True),
        {"Add a replica": lambda s: s.database("a", "b")},
    ),
    (
        "budget",
        PaperSite().database("a", "b").node("b", cordoned=True).allowing("db", "lose-emptydir, wait-for-node"),
        {"Uncordon b": reopen("b")},
    ),
    (
        "budget",
        PaperSite()
        .node("b")
        .pod("vault-0")
        .pod("vault-1", "b", unready_since="09:00")
        .budget("vault", maxUnavailable=1),
        {"Repair Pod default/vault-1": lambda s: s.pod("vault-1", "b")},
    ),
    (
        "budget",
        PaperSite()
        .node("c", cordoned=True)
        .local_path("data", "c")
        .pod("kv-0")
        .pod("kv-1", None, volumes=DISK)
        .budget("kv", minAvailable=1),
        {"Uncordon c": lambda s: s.node("c")},
    ),
    (
        "two_budgets",
        PaperSite().pod("web-0").budget("web", maxUnavailable=1).budget("all", "web", maxUnavailable=1),
        {"Narrow the selectors": lambda s: s.budget("all", "other", maxUnavailable=1)},
    ),
    (
        "last_replica",
        PaperSite().longhorn().pod("web-0", volumes=[TMP, *DISK]).allowing("web", "lose-emptydir"),
        {"Add a replica": second_replica},
    ),
    ("last_replica", PaperSite().longhorn().pod("web-0", "b", volumes=DISK), {"Add a replica": second_replica}),
    ("last_replica", PaperSite().longhorn(**SAFE_POLICY).vm("guest", claim="data"), {"Add a replica": second_replica}),
    (
        "drain_policy",
        PaperSite().longhorn(),
        {"Add a replica": second_replica, "allow-if-replica-is-stopped": lambda s: s.longhorn(**SAFE_POLICY)},
    ),
    (
        "volume_attached",
        PaperSite().longhorn("ab", by_hand={"data": "a"}),
        {
            "Detach it": lambda s: s.longhorn("ab", by_hand={}),
            "turn on": lambda s: s.longhorn("ab", cordon_detaches=True),
        },
    ),
    (
        "vm_not_migratable",
        PaperSite().vm("guest", migratable=False),
        {"a shutdown strategy": stop_strategy(migratable=False)},
    ),
    ("vm_no_destination", PaperSite().node("b", cordoned=True).vm("guest"), {"a shutdown strategy": stop_strategy()}),
    (
        "vmi_without_vm",
        PaperSite().vm("guest", "ShutdownAndRestartAfterDisable", has_vm=False),
        {"Stop it": lambda s: s.vmis.clear()},
    ),
    (
        "backup_failed",
        PaperSite(seen={"backups": [Backup("default", "night", "guest", "no space")]}).vm("guest", "Shutdown"),
        {"delete virtualmachinebackups.harvesterhci.io night": lambda s: s.seen.clear()},
    ),
    (
        "harvester_refuses",
        PaperSite().given(driver="harvester"),
        {"driver: direct": lambda s: s.given(driver="direct")},
    ),
    (
        "single_node",
        PaperSite({}).node("a").pod("web-0"),
        {choice: lambda s, choice=choice: s.given(single_node=choice) for choice in ("stop_vms", "keep_running")},
    ),
    ("node_not_ready", PaperSite().node("a", ready=False).pod("web-0"), {}),
    ("control_plane", PaperSite().node("a", "management"), {}),
    ("quorum", members("a", "b"), {"Add a third": lambda s: s.node("c", "witness")}),
    ("quorum", members(*"abc", c={"ready": False}), {"Bring c back": lambda s: s.node("c", "management")}),
    (
        "max_unavailable",
        PaperSite().node("b", record={}).given(max_unavailable=1),
        {"restore that maintenance": reopen("b"), "raise max_unavailable": lambda s: s.given(max_unavailable=2)},
    ),
    ("site_halted", PaperSite().node("b", record={"failure": "apt"}).given(id="CHG-1"), {"run restore": reopen("b")}),
    (
        "other_change",
        PaperSite().node("a", record={"id": "CHG-1"}).given(id="CHG-2"),
        {"by its id": lambda s: s.given(id="CHG-1"), "run restore": reopen("a")},
    ),
    (
        "parked",
        PaperSite().node("a", record={"id": "CHG-1", "parked": "by ann"}).given(id="CHG-2"),
        {"run the restore": reopen("a")},
    ),
    (
        "parked",
        PaperSite(taking="ab").given(work=["park"], max_unavailable=1),
        {
            "Choose fewer": lambda s: setattr(s, "taking", "a"),
            "raise max_unavailable": lambda s: s.given(max_unavailable=2),
        },
    ),
    ("other_tool", held("a", failed=True), {"Let it finish": lambda s: s.holds.clear()}),
    ("other_tool", held("b", exclusive=True), {"Let it finish": lambda s: s.holds.clear()}),
    (
        "last_ready_pod",
        PaperSite().node("c", record={"carried": {"ready": {"StatefulSet default/web": 2}}}).pod("web-0"),
        {"restore the maintenance of c": reopen("c")},
    ),
    ("renamed", renamed(), {"the name a again": lambda s: s.node("a").nodes.pop("new")}),
    (
        "not_in_plan",
        approve(PaperSite()).pod("web-0"),
        {"Undo what has changed": without("web-0"), "preview again": approve},
    ),
    (
        "paused",
        PaperSite().given(pause_lease={"metadata": {"annotations": {"edgeops.maintenance/pause": SIGNATURE}}}),
        {"unpause": lambda s: s.given(pause_lease=None)},
    ),
]


def paste(site, remedy):
    replaced = "in place of" in remedy
    site.given(workloads=[*(() if replaced else site.options.get("workloads", ())), *printed_entries(remedy)])


@pytest.mark.parametrize(("code", "site", "by_hand"), CASES, ids=[case[0] for case in CASES])
def test_each_way_out_that_a_blocker_prints_leads_to_no_blocker(code, site, by_hand):
    found = blockers(site)
    assert {blocker.code for blocker in found} == {code}
    remedy = found[0].remedy
    assert [phrase for phrase in by_hand if phrase not in remedy] == []
    ways = dict(by_hand)
    ways |= {
        flag: lambda s, flag=flag: s.given(**{flag: True})
        for flag in FLAGS
        if re.search(rf"et (maintain_)?{flag}\b", remedy)
    }
    if printed_entries(remedy):
        ways["the entry"] = lambda s: paste(s, remedy)
    assert ways
    assert {name: blockers(changed(copy.deepcopy(site), way)) for name, way in ways.items()} == {
        name: [] for name in ways
    }


def test_every_code_has_a_case():
    codes = set()
    for file in (file for pattern in SOURCES for file in (CHECKOUT / "plugins/module_utils").glob(pattern)):
        for call in (node for node in ast.walk(ast.parse(file.read_text())) if isinstance(node, ast.Call)):
            name = ast.unparse(call.func).rpartition(".")[2]
            if name in ("block", "need", "Finding", "cannot_move"):
                code = call.args[name == "cannot_move"]
                codes.add(code.value if isinstance(code, ast.Constant) else ast.unparse(code).lower())
    # The last two only pass on the code of their caller.
    assert codes - CAUTIONS - {"code", "need.code"} == {case[0] for case in CASES}
