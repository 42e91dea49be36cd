"""As much of AWX's REST API as the modules of awx.awx use to set a workflow up, and its check of a schedule."""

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
        self.url = self._server.url

    def __enter__(self) -> AwxApi:
        return self

    def __exit__(self, *exception: object) -> None:
        self._server.stop()

    def _add(self, kind: str, fields: Json) -> Json:
        number = len(self.objects) + 1
        url = f"{ROOT}{kind}/{number}/"
        own = {"id": number, "kind_of": kind, "type": kind[:-1], "url": url}
        related = {"survey_spec": f"{url}survey_spec/"}
        if template := fields.get("unified_job_template"):
            related["unified_job_template"] = self.objects[template]["url"]
        self.objects[number] = fields | own | {"related": related}
        return self.objects[number]

    def _answer(self, request: Request) -> Reply:
        match [request.method, *request.path.removeprefix(ROOT).strip("/").split("/")]:
            case ["GET", kind]:
                kind = "job_templates" if kind == "unified_job_templates" else kind
                wanted = {"kind_of": [kind], **request.query}
                wanted.pop("page_size", None)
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
            case ["POST", _, number, "schedules"]:
                faults = _faults(self._surveys[int(number)]["spec"], request.json()["extra_data"])
                return Reply(400, faults) if faults else Reply(201, self._add("schedules", request.json()))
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


def _faults(questions: list[Json], answers: Json) -> Json:
    """A required question must be answered, even if it has a default. No template of ours takes other variables."""
    wrong = []
    for question in questions:
        name = question["variable"]
        if name not in answers:
            if question["required"]:
                wrong.append(f"'{name}' value missing")
        elif question["type"] == "multiplechoice" and answers[name] not in question["choices"]:
            wrong.append(f"Value {answers[name]} for '{name}' expected to be one of {question['choices']}.")
        elif question["type"] in ("text", "textarea") and len(answers[name]) < question["min"]:
            wrong.append(f"'{name}' value {answers[name]} is too small.")
    faults = {"variables_needed_to_start": wrong} if wrong else {}
    if others := answers.keys() - {question["variable"] for question in questions}:
        faults["extra_data"] = [f"Variables {', '.join(sorted(others))} are not allowed on launch."]
    return faults


def _page(results: list[Json]) -> Reply:
    return Reply(200, {"count": len(results), "next": None, "results": results})
