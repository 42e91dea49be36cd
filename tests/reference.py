"""`make reference`: writes the roles' defaults and argument specs, then docs/reference.md, and pins what is new."""

import json
import re

import yaml
from ansible.plugins.loader import fragment_loader, init_plugin_loader
from ansible.utils.plugin_docs import get_docstring

from lab.programs import CHECKOUT

REFERENCE = CHECKOUT / "docs" / "reference.md"
INTERFACE = CHECKOUT / "tests" / "unit" / "compatibility" / "interface.json"
INTERNAL = {"rollout", "operation", "rollout_hosts", "host_pattern", "witness_plan", "files_unchanged"}
# What a user's own playbook is most likely to call, in that order. The rest follow by name.
FIRST = (
    *("maintain", "preview", "restore", "upgrade", "witness"),
    *("node_maintenance", "node_maintenance_info", "impact_info", "vm_strategy", "reboot", "bmc_power", "bmc_info"),
    *("bmc_firmware", "health_info", "status_info", "site_pause", "window", "window_info", "ibu", "ibu_info"),
    *("quorum_info", "node_role", "node_removal", "nodes"),
)


def plugins():
    """The name, documentation and return values of each."""
    for folder, kind in (("modules", "module"), ("inventory", "inventory"), ("lookup", "lookup")):
        for file in sorted((CHECKOUT / "plugins" / folder).glob("*.py")):
            doc, _, returns, _ = get_docstring(
                str(file), fragment_loader, collection_name="edgeops.maintenance", plugin_type=kind
            )
            yield f"{file.stem} {kind}", doc, returns or {}


def roles():
    for file in sorted(CHECKOUT.glob("roles/*/meta/argument_specs.yml")):
        yield f"{file.parents[1].name} role", yaml.safe_load(file.read_text())["argument_specs"]["main"], {}


def flattened(options, prefix=""):
    for name, option in (options or {}).items():
        yield prefix + name, option
        yield from flattened(
            option.get("suboptions") or option.get("options") or option.get("contains"), f"{prefix}{name}."
        )


def interface():
    """Each line is something that a user may rely on."""
    lines = [f"playbook {file.stem}" for file in CHECKOUT.glob("playbooks/*.yml")]
    for title, doc, returns in (*plugins(), *roles()):
        lines += [f"{title} returns {name}" for name, _ in flattened(returns)]
        for name, option in flattened(doc.get("options")):
            lines.append(f"{title} takes {name} as {option.get('type', 'str')}")
            lines += [f"{title} {name} may be {choice}" for choice in option.get("choices", ())]
            lines += [f"{title} {name} defaults to {json.dumps(option['default'])}"] if "default" in option else []
            lines += [] if option.get("required") else [f"{title} {name} is optional"]
    return sorted(lines)


def required():
    return sorted(
        f"{title} {name}"
        for title, doc, _ in (*plugins(), *roles())
        for name, o in flattened(doc.get("options"))
        if o.get("required")
    )


def prose(description):
    text = " ".join([description] if isinstance(description, str) else description)
    text = re.sub(r"\b(?:RV|[COVEM])\((?:edgeops\.maintenance\.)?([^)]*)\)", r"`\1`", " ".join(text.split()))
    return text.replace("|", "\\|")


def option_rows(options):
    rows = ["", "| Option | Type | Default | Meaning |", "|---|---|---|---|"]
    for name, option in flattened(options):
        kind = ", ".join(f"`{choice}`" for choice in option.get("choices", ()) if choice != "") or option.get(
            "type", "str"
        )
        default = (
            "required"
            if option.get("required")
            else f"`{json.dumps(option['default'])}`"
            if "default" in option
            else ""
        )
        rows.append(f"| `{name}` | {kind} | {default} | {prose(option['description'])} |")
    return rows if options else []


def rank(name):
    return FIRST.index(name) if name in FIRST else len(FIRST) + (name in INTERNAL)


def reference():
    cluster = yaml.safe_load(fragment_loader.get("edgeops.maintenance.cluster").DOCUMENTATION)["options"]
    pages = sorted([*roles(), *plugins()], key=lambda page: rank(page[0].split()[0]))
    lines = [
        "# Reference",
        "",
        "Generated from the roles and plugins by `make reference`. `ansible-doc` shows the same, with examples.",
        "",
    ]
    links = {
        title: f"- [{title}](#{title.replace(' ', '-')}): {prose(doc['short_description'])}" for title, doc, _ in pages
    }
    lines += [link for title, link in links.items() if title.split()[0] not in INTERNAL]
    lines += ["", "These serve the playbooks and roles. You should not need them in a task of your own.", ""]
    lines += [link for title, link in links.items() if title.split()[0] in INTERNAL]
    lines += ["", "## Cluster options", *option_rows(cluster)]
    for title, doc, returns in pages:
        options = dict(doc.get("options") or {})
        lines += ["", f"## {title}", "", prose(doc.get("description", doc["short_description"]))]
        if cluster.keys() <= options.keys():
            lines += ["", "It takes the [cluster options](#cluster-options)."]
            options = {name: option for name, option in options.items() if name not in cluster}
        lines += option_rows(options)
        if returns:
            lines += ["", "| Returns | Meaning |", "|---|---|"]
            lines += [f"| `{name}` | {prose(value['description'])} |" for name, value in flattened(returns)]
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    init_plugin_loader([str(CHECKOUT / ".dev")])
    # It imports the collection, which the line above makes possible.
    import role_files

    for path, text in role_files.files().items():
        path.write_text(text)
    REFERENCE.write_text(reference())
    pinned = json.loads(INTERFACE.read_text()) if INTERFACE.exists() else {"offered": [], "required": required()}
    known = {line.split(" takes ")[0] for line in pinned["offered"]}
    pinned["required"] += [line for line in required() if " ".join(line.split()[:2]) not in known]
    pinned = {"offered": sorted({*pinned["offered"], *interface()}), "required": sorted(set(pinned["required"]))}
    INTERFACE.write_text(json.dumps(pinned, indent=0) + "\n")
