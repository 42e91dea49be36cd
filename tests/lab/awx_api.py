"""As much of AWX's REST API as the modules of awx.awx use to set a workflow up."""

from __future__ import annotations

from collections import defaultdict

from .api import Json
from .web import Reply, Request, WebServer

ROOT = "/api/v2/"
NODES = "workflow_job_template_nodes"
LINKS = ("success_nodes", "always_nodes", "failure_nodes")
APPROVALS = "workflow_approval_templates"


class AwxApi:
    """It begins with the organization Default, the project edge and the inventory fleet."""

    def __init__(self) -> None:
        self.objects: dict[int, Json] = {}
        self.links: dict[tuple[int, str], set[int]] = defaultdict(set)
        self._surveys: dict[int, Json] = {}
        owner = self._add("organizations", {"name": "Default"})["id"]
        self._add("projects", {"name": "edge", "organization": owner})
        self._add("inventories", {"name": "fleet", "organization": owner})
        self._server = WebServer(self._answer)
        self.env = {"CONTROLLER_HOST": self._server.url, "CONTROLLER_OAUTH_TOKEN": "token"}

    def __enter__(self) -> AwxApi:
        return self

    def __exit__(self, *exception: object) -> None:
        self._server.stop()

    def workflow(self) -> set[tuple[str, str, str]]:
        """Each link, between the names of what its two nodes run."""

        def runs(node: int) -> str:
            return self.objects[self.objects[node]["unified_job_template"]]["name"]

        return {
            (runs(node), kind, runs(later)) for (node, kind), all_later in self.links.items() for later in all_later
        }

    def _add(self, kind: str, fields: Json) -> Json:
        number = len(self.objects) + 1
        url = f"{ROOT}{kind}/{number}/"
        own = {"id": number, "kind_of": kind, "type": kind[:-1], "url": url}
        self.objects[number] = fields | own | {"related": {"survey_spec": f"{url}survey_spec/"}}
        return self.objects[number]

    def _answer(self, request: Request) -> Reply:
        match [request.method, *request.path.removeprefix(ROOT).strip("/").split("/")]:
            case ["GET", kind]:
                kind = "job_templates" if kind == "unified_job_templates" else kind
                wanted = {"kind_of": [kind], **request.query}
                return _page([o for o in self.objects.values() if all([str(o.get(k))] == v for k, v in wanted.items())])
            case ["POST", kind]:
                return Reply(201, self._add(kind, request.json()))
            case ["GET", _, number]:
                return Reply(200, self.objects[int(number)])
            case ["PATCH", _, number]:
                self.objects[int(number)] |= request.json()
                return Reply(200, self.objects[int(number)])
            case ["GET", _, number, "survey_spec"]:
                return Reply(200, self._surveys.get(int(number), {}))
            case ["POST", _, number, "survey_spec"]:
                self._surveys[int(number)] = request.json()
                return Reply(200, {})
            case ["POST", kind, number, "create_approval_template"] if kind == NODES:
                template, node = self._add(APPROVALS, request.json()), self.objects[int(number)]
                node["unified_job_template"], node["related"]["unified_job_template"] = template["id"], template["url"]
                return Reply(201, template)
            # Only a node has links. An approval template answers 404 here, like any unknown address.
            case ["GET", kind, number, link] if kind == NODES and link in LINKS:
                return _page([self.objects[later] for later in self.links[int(number), link]])
            case ["POST", kind, number, link] if kind == NODES and link in LINKS:
                linked, body = self.links[int(number), link], request.json()
                (linked.discard if body.get("disassociate") else linked.add)(body["id"])
                return Reply(204)
        return Reply(404, {"detail": "The requested resource could not be found."})


def _page(results: list[Json]) -> Reply:
    return Reply(200, {"count": len(results), "next": None, "results": results})
