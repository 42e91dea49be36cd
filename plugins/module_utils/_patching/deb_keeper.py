"""Keeping and putting back the packages of Debian and Ubuntu."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from .apt import CONFFILE_OPTIONS, UNATTENDED, Apt
from .inventory import Change
from .keeper import CACHE, DISK, KEPT, MIRROR, WORK, Installed, Keeper, files_of, pairs
from .manager import Transaction
from .shell import Parts, part, words

# Sets $package to the name by which dpkg knows it among its architectures, and $file to its place in apt's cache.
_DESCRIBE = rf"""
native=$(dpkg --print-architecture)
describe() {{
    split "$1"
    case $name in *:*) set -- "$name" ;; *) set -- "$name:$native" "$name:all" ;; esac
    set -- $(dpkg-query -W -f '${{binary:Package}} ${{Architecture}} ${{db:Status-Status}} ${{Version}} \
0${{Installed-Size}}\n' "$@" 2>/dev/null | grep -v " not-installed ")
    package=$1; state=$3; size=$5
    file={Apt.cache}/${{name%:*}}_$(printf %s "$4" | sed s/:/%3a/)_$2.deb
    [ "${{4#0:}}" = "$version" ] && version_for_apt=$4
}}
""".replace("\\\n", "")
# Minimal images leave out the manuals. Edited conffiles are seen to below.
_FIND = rf"""
verifies() {{
    [ $state = installed ] &&
    ! dpkg --verify $package 2>&1 | grep -vE "^.{{9}} c /| /usr/share/(doc|man|info|locale|lintian)/" | grep -q .
}}
find_one() {{
    describe "$1" || return
    if dpkg-deb --fsys-tarfile "$file" >/dev/null 2>&1; then echo "found $name $(du -k "$file" | cut -f1) {CACHE}"
    elif verifies; then echo "found $name $size {DISK}"
    elif (cd /; apt-get -qq download --print-uris "$name=$version_for_apt" 2>/dev/null | grep -q .)
    then echo "found $name $size {MIRROR}"; fi
}}
"""
# A folder such as /lib may be a link on the disk, and a diverted file lies elsewhere than its package has it.
_LIST_FILES = r"""awk '
/^\// { paths[++count] = $0; sub("/[^/]*$", ""); folders[$0] }
/^(locally diverted|diverted by .*) to: / { sub("^[^/]*", ""); moved[count] = $0 }
END { for (at = 1; at <= count; at++) print paths[at] (paths[at] in folders ? "/." : "") "\n" moved[at] }'"""
# An edited conffile is left out. Packed as the original, it would count as unedited, and the next update would
# overwrite it. Left out, it stays on the disk, and dpkg remembers that it differs. A deleted one is packed empty, as
# dpkg would forget it otherwise, and the next update would bring it back.
_REBUILD = rf"""
rebuild() (
    set -e; tree={WORK}/tree; mkdir -p $tree/DEBIAN
    dpkg-query -L $package | {_LIST_FILES} | while IFS= read -r path && IFS= read -r moved; do
        if [ -n "$moved" ]; then
            if [ -e "$moved" ] || [ -L "$moved" ]; then mkdir -p "$tree${{path%/*}}"; cp -a "$moved" "$tree$path"; fi
        elif [ -e "$path" ] || [ -L "$path" ]; then printf ".%s\0" "$path"; fi
    done > {WORK}/files
    {{ tar -C / --null --no-recursion -T {WORK}/files -cf - || echo broken > {WORK}/broken; }} | tar -C $tree -xpf -
    [ ! -e {WORK}/broken ]
    dpkg-query -W -f '${{Conffiles}}\n' $package | sed -nE "s/^ (.*) ([0-9a-f]{{32}}|newconffile)(.*)/\2\3|\1/p" |
    while IFS="|" read -r sum path; do
        case $sum in *" "*) rm -f "$tree$path"; continue ;; esac
        if [ ! -e "$tree$path" ] && [ ! -L "$tree$path" ]; then mkdir -p "$tree${{path%/*}}"; : > "$tree$path"
        elif [ -L "$tree$path" ] || [ "$(md5sum < "$tree$path")" != "$sum  -" ]; then rm "$tree$path"; continue; fi
        printf "%s\n" "$path" >> $tree/DEBIAN/conffiles
    done
    for file in $(dpkg-query --control-path $package); do
        case $file in *.md5sums) ;; *) cp -p $file $tree/DEBIAN/${{file##*.}} ;; esac
    done
    dpkg-query -s $package |
        awk '/^[^ ]/ {{ skip = /^(Status|Conffiles|Config-Version|Triggers-[A-Za-z]*):/ }} !skip' > $tree/DEBIAN/control
    TMPDIR={WORK} dpkg-deb --nocheck -Zgzip -z1 --build $tree $new/rebuilt.deb
)
"""
# set -e does not act in a command whose result is tested, so the result of `rebuild` is read afterwards.
_SOURCES = f"""
from_{CACHE}() {{ {{ ln "$file" $new/cached.deb || cp "$file" $new/cached.deb; }} && keep; }}
from_{MIRROR}() {{
    afresh; (cd $new && apt-get -q download "$name=$version_for_apt" && mv ./*.deb downloaded.deb) && keep
}}
from_{DISK}() {{ rebuild; if [ $? = 0 ]; then rm -rf {WORK}/tree; keep; else from_{MIRROR}; fi; }}
"""
# With no sources, apt cannot prefer the mirror's copy, nor solve a conflict with some other version.
_PUT_BACK = (
    "apt-get -q -y -o Dir::Etc::SourceList=/dev/null -o Dir::Etc::SourceParts=/dev/null -o Dir::Cache::pkgcache= "
    "-o Dir::Cache::srcpkgcache= -o APT::Get::AutomaticRemove=0 --allow-downgrades --reinstall install"
)


class DebKeeper(Keeper):
    kernel_owners = (
        'for name in $(dpkg-query -S "/boot/vmlinu?-$(uname -r)" | sed -n "s/^\\([^ ]*\\): .*/\\1/p"); do '
        "dpkg-query -W -f '${Package}=${Version}\\n' $name; done"
    )

    def find(self, packages: Installed) -> str:
        return f"{_DESCRIBE}{_FIND}for one in {pairs(packages.items())}; do find_one $one; done"

    def keep(self, by_source: Mapping[str, Installed], with_new: bool) -> str:
        loops = (
            f"for one in {pairs(packages.items())}; do describe $one || continue; afresh; from_{source}; done"
            for source, packages in by_source.items()
        )
        return _DESCRIBE + _REBUILD + _SOURCES + "\n".join(loops)

    def simulate(self, changes: Sequence[Change]) -> str:
        return part("simulation", f"cd {KEPT} 2>/dev/null; {_PUT_BACK} -s {_arguments(changes)}")

    def transaction(self, changes: Sequence[Change], parts: Parts) -> Transaction | str:
        answer = parts["simulation"]
        return answer.text if answer.code else Apt().transaction(answer.text)

    def put_back(self, changes: Sequence[Change]) -> str:
        staying = words(name for name, _old, new in changes if new)
        # apt marks what is named as installed by hand.
        return (
            f"{UNATTENDED}cd {KEPT} 2>/dev/null; automatic={f'$(apt-mark showauto {staying})' if staying else ''}\n"
            f"{_PUT_BACK} {CONFFILE_OPTIONS} {_arguments(changes)}; code=$?\n"
            '[ -z "$automatic" ] || apt-mark auto $automatic >/dev/null; exit $code'
        )


def _arguments(changes: Sequence[Change]) -> str:
    return f"{files_of(changes, 'deb')} {words(f'{name}-' for name, _old, new in changes if not new)}"
