"""What ends a trial boot that goes wrong: the kernel's arguments, and a timer that runs only in that boot."""

from __future__ import annotations

import re

from . import files
from .menu import FIRST_ARGUMENT, LAST_ARGUMENT

_UNIT = "edgeops-trial-boot"
_TIMER, _SERVICE = (f"/etc/systemd/system/{_UNIT}.{kind}" for kind in ("timer", "service"))
_ARGUMENTS = (
    # For a panic, and for an initramfs-tools that finds no root. With 0, that would halt the machine.
    "panic=10",
    # For dracut, which without the second would power the machine off.
    "rd.shell=0 rd.emergency=reboot rd.timeout=300",
    # The first is for systemd before 256.
    "systemd.crash_reboot=1 systemd.crash_action=reboot",
    f"systemd.wants={_UNIT}.timer",
)
# Ordinary units wait for sysinit.target, and so never run in emergency mode.
_HEAD = """[Unit]
Description=Go back to the old kernel unless this boot is confirmed
DefaultDependencies=no
IgnoreOnIsolate=yes
ConditionKernelCommandLine={argument}
"""
_TIMER_TEXT = _HEAD + "[Timer]\nOnActiveSec={seconds}\nAccuracySec=1s\n"
_SERVICE_TEXT = _HEAD + (
    "[Service]\nType=oneshot\n"
    "Environment=SYSTEMCTL_SKIP_AUTO_SOFT_REBOOT=1 SYSTEMCTL_SKIP_AUTO_KEXEC=1\n"
    'ExecStart=/bin/sh -c "{unless_in_service}systemctl reboot --force || systemctl reboot --force --force"\n'
)
_KUBECTLS = "$(command -v kubectl) /usr/local/bin/kubectl /var/lib/rancher/rke2/bin/kubectl"
_KUBECONFIGS = "/etc/kubernetes/kubelet.conf /var/lib/rancher/*/agent/kubelet.kubeconfig /var/lib/kubelet/kubeconfig"
_ASK = "--request-timeout=20s get node {node} --output=jsonpath=cordoned={{.spec.unschedulable}}"
_NODE_NAME = re.compile(r"[a-z0-9][a-z0-9.-]*")
_PLAIN_COMMAND = re.compile(r"[\w/. ={}-]+", re.A)

# It does not start a timer that has been stopped.
RENEW = f"systemctl try-restart {_UNIT}.timer\n"
REMOVE = (
    f"for unit in {_UNIT}.timer {_UNIT}.service; do\n"
    "  case $(systemctl is-active $unit) in activ*) systemctl stop $unit ;; esac\n"
    f"done\n{files.remove(_TIMER, _SERVICE)}"
)


def with_arguments(options: str, token: str) -> str:
    """Ours come last and so win, but before a double dash, after which all is for init."""
    ours = " ".join([f"{FIRST_ARGUMENT}{token}", *_ARGUMENTS, LAST_ARGUMENT])
    for_the_kernel, dashes, for_init = f"{options} ".partition(" -- ")
    return f"{for_the_kernel.strip()} {ours}{dashes}{for_init}".strip()


def is_trial(command_line: str, token: str) -> bool:
    return bool(token) and f"{FIRST_ARGUMENT}{token}" in command_line.split()


def find_cordon_query(node: str) -> str:
    """Shell text that prints a command with which the host sees that its Node is cordoned now, if it has one."""
    if not _NODE_NAME.fullmatch(node):
        return "true"
    return (
        f"for kubectl in {_KUBECTLS}; do for config in {_KUBECONFIGS}; do\n"
        f'  query="$kubectl --kubeconfig=$config {_ASK.format(node=node)}"\n'
        '  if [ -x $kubectl ] && [ -e $config ] && [ "$($query 2>/dev/null)" = cordoned=true ]; then\n'
        '    echo "$query"; exit\n'
        "  fi\n"
        "done; done"
    )


def install(token: str, seconds: int, cordon_query: str) -> str:
    """With a `cordon_query`, the timer spares a node that someone has uncordoned by hand."""
    is_plain = _PLAIN_COMMAND.fullmatch(cordon_query)
    spare = f"{cordon_query} | grep -qx cordoned= || " if is_plain else ""
    values = {"argument": f"{FIRST_ARGUMENT}{token}", "seconds": seconds, "unless_in_service": spare}
    return files.put(_SERVICE, _SERVICE_TEXT.format(**values)) + files.put(_TIMER, _TIMER_TEXT.format(**values))
