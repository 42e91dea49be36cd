"""A user of AWX's REST API, for the stand-in and for a real AWX alike."""

from __future__ import annotations

import os
import secrets
from pathlib import Path
from typing import Any

import urllib3

from benchmarks._peers import peer_collections

from .api import ApiFailure, Json
from .awx import AWX
from .playbooks import Ansible, Outcome
from .processes import until

WORKFLOW = "Maintenance with approval"
ENDS = ("successful", "failed", "error", "canceled")
PATIENCE = 600


def real_awx() -> AwxClient | None:
    """The administrator of the AWX that the environment names. The tests change it, so it must be one for tests."""
    return AwxClient(url, os.environ["AWX_TOKEN"]) if (url := os.environ.get("AWX_URL")) else None


class AwxClient:
    def __init__(self, url: str, token: str) -> None:
        self.url, self._token = url, token

    def call(self, method: str, path: str, body: Json | None = None, **options: Any) -> Any:
        """`path` is below /api/v2/, or else an address that AWX has given."""
        options.setdefault("headers", {"Authorization": f"Bearer {self._token}"})
        url = self.url + (path if path.startswith("/") else f"/api/v2/{path}")
        response = urllib3.request(method, url, json=body, timeout=120, retries=False, **options)
        if response.status >= 300:
            raise ApiFailure(response.status, response.data.decode())
        return response.json() if response.data else None

    def list(self, path: str, **query: object) -> list[Json]:
        return self.call("GET", path, fields=query | {"page_size": 200})["results"]

    def named(self, kind: str, name: str) -> Json:
        (found,) = self.list(f"{kind}/", name=name)
        return found

    def template(self, name: str) -> Json:
        return self.named("workflow_job_templates" if name == WORKFLOW else "job_templates", name)

    def configure(self, folder: Path, **variables: Any) -> Outcome:
        """Runs awx/configure.yml with the real modules of awx.awx."""
        env = {"CONTROLLER_HOST": self.url, "CONTROLLER_OAUTH_TOKEN": self._token}
        ansible = Ansible(folder, env=env | {"ANSIBLE_COLLECTIONS_PATH": str(peer_collections())})
        given = {"awx_project": "edge", "awx_inventory": "fleet", "awx_image": "registry.invalid/ee"}
        return ansible.run(str(AWX / "configure.yml"), **given | variables).succeeded()

    def user_with(self, *roles: tuple[Json, str]) -> AwxClient:
        """A new user, who has only these roles on these objects."""
        login = {"username": f"lab-{secrets.token_hex(4)}", "password": secrets.token_hex(16)}
        user = self.call("POST", "users/", login)
        for target, role in roles:
            granted = target["summary_fields"]["object_roles"][f"{role}_role"]
            self.call("POST", f"{user['url']}roles/", {"id": granted["id"]})
        basic = urllib3.make_headers(basic_auth=":".join(login.values()))
        token = self.call("POST", f"{user['url']}personal_tokens/", {"scope": "write"}, headers=basic)
        return AwxClient(self.url, token["token"])

    def schedule(self, name: str, rule: str, answers: Json) -> Json:
        body = {"name": f"lab-{secrets.token_hex(4)}", "rrule": rule, "extra_data": answers}
        return self.call("POST", f"{self.template(name)['url']}schedules/", body)

    def launch(self, name: str, answers: Json) -> Json:
        return self.call("POST", f"{self.template(name)['url']}launch/", {"extra_vars": answers})

    def relaunch(self, job: Json) -> Json:
        return self.call("POST", f"{job['url']}relaunch/", {})

    def step(self, workflow: Json, identifier: str) -> Json:
        """The job or the approval of that step, once it exists."""

        def begun() -> Json | None:
            has_ended = self.call("GET", workflow["url"])["status"] in ENDS
            (node,) = self.list(f"{workflow['url']}workflow_nodes/", identifier=identifier)
            assert node["job"] or not has_ended, f"The workflow has ended without its step {identifier}."
            return node["job"] and self.call("GET", node["related"]["job"])

        return until(begun, f"the step {identifier}", PATIENCE, pause=3)

    def ended(self, job: Json) -> Json:
        def whole() -> Json | None:
            now = self.call("GET", job["url"])
            return now if now["status"] in ENDS and now.get("event_processing_finished", True) else None

        return until(whole, f"the end of {job['url']}", PATIENCE, pause=3)

    def output(self, job: Json) -> str:
        return self.call("GET", f"{job['url']}stdout/", fields={"format": "json", "content_format": "ansi"})["content"]
