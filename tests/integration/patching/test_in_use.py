"""What keeps a package from being installed in service, with real package managers and real processes."""

import pytest

from lab.processes import until

MAPS = "import mmap, os, time; f = open(os.environ['F']); m = mmap.mmap(f.fileno(), 0, prot=1); time.sleep(600)"


def reason(host, **arguments):
    return host.pending(may_serve=True, **arguments).get("drain_reason")


def start(host, command, name):
    host.start_daemon(command)
    until(lambda: host.run(f"grep -lsx {name} /proc/[0-9]*/comm || true"), name)


def start_mapping(host, file, prefix=""):
    host.start_daemon(f'env F={file} {prefix} python3 -c "{MAPS}"')
    until(lambda: host.run(f"grep -ls '{file}' /proc/[0-9]*/maps || true"), "the daemon")


def test_only_a_process_of_the_host_that_uses_a_file_of_an_update_counts(debian):
    files = {name: f"/opt/lab/{name} file" for name in ("open", "script")} | {"mapped": "/opt/lab/libmapped.so"}
    for name, file in files.items():
        debian.have(name, files={file: "sleep 600"})
    debian.repository.add("app", "2")
    start_mapping(debian, "/opt/lab/app", "unshare --pid --fork --kill-child")
    start_mapping(debian, files["mapped"])
    # It names a folder of the package, as most daemons do.
    start(debian, "timeout 600 tail -F /opt/lab /opt/lab/nothing", "tail")
    start(debian, f"sleep 600 3<'{files['open']}'", "sleep")
    start(debian, f"bash '{files['script']}'", "bash")
    assert reason(debian) == ""

    for name, user in {"mapped": "python3", "open": "sleep", "script": "bash"}.items():
        debian.repository.add(name, "2", files={files[name]: "sleep 601"})
        assert reason(debian, exclude=[other for other in files if other != name]) == f"{user} uses {files[name]}"


def test_a_package_may_name_a_file_by_the_link_into_usr(debian):
    debian.write("/var/lib/dpkg/info/app.list", "/bin\n/bin/sleep\n")
    debian.repository.add("app", "2")
    assert reason(debian) == "sleep uses /bin/sleep"


def test_the_programs_by_which_we_ask_do_not_count(debian):
    debian.write("/var/lib/dpkg/info/app.list", "/usr/bin/cat\n/usr/bin/mawk\n/usr/bin/gawk\n/usr/bin/tr\n")
    debian.repository.add("app", "2")
    assert reason(debian) == ""


def test_a_kernel_under_another_name_needs_a_drain_only_if_the_host_may_reboot(debian):
    debian.have("proxmox-kernel-6.8")
    debian.repository.add("proxmox-kernel-6.8", "2")
    assert (reason(debian), reason(debian, reboot=True)) == ("", "proxmox-kernel-6.8 may need a reboot")


def test_a_host_that_cannot_tell_is_drained(debian):
    debian.repository.add("app", "2")
    debian.write(
        "/local/bin/dpkg-query", '#!/bin/sh\n[ $1 != -L ] || { echo no; exit 2; }\nexec /bin/dpkg-query "$@"\n'
    )
    assert reason(debian).startswith("it cannot tell")


@pytest.mark.parametrize(
    "manager", ["dnf", pytest.param("dnf5", marks=pytest.mark.long), pytest.param("zypper", marks=pytest.mark.long)]
)
def test_the_files_of_an_rpm(manager, new_rpm_repository, new_rpm_host):
    repository = new_rpm_repository()
    for version in "12":
        repository.add("app", version)
    repository.publish()
    host = new_rpm_host(manager, repository, ["app"])
    assert reason(host) == ""
    start_mapping(host, "/opt/lab/app-1")
    assert reason(host) == "python3 uses /opt/lab/app-1"
