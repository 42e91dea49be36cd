"""A control group of ours, which has a folder in each of this machine's hierarchies."""

from __future__ import annotations

import contextlib
import errno
import os
import signal
from dataclasses import dataclass
from pathlib import Path

from ..processes import until

ROOT = Path("/sys/fs/cgroup")


@dataclass(frozen=True)
class Hierarchy:
    mount_point: Path
    file_system: str
    # With version 1, its controllers or its name, as /proc/self/cgroup has them.
    controllers: str
    our_group: Path


def hierarchies() -> list[Hierarchy]:
    groups = dict(line.split(":", 2)[1:] for line in Path("/proc/self/cgroup").read_text().splitlines())
    found = []
    for line in Path("/proc/self/mounts").read_text().splitlines():
        _, place, file_system, options, *_ = line.split()
        if file_system == "cgroup2" and Path(place).is_relative_to(ROOT):
            controllers = ""
        elif file_system == "cgroup" and Path(place).is_relative_to(ROOT):
            controllers = next(names for names in groups if names.split(",")[0] in options.split(","))
        else:
            continue
        found.append(Hierarchy(Path(place), file_system, controllers, Path(place + groups[controllers])))
    return found


@dataclass(frozen=True)
class Cgroup:
    folders: tuple[Path, ...]

    @classmethod
    def below_ours(cls, name: str) -> Cgroup:
        # With version 2 alone, only the root can both have processes and hand its controllers down.
        return cls(tuple((ROOT if one.mount_point == ROOT else one.our_group) / name for one in hierarchies()))

    def child(self, name: str) -> Cgroup:
        return Cgroup(tuple(folder / name for folder in self.folders))

    def create(self) -> None:
        for folder in self.folders:
            folder.mkdir()
            if (folder / "tasks").exists() and (folder / "cpuset.cpus").exists():
                for name in ("cpuset.cpus", "cpuset.mems"):
                    (folder / name).write_text((folder.parent / name).read_text())

    def share_out(self, processes: int) -> None:
        """Gives its children its controllers, and together the processor time of that many busy processes."""
        for folder in self.folders:
            if (available := folder / "cgroup.controllers").exists():
                wanted = " ".join(f"+{name}" for name in available.read_text().split())
                (folder / "cgroup.subtree_control").write_text(wanted)
            for name, of_one in {"cpu.shares": 1024, "cpu.weight": 100}.items():
                if (folder / name).exists():
                    (folder / name).write_text(str(processes * of_one))

    def delegate(self, user: int) -> None:
        """Lets the user make groups below it. Its own limits stay ours."""
        for folder in self.folders:
            for name in (".", "tasks", "cgroup.procs", "cgroup.threads", "cgroup.subtree_control"):
                if (folder / name).exists():
                    os.chown(folder / name, user, user)

    def command(self, *command: object) -> list[str]:
        """A command line that joins the group, and then runs `command`."""
        script = 'until [ "$1" = -- ]; do echo $$ > "$1/cgroup.procs"; shift; done; shift; exec "$@"'
        return ["sh", "-ec", script, "sh", *map(str, self.folders), "--", *map(str, command)]

    def processes(self) -> set[int]:
        found: set[int] = set()
        for group in self._groups():
            with contextlib.suppress(OSError):
                found.update(map(int, (group / "cgroup.procs").read_text().split()))
        # 0 stands for a process that our namespace cannot see.
        return found - {0}

    def kill(self) -> None:
        for group in self._groups():
            # runc freezes a container for a moment, and a frozen process does not die.
            if (group / "freezer.state").exists():
                with contextlib.suppress(OSError):
                    (group / "freezer.state").write_text("THAWED")
        for pid in self.processes():
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)

    def remove(self) -> None:
        """With all processes and groups in it."""
        until(self._try_to_remove, f"the processes of {self.folders[0]} to end", timeout=300)

    def _try_to_remove(self) -> bool:
        self.kill()
        try:
            for group in self._groups():
                group.rmdir()
        except OSError as error:
            if error.errno not in (errno.EBUSY, errno.ENOENT):
                raise
            return False
        return True

    def _groups(self) -> list[Path]:
        """Children come before their parents."""
        return [Path(group) for folder in self.folders for group, _, _ in os.walk(folder, topdown=False)]
