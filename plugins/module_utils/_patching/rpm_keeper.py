"""Keeping and putting back RPM packages, with dnf or zypper."""

from __future__ import annotations

import re
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from typing import ClassVar

from .dnf import AS_CHECKED, Dnf, declined
from .inventory import Change
from .keeper import CACHE, KEPT, MIRROR, Installed, Keeper, files_of, pairs
from .manager import RpmManager, Transaction
from .shell import Parts, part, words
from .zypper import ZYPPER, Zypper

# `cached` prints a file for each installed architecture, or fails. The digest of its header shows that it is the very
# package that is installed, and rpm -K that its content is whole.
_CACHED = r"""
cached() {{
    files=$(rpm -q --qf "%{{NAME}}-%{{VERSION}}-%{{RELEASE}}.%{{ARCH}}.rpm/%{{SHA256HEADER}}%{{SHA1HEADER}}\n" \
        "$name-$version") || return
    for wanted in $files; do
        for file in $(find {cache} -name "${{wanted%/*}}" 2>/dev/null) none; do
            [ $file != none ] || return 1
            digest=$(rpm -qp --nosignature --qf "%{{SHA256HEADER}}%{{SHA1HEADER}}" $file 2>/dev/null)
            [ "$digest" != "${{wanted#*/}}" ] || ! rpm -K --nosignature $file >/dev/null 2>&1 || break
        done
        echo $file
    done
}}
"""
_FIND = f"""
    split $one
    size=$(rpm -q --qf "%{{SIZE}}\\n" "$name-$version" | awk '{{ all += $1 }} END {{ print int(all / 1024) }}')
    if files=$(cached); then echo "found $name $size {CACHE}"
    elif is_offered; then echo "found $name $size {MIRROR}"; fi
"""
_KEEP = "split $one; afresh; files=$(cached) && { ln $files $new || cp $files $new; } && keep"
# Neither package manager keeps a download after its install, and the mirror drops it when its successor comes.
_KEEP_NEW = r"""
for one in $(find {cache} -name "*.rpm" -exec rpm -qp --nosignature --qf "%{{NAME}}=%{{EVR}}\n" {{}} + | sort -u); do
    split $one; version=${{version#0:}}; afresh; files=$(find {cache} -name "$name-${{version#*:}}.*.rpm")
    rpm -q --quiet "$name-$version" || {{ {{ ln $files $new || cp $files $new; }} && keep; }}
done
"""
_NEEDED_BY = re.compile(r" is needed by \(installed\) (\S+)-[^-\s]+-[^-\s]+$", re.M)


class RpmKeeper(Keeper):
    """The package manager installs the old versions, and rpm then removes what is left of the added packages."""

    manager: ClassVar[RpmManager]
    kernel_owners = (
        'rpm -qf --qf "%{NAME}=%{EVR}\\n" "/boot/vmlinuz-$(uname -r)" "/lib/modules/$(uname -r)" 2>/dev/null'
    )

    @abstractmethod
    def download(self, packages: Installed) -> str:
        """Into the cache."""

    @abstractmethod
    def install(self, files: str, for_real: bool) -> str: ...

    def find(self, packages: Installed) -> str:
        cached = _CACHED.format(cache=self.manager.cache)
        versions = packages.items()
        return f"{cached}{self.manager.offered(versions)}\nfor one in {pairs(versions)}; do{_FIND}done"

    def keep(self, by_source: Mapping[str, Installed], with_new: bool) -> str:
        cache = self.manager.cache
        cached = pairs(by_source.get(CACHE, {}).items())
        lines = [_CACHED.format(cache=cache), f"for one in {cached}; do {_KEEP}; done"]
        if missing := by_source.get(MIRROR):
            lines += [self.download(missing), f"for one in {pairs(missing.items())}; do {_KEEP}; rm -f $files; done"]
        return "\n".join([*lines, _KEEP_NEW.format(cache=cache) if with_new else ""])

    def simulate(self, changes: Sequence[Change]) -> str:
        files, going = files_of(_replaced(changes), "rpm"), _going(changes)
        return part("simulation", f"cd {KEPT}; {self.install(files, for_real=False)}" if files else "true") + part(
            "removal", f"rpm -e --test --allmatches {going}" if going else "true"
        )

    def transaction(self, changes: Sequence[Change], parts: Parts) -> Transaction | str:
        simulation, removal = parts["simulation"], parts["removal"]
        if simulation.code not in self.manager.good_codes:
            return simulation.text
        needing = set(_NEEDED_BY.findall(removal.text))
        if removal.code and not (needing and needing <= {change.name for change in changes}):
            return removal.text
        found = self.manager.transaction(simulation.text)
        again = {name: new for name, old, new in changes if new and new == old}
        gone = {name for name, _old, new in changes if not new}
        return Transaction({**found.incoming, **again}, found.outgoing | gone)

    def put_back(self, changes: Sequence[Change]) -> str:
        lines = [f"cd {KEPT} 2>/dev/null"]
        if files := files_of(_replaced(changes), "rpm"):
            good = "|".join(map(str, self.manager.good_codes))
            lines.append(f"{self.install(files, for_real=True)}; code=$?; case $code in {good}) ;; *) exit $code; esac")
        if files := files_of((change for change in changes if change.new == change.old), "rpm"):
            lines.append(f"rpm -U --replacepkgs {files} || exit")
        if going := _going(changes):
            lines.append(f"left=$(for one in {going}; do ! rpm -q --quiet $one || echo $one; done)")
            lines.append('[ -z "$left" ] || rpm -e --allmatches $left || exit')
        return "\n".join([*lines, "true"])


class DnfKeeper(RpmKeeper):
    manager = Dnf()
    one_way = ("glibc", "glibc-*", "dbus", "dbus-common", "dbus-daemon", "dbus-libs", "dbus-tools", "selinux-policy*")

    def download(self, packages: Installed) -> str:
        return f"{AS_CHECKED} -y reinstall --downloadonly {_exactly(packages)}"

    def install(self, files: str, for_real: bool) -> str:
        command = (
            f'{AS_CHECKED} "--disablerepo=*" --setopt=clean_requirements_on_remove=0 install --allowerasing {files}'
        )
        return f"{command} -y" if for_real else declined(command)


class ZypperKeeper(RpmKeeper):
    manager = Zypper()

    def download(self, packages: Installed) -> str:
        named = pairs(packages.items())
        return f"{ZYPPER} install --dry-run --download-only --force --auto-agree-with-licenses {named}"

    def install(self, files: str, for_real: bool) -> str:
        # A file is kept only if it is the package that the host had, whoever has signed that.
        options = "--oldpackage --force-resolution --no-recommends --allow-unsigned-rpm --auto-agree-with-licenses"
        verb = "install" if for_real else "--xmlout install --dry-run"
        return f"{ZYPPER} --no-remote --no-cd {verb} {options} {files}"


def _exactly(packages: Installed) -> str:
    return words(f"{name}-{version}" for name, version in packages.items())


def _replaced(changes: Sequence[Change]) -> list[Change]:
    return [change for change in changes if change.new != change.old]


def _going(changes: Sequence[Change]) -> str:
    return words(f"{name}-{old}" for name, old, new in changes if not new)
