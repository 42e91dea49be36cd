"""The remedies and the commands that a run prints, in the user's own names."""

import json
import shlex
from types import SimpleNamespace

import pytest
from ansible.parsing.splitter import parse_kv
from ansible_collections.edgeops.maintenance.plugins.module_utils._rollout.runtime import Request
from ansible_collections.edgeops.maintenance.plugins.module_utils._rollout.wording import reworded
from ansible_collections.edgeops.maintenance.plugins.plugin_utils._rollout import command_line
from hypothesis import given
from hypothesis import strategies as st

DRAIN = Request("admit", "node_maintenance", {"force": False, "recover": False, "timeout": 1, "state": "present"})
UNDO = Request("undo", "node_maintenance", {"force": False, "timeout": 1})
UPGRADE = Request("upgrade", "ibu", {"retry": None, "timeout": 1, "state": "upgraded"})
HEALTH = Request("soak", "health_info", {"timeout": 1})
WINDOW = Request("close_window", "window_step", {"window": {}})
RESTORE = "edgeops.maintenance.restore"


@pytest.mark.parametrize(
    ("call", "said", "typed"),
    [
        (DRAIN, "Make room, or set allow_pending.", "Make room, or set maintain_allow_pending."),
        (DRAIN, "Set recover (maintain_recover) to go on.", "Set maintain_recover to go on."),
        (DRAIN, "Set maintain_recover (recover) to go on.", "Set maintain_recover to go on."),
        (DRAIN, "Set maintain_kubernetes_unmanaged (ignore_manager).", "Set maintain_kubernetes_unmanaged."),
        (DRAIN, "Raise undo_after.", "Raise maintain_lockdown_undo_after."),
        (DRAIN, "Check etcd_ca_cert.", "Check maintain_etcd.ca_cert."),
        (DRAIN, "Or set force, with a longer timeout.", "Or set maintain_force, with a longer maintain_timeout."),
        (DRAIN, "Pod team/allow_pending may restart it by force.", None),
        (DRAIN, "Set maintain_allow_pending, or set state to absent.", None),
        (UNDO, "Or set force.", "Or set restore_force."),
        (UPGRADE, "Run it with retry, or a longer timeout.", "Run it with upgrade_retry, or a longer upgrade_timeout."),
        (UPGRADE, "Go back with state rolled_back.", "Go back with upgrade_state rolled_back."),
        (UPGRADE, "Correct seed_version.", "Correct upgrade_seed_version."),
        (HEALTH, "Give a longer timeout.", "Give a longer maintain_health_timeout."),
        (WINDOW, "End it first, or set force to end it without its tests.", None),
    ],
)
def test_a_remedy_names_the_variable_that_sets_the_option_in_that_call(call, said, typed):
    result = reworded({"failed": True, "msg": said, "blockers": [{"remedy": said}]}, call)
    assert result["msg"] == result["blockers"][0]["remedy"] == (typed or said)


def printed(*words, narrowed=()):
    extra = [words[number + 1] for number, word in enumerate(words) if word == "-e"]
    commands = command_line.of(["/bin/ansible-playbook", "x.yml", *words], ["x.yml"], extra, narrowed)
    return shlex.split(commands.carry_on)[2:], shlex.split(commands.undo, comments=True)[1:]


@pytest.mark.parametrize(("plan", "advice"), [(True, "Relaunch the workflow"), (False, "Relaunch this job")])
def test_awx_users_are_told_to_relaunch_what_an_operator_may(plan, advice):
    assert command_line.commands(True, ["a"], SimpleNamespace(plan=plan)).carry_on.startswith(advice)


def test_the_commands_after_a_failure_are_the_users_own_without_secrets():
    extra = ["maintain_id=CHG-1 ansible_password=hunter2", '{"maintain_bmc": {"password": "hunter2"}}', "@change.yml"]
    argv = ["/bin/ansible-playbook", "x.yml", "-e", extra[0], f"-e{extra[1]}", f"--extra-vars={extra[2]}"]
    commands = command_line.of(argv, ["x.yml"], extra, ["--limit", "a"])
    shown = ["-e", "maintain_id=CHG-1 ansible_password=...", "-emaintain_bmc=...", "--extra-vars=@change.yml"]
    assert shlex.split(commands.carry_on) == ["ansible-playbook", "x.yml", *shown]
    assert shlex.split(commands.undo, comments=True) == ["ansible-playbook", RESTORE, *shown, "--limit", "a"]
    assert "your playbook sets" in commands.undo


@pytest.mark.parametrize(
    "extra",
    [
        "maintain_notify=slack://hunter2/B/C",
        "kubernetes_source=https://ops:hunter2@mirror.example.org",
        "maintain_kubeconfig=YXBpVmVyc2lvbjogdjEK",
        "maintain_reboot_check='TOKEN=hunter2 check'",
        "mine=hunter2",
        "my_password=/tmp",
    ],
)
def test_what_may_be_a_secret_is_not_repeated(extra):
    assert printed("-e", extra)[0] == ["-e", f"{extra.partition('=')[0]}=..."]


@pytest.mark.parametrize(
    "extra",
    [
        "kubernetes_source=/srv/k8s",
        "kubernetes_source=https://mirror.example.org/rke2",
        "my_folder=/tmp/not/made/yet dry=true",
        "maintain_report_dir=/srv/site=oslo",
        '{"maintain_batches": [1, "50%"]}',
        'maintain_id="Bob\'s change"',
    ],
)
def test_what_is_no_secret_is_repeated_as_it_was_typed(extra):
    assert printed("-e", extra)[0] == ["-e", extra]


@given(st.text("ab '\"\\=$;é", min_size=1))
def test_a_value_beside_a_hidden_one_means_the_same_to_ansible(reason):
    (_, shown), _ = printed("-e", json.dumps({"maintain_reason": reason, "mine": "hunter2"}))
    read = json.loads(shown) if shown.startswith("{") else parse_kv(shown)
    assert read == {"maintain_reason": reason, "mine": "..."}


@pytest.mark.parametrize("words", ["-l x", "-lx", "--limit x", "--limit=x", "--lim x", "-t x", "--skip-tags=x"])
def test_restore_is_narrowed_only_to_the_hosts_that_are_half_done(words):
    carry_on, undo = printed("-i", "site.yml", *words.split(), "-b", narrowed=["--limit", "a"])
    assert carry_on == ["-i", "site.yml", *words.split(), "-b"]
    assert undo == [RESTORE, "-i", "site.yml", "-b", "--limit", "a"]
