"""What a package manager's complaint means, and what to do about it."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import TypeVar

from .._core.errors import Finding, MaintenanceError
from .._core.run import Run

T = TypeVar("T")

FREE_SPACE = "Free some space on the host, for example by removing old kernels and logs."
# As rpm, dnf 4, dnf 5 and zypper say it. grep reads this too.
SCRIPT_FAILED = "scriptlet failed|lua script failed|%posttrans script failed|[Ee]rror in [^ ]+ scriptlet"
# dnf 5 passes on rpm's warnings in the same way as its errors. grep reads this too.
RPM_ERROR = r"^error: |^>>> \[RPM\] .*failed"
# dnf 5 puts this between an error and its details.
_ASIDE = "Warning: skipped "
_LOCKED = re.compile(
    r"Could not get lock|Unable to lock directory|was locked by another process|is locked by another process"
    r"|already locked by|Failed to obtain rpm transaction lock|can't create transaction lock.*temporarily"
    r"|System management is locked|Couldn't get lock"
)
# The first that matches is the cause: a full disk and a wrong checksum also end in "Failed to fetch".
_CAUSES = (
    (
        "disk_full",
        r"No space left on device|enough free space|more space (needed )?on the|needs? .*B on the .* filesystem",
        "A disk is full.",
        FREE_SPACE,
    ),
    (
        "script_failed",
        SCRIPT_FAILED,
        "A package's script failed.",
        "Correct the cause on the host, and run again. That reinstalls the package.",
    ),
    (
        "no_security_source",
        r"There are no enabled repositories|No matching repositories for \*|No repositories defined",
        "It has no enabled repository, and so gets no fixes.",
        "Add the distribution's repositories on the host.",
    ),
    (
        "wrong_checksum",
        r"Hash Sum mismatch|unexpected size|checksum (doesn't|does not) match|Digest verification failed"
        r"|wrong checksum|Downloading successful, but checksum|Inconsistent server data|Interrupted by header",
        "A download does not match its checksum.",
        "The mirror may be in the middle of a sync. Wait and run again, or use another mirror.",
    ),
    (
        "bad_signature",
        r"NO_PUBKEY|EXPKEYSIG|is not signed|no longer signed|GPG check FAILED|[Ss]ignature verification",
        "A signature cannot be verified.",
        "Install the repository's current signing key on the host.",
    ),
    (
        "mirror_failed",
        r"Failed to fetch|index files failed|have a Release file|has a Release file|Failed to download|Cannot download"
        r"|Curl error|Download \(curl\) error|not found on medium|Could not refresh|Valid metadata not found",
        "A package mirror does not answer, or lacks a file.",
        "Check the host's repositories, and its network or proxy. Remove a repository that no longer exists.",
    ),
)
_LOGINS = re.compile(r"(?<=://)[^/\s]*@|(?<=[\w/])\?[^\s'\"\]]+")
# The most exact first: dpkg, rpm, and then their front ends. An error goes on in the indented lines below it.
_ERRORS = [
    re.compile(rf"(?:{start}).*(?:\n[ \t].*){{0,{more_lines}}}", re.M)
    for start, more_lines in (
        (r"^dpkg(?:-deb)?: (?:error|unrecoverable)", 2),
        (rf"{RPM_ERROR}|Error unpacking rpm package", 0),
        (r"^E: |^Error: |^Problem(?: \d+)?: |^Transaction failed|^File /", 6),
    )
]
# How many lines before an error are quoted. A failed script has its last words there.
LINES_BEFORE = 5
_QUOTED = 700
_RECORDED = 350
_LOCK_POLL = 3.0


class Busy(MaintenanceError):
    """Something else has the package manager. The message names it."""


def busy(label: str, lock: str) -> Busy:
    return Busy(f"the package manager of {label} ({_quoted(lock.splitlines()[:1])})")


def failure(label: str, what: str, output: str) -> MaintenanceError:
    """`what` completes "Could not".

    A Node's record keeps only the first line, and many can read it. So that line has the package manager's own error,
    and what a package's script has printed comes later.
    """
    output = _LOGINS.sub("", output)
    output = "\n".join(line for line in output.splitlines() if line.strip() and not line.startswith(_ASIDE))
    lines = _lines(output)
    # A script that calls the package manager meets the lock of its own install, and no wait would end that.
    if (locked := [line for line in lines if _LOCKED.search(line)]) and not re.search(SCRIPT_FAILED, output):
        return busy(label, locked[0])
    errors, before = _errors(output)
    for code, sign, cause, remedy in _CAUSES:
        if telling := [line for line in lines if re.search(sign, line)]:
            finding = Finding(code, label, f"{cause} It says: {_first_of(telling[:2])}", remedy)
            break
    else:
        said = f"The package manager failed. It says: {_first_of(errors)}"
        finding = Finding("package_manager_failed", label, said, "Correct that on the host, and run again.")
    message = [f"Could not {what}. {finding.message}"]
    if before and finding.code in ("script_failed", "package_manager_failed"):
        message.append(f"Before that: {_quoted(before[-LINES_BEFORE:])}")
    return MaintenanceError("\n".join([*message, finding.remedy]), blockers=[finding.as_dict()])


def _lines(text: str) -> list[str]:
    return [" ".join(line.split()) for line in text.splitlines() if line.strip()]


def _errors(output: str) -> tuple[list[str], list[str]]:
    """The most exact errors, and the lines before the first of them. If none is marked as one, it is the last line."""
    for pattern in _ERRORS:
        if found := list(pattern.finditer(output)):
            return [" ".join(match[0].split()) for match in found], _lines(output[: found[0].start()])
    lines = _lines(output)
    return lines[-1:], lines[:-1]


def _first_of(errors: list[str]) -> str:
    """The first one, and as many more as a Node's record has room for."""
    kept: list[str] = []
    for error in dict.fromkeys(errors):
        if len(" ".join([*kept, error])) <= (_RECORDED if kept else _QUOTED):
            kept.append(error)
    return _quoted(kept)


def _quoted(lines: list[str]) -> str:
    """The last lines that fit. None is cut, as half of a secret would not be masked."""
    text = ""
    for line in reversed(lines):
        if len(text) + len(line) <= _QUOTED:
            text = f"{line} {text}"
        elif text:
            break
    return text.strip() or "nothing that can be quoted"


def when_free(run: Run, attempt: Callable[[], T]) -> T:
    """Begins again while the package manager is busy, as its other user changes what there is to do."""
    outcome: list[T] = []

    def pending() -> list[str]:
        try:
            # An attempt that starts at the deadline must still be able to name what it waits for.
            with run.overtime(30):
                outcome.append(attempt())
        except Busy as error:
            return [str(error)]
        return []

    run.wait(pending, poll=_LOCK_POLL, remedy="Let that program finish, or end it on the host. Then run again.")
    return outcome[0]
