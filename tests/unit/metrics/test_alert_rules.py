"""The shipped rules under promtool. Time begins at 0 there, and a value is given for every five minutes."""

import json
import re
import subprocess

import pytest
import yaml
from ansible_collections.edgeops.maintenance.plugins.module_utils._clients.alertmanager import OWN_ALERTS
from ansible_collections.edgeops.maintenance.plugins.module_utils._rollout.metrics import PREFIX, Metric

from lab.programs import CHECKOUT
from support import debian_program

FILE = CHECKOUT / "examples/unattended/prometheus/alerts.yml"
RULES = [rule for group in yaml.safe_load(FILE.read_text())["groups"] for rule in group["rules"]]
STEP, STEPS, DAY = 300, 3000, 86400
NOW = f"0+{STEP}x{STEPS}"


def host(name="a", site="oslo", outcome="current", **metrics):
    """One that is well, but for `metrics`. None leaves a metric out."""
    labels = f'site="{site}",host="{name}",job="node",instance="controller:9100"'
    well = {"host_info": 1, "last_outcome": 1, "last_run_timestamp_seconds": NOW, "last_check_timestamp_seconds": NOW}
    well |= {"pending_fixes": 0, "oldest_fix_age_seconds": 0, "reboot_pending": 0}
    own = {"last_outcome": f',outcome="{outcome}"'}
    return [
        {
            "series": f"{PREFIX}{metric}{{{labels}{own.get(metric, '')}}}",
            "values": value if isinstance(value, str) else f"{value}+0x{STEPS}",
        }
        for metric, value in (well | metrics).items()
        if value is not None
    ]


# The series, and all that fires at each time.
CASES = {
    "a well fleet": (host() + host("b", outcome="deferred") + host("c", outcome="behind"), {"9d": []}),
    "one timer of two has stopped, and audits go on": (
        host(last_run_timestamp_seconds=0, last_audit_timestamp_seconds=NOW) + host("b", "lima"),
        {"25h": [], "27h": [("JobStopped", "oslo", "")]},
    ),
    "no metrics": ([], {"25h": [], "27h": [("MetricsMissing", "", "")]}),
    "only audits": (
        host(last_run_timestamp_seconds=None, last_outcome=None) + host("b", "lima"),
        {"25h": [], "27h": [("MetricsMissing", "oslo", "")]},
    ),
    "trouble": (
        host(outcome="failed") + host("b", outcome="rolled_back") + host("c", outcome="refused"),
        {"5m": [("Failed", "oslo", "a"), ("Failed", "oslo", "b"), ("Refused", "oslo", "c")]},
    ),
    "hosts that do not answer": (
        host(outcome="unreachable", last_check_timestamp_seconds=0) + host("new", last_check_timestamp_seconds=None),
        {
            "1d": [("HostNotChecked", "oslo", "new")],
            "3d": [("HostNotChecked", "oslo", "a"), ("HostNotChecked", "oslo", "new")],
        },
    ),
    "a fix grows old between checks": (
        host(pending_fixes=1, oldest_fix_age_seconds=13 * DAY, last_check_timestamp_seconds=0),
        {"23h": [], "25h": [("FixOverdue", "oslo", "a")]},
    ),
    "a reboot": (host(reboot_pending=1), {"7d": [], "9d": [("RebootOverdue", "oslo", "a")]}),
}


@pytest.mark.parametrize("case", CASES)
def test_what_fires(case, tmp_path):
    series, expected = CASES[case]
    questions = [
        {
            "expr": 'count by (alertname, site, host) (ALERTS{alertstate="firing"})',
            "eval_time": when,
            "exp_samples": [{"labels": _labels(*alert), "value": 1} for alert in alerts],
        }
        for when, alerts in expected.items()
    ]
    test = {"interval": f"{STEP}s", "input_series": series, "promql_expr_test": questions}
    suite = {"rule_files": [str(FILE)], "evaluation_interval": f"{STEP}s", "tests": [test]}
    (tmp_path / "test.yml").write_text(json.dumps(suite))
    promtool("test", "rules", tmp_path / "test.yml")


def test_the_rules_are_valid_and_ours_and_name_only_metrics_that_exist():
    promtool("check", "rules", FILE)
    tested = {OWN_ALERTS + alert[0] for _, times in CASES.values() for alerts in times.values() for alert in alerts}
    assert {rule["alert"] for rule in RULES} == tested
    assert set(re.findall(rf"{PREFIX}\w+", FILE.read_text())) <= {metric.full_name for metric in Metric}


def _labels(name, site, host):
    labels = {"alertname": OWN_ALERTS + name, "site": site, "host": host}
    return "{" + ",".join(f'{label}="{value}"' for label, value in labels.items() if value) + "}"


def promtool(*arguments):
    done = subprocess.run([debian_program("promtool", "prometheus"), *arguments], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
