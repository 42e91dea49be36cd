"""Jobs as AWX hands them to the real ansible-runner, with the project and credential types that awx/ ships."""

from __future__ import annotations

import base64
import json
import shutil
import subprocess
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import ansible_runner
import jinja2
import yaml

from .api import Json
from .control_plane import ControlPlane
from .playbooks import BIN, Ansible
from .programs import CHECKOUT

AWX = CHECKOUT / "awx"
_NAMES = {"awx_job_template_name": "A template", "awx_workflow_job_name": "Maintenance with approval"}


def credential(kind: str, **inputs: str) -> dict[str, str]:
    """The environment, or else the extra variables, that a credential of one of our types injects."""
    definition = yaml.safe_load((AWX / "credential_types" / f"{kind}.yml").read_text())
    assert inputs.keys() <= {field["id"] for field in definition["inputs"]["fields"]}
    (injected,) = definition["injectors"].values()
    return {name: jinja2.Template(text).render(inputs) for name, text in injected.items()}


def cluster_credential(plane: ControlPlane) -> dict[str, str]:
    """The same for AWX's own type for Kubernetes."""
    return {
        "K8S_AUTH_HOST": plane.url,
        "K8S_AUTH_API_KEY": plane.tokens["operator"],
        "K8S_AUTH_VERIFY_SSL": "True",
        "K8S_AUTH_SSL_CA_CERT": str(plane.authority.cert),
    }


def survey(**answers: Any) -> Json:
    questions = yaml.safe_load((AWX / "survey.yml").read_text())["spec"]
    return {question["variable"]: question["default"] for question in questions if "default" in question} | answers


def after(jobs: list[Job], answers: Json) -> Json:
    """The variables of a later job of a workflow. Artifacts pass every step, an approval too, and answers beat them."""
    return {key: value for job in jobs for key, value in job.artifacts.items()} | answers


def sliced(variables: Json) -> Json:
    """AWX runs the slices of a job in a workflow of their own, which has the template's name."""
    return variables | {"awx_workflow_job_name": _NAMES["awx_job_template_name"]}


def share_of(hosts: Json, number: int, count: int) -> Json:
    """The inventory of one slice, counted from 0. Of the other hosts it gets neither names nor variables."""
    return {name: hosts[name] for name in sorted(hosts)[number::count]}


class _Untrusted(yaml.SafeDumper):
    """AWX marks every text in a job's variables so, the keys too."""


_Untrusted.add_representer(str, lambda dumper, text: dumper.represent_scalar("!unsafe", text))


class Job:
    """`playbook` is a file of awx/project, or a list of plays."""

    def __init__(
        self, folder: Path, playbook: str | list[Json], hosts: Json, variables: Json, env: dict[str, str] | None = None
    ) -> None:
        self.folder = folder
        self.events: list[Json] = []
        self.status = "new"
        self._env = Ansible(folder / "inventory", hosts).env | {"HOME": str(folder)}
        shutil.copytree(AWX / "project", folder / "project")
        self._playbook = playbook if isinstance(playbook, str) else "own.yml"
        if isinstance(playbook, list):
            (folder / "project" / "own.yml").write_text(json.dumps(playbook))
        (folder / "env").mkdir()
        (folder / "env" / "extravars").write_text(yaml.dump(_NAMES | variables, Dumper=_Untrusted))
        (folder / "env" / "envvars").write_text(json.dumps(self._env | (env or {})))
        (folder / "env" / "settings").write_text(json.dumps({"pexpect_timeout": 0.1, "job_timeout": 900}))

    def run(
        self,
        on_event: Callable[[Json], object] = lambda event: None,
        cancel: Callable[[], bool] = bool,
        verbosity: int = 0,
    ) -> Job:
        def handle(event: Json) -> bool:
            self.events.append(event)
            on_event(event)
            return False

        self.status = ansible_runner.run(
            private_data_dir=str(self.folder),
            playbook=self._playbook,
            event_handler=handle,
            cancel_callback=cancel,
            verbosity=verbosity,
            quiet=True,
        ).status
        return self

    def run_on_a_worker(self, programs: Path = BIN) -> Job:
        """As over AWX's mesh: the worker gets a copy of the job in a folder of its own, which is then deleted."""
        remote, results = (self.folder.with_name(f"{self.folder.name}-{part}") for part in ("worker", "results"))
        results.mkdir()
        pipeline = (
            '"$0" transmit "$1" -p "$2" | "$0" worker --private-data-dir "$3" --delete | "$0" process "$4" >/dev/null'
        )
        command = ["sh", "-c", pipeline, programs / "ansible-runner", self.folder, self._playbook, remote, results]
        subprocess.run(command, env=self._env, stdin=subprocess.DEVNULL, timeout=900, check=False)
        assert not remote.exists()
        files = results.glob("artifacts/**/job_events/*.json")
        events = (json.loads(file.read_text()) for file in files if not file.stem.endswith("-partial"))
        self.events = sorted(events, key=lambda event: event["counter"])
        self.status = next(results.glob("artifacts/**/status")).read_text()
        return self

    def everything_left(self) -> str:
        """Its events, its reports, and the report that is packed in its artifacts."""
        reports = [file.read_text() for file in self.folder.glob("project/maintenance-reports/*/report.*")]
        packed = [base64.b64decode(value["packed"]) for value in self.artifacts.values() if "packed" in value]
        assert (len(reports), len(packed)) == (3, 1), self.output[-6000:]
        return "\n".join([json.dumps(self.events), *reports, zlib.decompress(packed[0]).decode()])

    @property
    def output(self) -> str:
        return "\n".join(event.get("stdout", "") for event in self.events)

    @property
    def stats(self) -> Json:
        return next(event["event_data"] for event in self.events if event["event"] == "playbook_on_stats")

    @property
    def artifacts(self) -> Json:
        return self.stats["artifact_data"]
