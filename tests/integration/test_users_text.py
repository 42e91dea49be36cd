"""Text with Jinja, HTML, quotes and line breaks goes through the whole workflow, and comes out as it went in."""

import json

import pytest

from lab import manifests, tools
from lab.demo_site import OWNER
from lab.kytos import Kytos, metro
from lab.playbooks import BIN, Ansible

# Evaluated, it would make a file, or show as the number.
LINE = """{{ lookup('pipe', 'touch evaluated') }} {{ 1000 + 337 }}x <b>'a'</b> "b" $(touch evaluated) {% c"""
LINES = f"{LINE}\n| d"
OTHER_CORES = [pytest.param(tool, marks=pytest.mark.slow) for tool in tools.TOOLS if "core" in tool]


@pytest.mark.parametrize("core", ["ours", *OTHER_CORES])
def test_it_stays_text_in_the_cluster_the_store_and_the_report(site, tmp_path, core):
    site.add_node("one")
    site.add_node("two")
    site.add(manifests.workload("Deployment", "shop", 1, {"annotations": {OWNER: LINES}}), on="one")
    ansible = Ansible(tmp_path, {"one": {"maintain_kubeconfig": site.kubeconfig, "maintain_report_dir": "report"}})
    ansible.programs = BIN if core == "ours" else tools.environment(core)
    (tmp_path / "work.yml").write_text(json.dumps([{"ansible.builtin.fail": {"msg": "{{ maintain_reason }}"}}]))

    def run(playbook, **variables):
        outcome = ansible.run(f"edgeops.maintenance.{playbook}", "--extra-vars=@answers.yml", **variables)
        assert "1337x" not in outcome.output and not list(tmp_path.rglob("evaluated"))
        assert "<b>" not in (tmp_path / "report/report.html").read_text()
        return outcome, json.loads((tmp_path / "report/report.json").read_text())

    with Kytos() as kytos:
        window = metro.build(kytos) | {"store": str(tmp_path / "store"), "name": LINE, "description": LINES}
        kytos.add_circuit(LINE, "edge", "north", owner=LINES)
        answers = {"maintain_id": LINE, "maintain_site": LINE, "maintain_reason": LINES, "maintain_window": window}
        # As AWX marks a survey's answers.
        text = json.dumps(answers, indent=1)
        for hostile in map(json.dumps, (LINE, LINES)):
            text = text.replace(hostile, f"!unsafe {hostile}")
        (tmp_path / "answers.yml").write_text(text)

        outcome, report = run("preview")
        outcome.succeeded()
        assert [(row["services"], len(row["workloads"])) for row in report["owners"] if row["owner"] == LINES] == [
            ([LINE], 1)
        ]

        outcome, report = run("maintain", maintain_tasks="work.yml")
        assert (outcome.code, report["id"], report["windows"][0]["name"]) == (2, LINE, LINE), outcome.output[-3000:]
        assert (report["hosts"][0]["site"], LINES in report["hosts"][0]["message"]) == (LINE, True)
        record = json.loads(site.node("one")["metadata"]["annotations"]["edgeops.maintenance/state"])
        assert (record["id"], record["reason"], record["failure"]) == (LINE, LINES, "A task failed.")

        outcome, report = run("restore")
        outcome.succeeded()
        assert (report["hosts"][0]["outcome"], kytos.maintenance.windows) == ("restored", {})
