"""The advisories and CVE ids that a host has for its open fixes. Nothing is downloaded for them."""

from __future__ import annotations

import re
import shlex
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime
from email.utils import parsedate
from typing import NamedTuple, TypedDict
from urllib.parse import unquote

from . import dnf, zypper
from .apt import Apt
from .inventory import rpm_order
from .shell import Part, Parts, Shell, part
from .survey import PackageSurvey

# The worst first, in the words of Red Hat and SUSE.
SEVERITIES = ("critical", "important", "moderate", "low")
# For the survey, so that a host with nothing downloaded is asked only once.
DOWNLOADED = part("downloaded", f"ls {Apt.cache}")

_CVE = re.compile(r"\bCVE-\d{4}-\d{4,}\b")
_CVE_FIELD = re.compile(r"^ *(?:CVEs|Id)? *: (CVE-\d{4}-\d{4,}) *$", re.M)
_DEB = re.compile(r"^([^_\s]+)_([^_\s]+)_[^_\s]+\.deb$", re.M)
_ENTRY = re.compile(r"^(\S+) \((\S+)\) [^\n]*;[^\n]*\n(.*?)^ -- [^\n]*?> +([^\n]*)$", re.M | re.S)
_MOST_CHANGELOG_LINES = 4000
# A changelog names versions of the source package. A native package has no changelog.Debian.
_CHANGELOG = rf"""
changelog() {{
    since=$(dpkg-query -W -f '${{source:Version}}\n' "$1" 2>/dev/null | head -n 1); echo "$since"
    doc=./usr/share/doc/$1
    dpkg-deb --fsys-tarfile "{Apt.cache}/$2" | tar -xO "$doc/changelog.Debian.gz" "$doc/changelog.gz" 2>/dev/null |
    gzip -dc 2>/dev/null | grep -aE '^[^ ]+ \(|^ -- |CVE-' | head -n {_MOST_CHANGELOG_LINES} | tr -cd '\n -~'
}}
"""


class Advisory(TypedDict):
    # For a changelog's entry, the source package and its version.
    id: str
    # One of SEVERITIES, or empty. A changelog has none.
    severity: str
    # The day, or empty.
    issued: str
    cves: list[str]


class Span(NamedTuple):
    """From the version that runs, if that is known, to the one that is open."""

    old: str | None
    new: str


Found = dict[str, list[Advisory]]


def of_fixes(shell: Shell, survey: PackageSurvey, fixes: Mapping[str, Span]) -> Found:
    """By package. `survey` has the answer to DOWNLOADED. The host is asked only if it may have more to say."""
    if not fixes:
        return {}
    if isinstance(survey.manager, Apt):
        return _of_downloads(shell, survey, fixes)
    found: Found = {}
    for name, version, advisory in _of_rpms(shell, survey, in_detail=True):
        span = fixes.get(name)
        is_open = span and (span.old is None or rpm_order(span.old) < rpm_order(version))
        if is_open and advisory not in found.setdefault(name, []):
            found[name].append(advisory)
    return found


def security_fixes(shell: Shell, survey: PackageSurvey) -> set[str]:
    """The packages that lack a security fix, for a survey of all updates. apt's suites tell that with no question."""
    if isinstance(survey.manager, Apt):
        offers = survey.manager.offers(survey.parts, survey.inventory, True)
        return {*offers.wanted, *(row.name for row in offers.withheld)}
    advised = _of_rpms(shell, survey, in_detail=False)
    return {name for name, version, _advisory in advised if survey.inventory.is_older(name, version)}


def _of_rpms(shell: Shell, survey: PackageSurvey, in_detail: bool) -> Iterator[tuple[str, str, Advisory]]:
    is_dnf = isinstance(survey.manager, dnf.Dnf)
    script = dnf.ADVISORY_INFO if is_dnf and in_detail else ""
    if "advisories" not in survey.parts:
        script += dnf.ADVISORIES if is_dnf else zypper.PATCHES
    parts = {"advisory_info": Part(0, "")} | survey.parts | (shell.ask(script) if script else {})
    return of_dnf(parts) if is_dnf else of_zypper(parts)


def of_dnf(parts: Parts) -> Iterator[tuple[str, str, Advisory]]:
    """Each package and version, with the advisory that names it. dnf 4 says Update ID and Updated, where dnf 5 says
    Name and Issued."""
    _, *pieces = re.split(r"^ *(?:Update ID|Name) *: (\S+) *$", parts["advisory_info"].text, flags=re.M)
    # dnf 4 has the title of the next one above its id.
    texts = {name: text.partition("\n=====")[0] for name, text in zip(pieces[::2], pieces[1::2], strict=True)}
    described = {name: _described_by_dnf(name, text) for name, text in texts.items()}
    for line in parts["advisories"].text.splitlines():
        for name, version in dnf.advised(line):
            advisory = line.split()[0]
            yield name, version, described.get(advisory) or _described_by_dnf(advisory, "")


def _described_by_dnf(name: str, text: str) -> Advisory:
    severity = _first(r"^ *Severity *: (\w+)", text)
    issued = _first(r"^ *(?:Updated|Issued) *: (\d{4}-\d\d-\d\d)", text)
    # Fedora names them only in the titles of its bugs.
    return _advisory(name, severity, issued, _CVE_FIELD.findall(text) or _CVE.findall(text))


def of_zypper(parts: Parts) -> Iterator[tuple[str, str, Advisory]]:
    described = {}
    for attributes, inside in re.findall(r"<update( [^>]*)>(.*?)</update>", parts["patches"].text, re.S):
        name, moment = _first(r' name="([^"]*)"', attributes), _first(r'<issue-date time_t="(\d{1,10})"', inside)
        issued = datetime.fromtimestamp(int(moment), UTC).date().isoformat() if moment else ""
        cves = _CVE.findall(" ".join(re.findall(r'<issue type="cve" id="([^"]*)"', inside)))
        described[name] = _advisory(name, _first(r' severity="(\w+)"', attributes), issued, cves)
    for fix in zypper.patched_packages(parts["patch_info"].text):
        yield fix.name, fix.version, described.get(fix.patch) or _advisory(fix.patch, "", "", [])


def of_changelog(text: str, since: str | None) -> list[Advisory]:
    """The entries after the version `since` that name a CVE. Without that version, only the newest counts."""
    found = []
    for source, version, body, date in _ENTRY.findall(text)[: None if since else 1]:
        # A binary package may have another epoch than its source.
        if since and rpm_order(version.rpartition(":")[2]) <= rpm_order(since.rpartition(":")[2]):
            break
        day = parsedate(date)
        if cves := _CVE.findall(body):
            found.append(_advisory(f"{source} {version}", "", "{:04}-{:02}-{:02}".format(*day) if day else "", cves))
    return found


def worst(severities: Iterator[str]) -> str:
    return min(filter(None, severities), key=SEVERITIES.index, default="")


def _of_downloads(shell: Shell, survey: PackageSurvey, fixes: Mapping[str, Span]) -> Found:
    downloads: dict[str, list[tuple[str, str]]] = {}
    for deb in _DEB.finditer(survey.parts["downloaded"].text):
        downloads.setdefault(deb[1], []).append((unquote(deb[2]), deb[0]))
    newest = {}
    for name, (old, new) in fixes.items():
        # apt adds a foreign architecture to the name.
        files = [(rpm_order(version), file) for version, file in downloads.get(name.partition(":")[0], ())]
        if files := [one for one in files if one[0] <= rpm_order(new) and (not old or rpm_order(old) < one[0])]:
            newest[name] = max(files)[1]
    if not newest:
        return {}
    calls = (f"changelog {shlex.join([name.partition(':')[0], file])}" for name, file in newest.items())
    parts = shell.ask(_CHANGELOG + "".join(part(f"changelog_{place}", call) for place, call in enumerate(calls)))
    found = {}
    for place, name in enumerate(newest):
        installed, _, text = parts[f"changelog_{place}"].text.partition("\n")
        is_installed = survey.inventory.has(name, fixes[name].new)
        found[name] = of_changelog(text, fixes[name].old if is_installed else installed)
    return found


def _advisory(name: str, severity: str, issued: str, cves: list[str]) -> Advisory:
    # Amazon Linux says medium.
    severity = severity.lower().replace("medium", "moderate")
    return Advisory(id=name, severity=severity if severity in SEVERITIES else "", issued=issued, cves=sorted(set(cves)))


def _first(pattern: str, text: str) -> str:
    return found[1] if (found := re.search(pattern, text, re.M)) else ""
