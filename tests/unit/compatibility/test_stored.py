"""What a release stored must open whole in every later one. The samples are never edited; a new format gets its own."""

import json
import shutil
from dataclasses import asdict
from pathlib import Path
from types import SimpleNamespace

from ansible_collections.edgeops.maintenance.plugins.module_utils._core.run import Run
from ansible_collections.edgeops.maintenance.plugins.module_utils._membership.policy import pinned_witness
from ansible_collections.edgeops.maintenance.plugins.module_utils._nodes.act.carried import Carried
from ansible_collections.edgeops.maintenance.plugins.module_utils._nodes.records.finished import (
    durations,
    finished_history,
)
from ansible_collections.edgeops.maintenance.plugins.module_utils._nodes.records.pause import read_pause
from ansible_collections.edgeops.maintenance.plugins.module_utils._nodes.records.record import (
    finished_changes,
    record_of,
)
from ansible_collections.edgeops.maintenance.plugins.module_utils._nodes.records.record_copy import copy_of
from ansible_collections.edgeops.maintenance.plugins.module_utils._nodes.records.stop_record import stop_record
from ansible_collections.edgeops.maintenance.plugins.module_utils._nodes.records.unproven import unproven_of
from ansible_collections.edgeops.maintenance.plugins.module_utils._power.firmware_record import Ledger
from ansible_collections.edgeops.maintenance.plugins.module_utils._power.host_mark import marked_boot
from ansible_collections.edgeops.maintenance.plugins.module_utils._power.intent import intent_of
from ansible_collections.edgeops.maintenance.plugins.module_utils._rollout import approval
from ansible_collections.edgeops.maintenance.plugins.module_utils._upgrade.hub import Hub
from ansible_collections.edgeops.maintenance.plugins.module_utils._upgrade.record import recalled
from ansible_collections.edgeops.maintenance.plugins.module_utils._windows.store.folder import Folder
from ansible_collections.edgeops.maintenance.plugins.plugin_utils._journal import digest, file_of
from ansible_collections.edgeops.maintenance.plugins.plugin_utils._report.audit_files import AuditFolder
from ansible_collections.edgeops.maintenance.plugins.plugin_utils._report.folder import ReportFolder
from ansible_collections.edgeops.maintenance.plugins.plugin_utils._report.restarts import RestartFile

FORMAT_1 = Path(__file__).parent / "stored" / "format-1"
ANNOTATIONS = json.loads((FORMAT_1 / "annotations.json").read_text())
OBJECT = {"metadata": {"name": "any", "annotations": ANNOTATIONS}}


def holds(read, stored):
    """Whether all that was stored was read. A later release may add to it."""
    if isinstance(stored, dict):
        return all(key in read and holds(read[key], value) for key, value in stored.items() if key != "format")
    if isinstance(stored, list):
        return len(read) == len(stored) and all(map(holds, read, stored))
    return read == stored


def stored(key):
    return json.loads(ANNOTATIONS[f"edgeops.maintenance/{key}"])


def test_the_records_of_nodes_and_vms():
    assert holds(asdict(record_of(OBJECT)), stored("state"))
    assert holds(asdict(intent_of(OBJECT)), stored("state")["reboot"])
    assert finished_changes(OBJECT) == ["CHG-0"]
    assert holds(asdict(stop_record(ANNOTATIONS["edgeops.maintenance/stopped"], "a VM")), stored("stopped"))


def test_the_unproven_work_of_a_node():
    text = (FORMAT_1 / "unproven.json").read_text()
    node = {"metadata": {"name": "any", "annotations": {"edgeops.maintenance/unproven": text}}}
    assert holds({"works": list(map(asdict, unproven_of(node)))}, json.loads(text))


def test_the_records_of_upgrades_and_of_the_witness():
    upgrade = SimpleNamespace(annotations=ANNOTATIONS, seed_version="4.16.3")
    assert [recalled(upgrade, key) for key in ("from_version", "boot_id")] == ["4.15.9", "b1"]
    assert Hub._held(SimpleNamespace(label="the hub"), OBJECT)
    assert pinned_witness(SimpleNamespace(get=lambda *_: OBJECT)) == "node-w"


def test_the_mark_on_a_host_without_a_cluster():
    answer = SimpleNamespace(output="mark=" + (FORMAT_1 / "reboot.json").read_text())
    assert marked_boot(SimpleNamespace(label="a host", shell=lambda script: answer), "CHG-1") == "b1"


def test_the_controllers_record_of_a_restart(tmp_path):
    (tmp_path / ".restarts").mkdir()
    shutil.copy(FORMAT_1 / "restart.json", tmp_path / ".restarts" / f"{digest('edge')}.json")
    assert holds(asdict(RestartFile(str(tmp_path), "edge").read()), json.loads((FORMAT_1 / "restart.json").read_text()))


def test_a_started_window_and_its_saved_setups():
    store = Folder(str(FORMAT_1 / "store"), Run())
    (file,) = FORMAT_1.glob("store/window-*.json")
    assert holds(json.loads(json.dumps(store.window("edge-uplink").as_record())), json.loads(file.read_text()))
    setups = json.loads(json.dumps({circuit: saved.as_record() for circuit, saved in store.setups().items()}))
    assert holds(setups, json.loads((FORMAT_1 / "store" / "setups.json").read_text())["circuits"])


def test_a_report_and_a_journal(tmp_path):
    shutil.copy(FORMAT_1 / "report.json", tmp_path)
    before = json.loads((tmp_path / "report.json").read_text())
    assert holds(
        ReportFolder(str(tmp_path), "demo").write("Maintenance", None, []) | {"written": before["written"]}, before
    )
    journal = file_of(str(tmp_path), "CHG-1", "node-a")
    journal.parent.mkdir(parents=True)
    shutil.copy(FORMAT_1 / "journal.jsonl", journal)
    assert ReportFolder(str(tmp_path), "CHG-1").current()["actions"][0]["what"] == "is empty"


def test_an_audit():
    (row,) = json.loads((FORMAT_1 / "audit.json").read_text())["hosts"]
    assert AuditFolder(str(FORMAT_1), "next").last_known([row["name"]])[row["name"]]["fixes"] == row["fixes"] != []


def test_finished_changes_that_name_nobody():
    assert finished_history(OBJECT) == [{"id": "CHG-0", "by": "", "time": None}]


def test_the_copy_of_a_rebooting_nodes_record():
    lease = {"metadata": {"annotations": json.loads((FORMAT_1 / "record_copy.json").read_text())}}
    copy = copy_of(SimpleNamespace(get=lambda *_: lease), "node-a")
    assert holds(copy, json.loads(*lease["metadata"]["annotations"].values()))


def test_a_pause_and_the_records_of_a_parked_node():
    obj = {"metadata": {"name": "any", "annotations": json.loads((FORMAT_1 / "control.json").read_text())}}
    record, state = record_of(obj), json.loads(obj["metadata"]["annotations"]["edgeops.maintenance/state"])
    assert holds(asdict(record), state) and holds(asdict(Carried.of(record.carried)), state["carried"])
    assert holds({mark: asdict(sent) for mark, sent in Ledger(record=record).entries.items()}, state["firmware"])
    assert (durations(obj), durations(OBJECT)) == ([(["packages", "action"], 420)], [])
    assert read_pause(obj) == "by ana at 2026-12-29 06:20 UTC: storm"


def test_an_approved_plan():
    part = approval.part_for(approval.read_plan((FORMAT_1 / "plan.json").read_bytes()), "node-a")
    assert (part["asked"]["action"], part["harm"]["waves"]) == ("reboot", [["node-a"], ["node-b"]])
    assert part["harm"]["workloads"]["Deployment default/shop"]["outages"] == 2
