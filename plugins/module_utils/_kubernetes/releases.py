"""The files of a release as its project publishes them, and the commands that fetch and install plain programs."""

from __future__ import annotations

import shlex
from collections.abc import Iterable
from typing import NamedTuple
from urllib.parse import quote

from .commands import Command
from .installation import Program
from .request import Distribution, Request

_PROJECTS = {
    Distribution.KUBEADM: "https://dl.k8s.io/release",
    Distribution.RKE2: "https://github.com/rancher/rke2/releases/download",
    Distribution.K3S: "https://github.com/k3s-io/k3s/releases/download",
}
# The address is read from a file, as it may hold a login, and any user can see a command line.
_GET = {
    "curl": 'printf "url = \\"%s/%s\\"\\n" "$(cat source)" $1 | curl --config - --globoff --fail --silent --show-error '
    "--location --netrc-optional --retry 2 --connect-timeout 30 --speed-time 120 --speed-limit 1 --output $2",
    "wget": 'printf "%s/%s\\n" "$(cat source)" $1 | wget --input-file=- --no-verbose --tries=3 --timeout=120 -O $2',
    "cp": 'cp "$(cat source)/$1" $2',
}
# A line of the checksums has a file's name, unless they are those of one file.
_FETCH = """get {sums} sums
sum=$(tr -d "\\r" < sums |
awk '{{ sub(/^.*[*\\/]/, "", $2) }} length($1) == 64 && (NF == 1 || $2 == "{name}") {{ print $1 }}')
[ ${{#sum}} = 64 ] || {{ echo "{sums} does not have one checksum for {name}."; exit 1; }}
is_whole() {{ echo "$sum  {name}" | sha256sum -c - >/dev/null 2>&1; }}
is_whole || get {path} {name}
is_whole || {{ rm -f {name}; echo "{name} does not match its checksum in {sums}."; exit 1; }}"""
CHECK_SOURCE = "Check that maintain_kubernetes_source has the files of this version, and that the host can reach it."
# The rename leaves the old program or the new one, whenever the power goes. SELinux needs the old one's label.
_REPLACE = """file={file}; trap 'rm -f "$file.new"' EXIT
cp {new} "$file.new"; chown --reference="$file" "$file.new"; chmod --reference="$file" "$file.new"
chcon --reference="$file" "$file.new" 2>/dev/null || true
sync "$file.new"; mv -f "$file.new" "$file"; sync "${{file%/*}}/." """


class File(NamedTuple):
    """Its path and that of its checksums, within the folder of its version."""

    path: str
    sums: str

    @property
    def name(self) -> str:
        return self.path.rpartition("/")[2]


def is_folder(request: Request) -> bool:
    return request.source.startswith("/")


def address_of(request: Request) -> str:
    """Of the folder of the version."""
    if is_folder(request):
        return f"{request.source}/{request.target}"
    return f"{request.source or _PROJECTS[request.distribution]}/{quote(request.target.text)}"


def file_of(program: str, architecture: str) -> File:
    if program == "rke2":
        return archive(f"rke2.linux-{architecture}.tar.gz", architecture)
    if program == "k3s":
        return archive({"amd64": "k3s", "arm": "k3s-armhf"}.get(architecture, f"k3s-{architecture}"), architecture)
    path = f"bin/linux/{architecture}/{program}"
    return File(path, f"{path}.sha256")


def archive(name: str, architecture: str) -> File:
    return File(name, f"sha256sum-{architecture}.txt")


def getter(request: Request, downloader: str) -> str:
    """Shell text that enters the staged folder, and defines `get PATH FILE`."""
    get = _GET["cp" if is_folder(request) else downloader]
    return f'cd {request.staged}; get() {{ {get} || {{ echo "The file is {request.target}/$1."; false; }}; }}\n'


def fetch(request: Request, downloader: str, file: File, remedy: str = CHECK_SOURCE) -> Command:
    script = _FETCH.format(path=file.path, name=file.name, sums=file.sums)
    return Command(f"download {file.name}", getter(request, downloader) + script, remedy)


def fetch_program(request: Request, downloader: str, program: str, architecture: str) -> Command:
    """Into the staged folder `bin`."""
    command = fetch(request, downloader, file := file_of(program, architecture))
    # Of RKE2's archive only the program is taken, so the units keep their paths and the user's edits.
    unpack = f"tar --no-same-owner -xzf {file.name}" if program == "rke2" else f"ln -f {file.name}"
    return command._replace(script=f"{command.script}\n{unpack} bin/{program}; chmod 755 bin/{program}")


def try_programs(request: Request, names: Iterable[str]) -> Command:
    """A folder or a package may hold another version than its name says, or one for another processor."""
    asked = {"kubeadm": "version --output=short", "kubectl": "version --client"}
    tries = "".join(
        f'said=$(bin/{name} {asked.get(name, "--version")}); echo "$said" | tr " " "\\n" | grep -qxF {request.target} '
        f'|| {{ echo "The new {name} is another version: $said"; exit 1; }}\n'
        for name in names
    )
    script = f"cd {request.staged}\n{tries}"
    return Command(f"check that the new programs are {request.target}", script, "Correct the files at their source.")


def replace(request: Request, program: Program) -> Command:
    script = _REPLACE.format(file=shlex.quote(program.file), new=f"{request.staged}/bin/{program.name}")
    return Command(f"replace {program.file}", script)
