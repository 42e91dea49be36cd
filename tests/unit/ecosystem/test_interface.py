"""What the docs and meta/ say of the modules, against what the modules do."""

import importlib

import pytest
import yaml
from ansible.plugins.loader import fragment_loader
from ansible.utils.plugin_docs import get_docstring

from lab.module_table import ON_THE_CONTROLLER
from lab.programs import CHECKOUT
from support import PLUGINS

# The carrier of operations only ever runs as a real module, so it has no action plugin.
MODULES = sorted({file.stem for file in CHECKOUT.glob("plugins/modules/*.py")} - {"operation"})
GROUPS = {
    "k8s": {"kubeconfig", "context", "host", "api_key", "ca_cert", "validate_certs"},
    "bmc": {"address", "username", "password", "ca_cert", "validate_certs"},
}


def action_of(module):
    return importlib.import_module(f"{PLUGINS}.action.{module}").ActionModule


def spec_of(module):
    return object.__new__(action_of(module)).chosen_operation().argument_spec


def essence(options, nested):
    return {
        name: {
            "type": option.get("type", "str"),
            "required": option.get("required", False),
            "choices": sorted(option.get("choices", ())),
            **{key: option.get(key) for key in ("default", "elements", "aliases")},
            "options": essence(option.get(nested, {}), nested),
        }
        for name, option in options.items()
    }


@pytest.mark.parametrize("module", MODULES)
def test_the_documented_options_are_the_argument_spec(module):
    docs = get_docstring(str(CHECKOUT / f"plugins/modules/{module}.py"), fragment_loader, plugin_type="module")[0]
    assert docs["module"] == module
    assert essence(docs["options"], "suboptions") == essence(spec_of(module), "options")


@pytest.mark.parametrize("group", GROUPS)
def test_an_action_group_holds_exactly_the_modules_with_its_options(group):
    listed = yaml.safe_load((CHECKOUT / "meta/runtime.yml").read_text())["action_groups"][group]
    assert listed == [module for module in MODULES if spec_of(module).keys() >= GROUPS[group]]


def test_each_module_has_its_action_plugin_and_runs_where_the_table_says():
    assert sorted(file.stem for file in CHECKOUT.glob("plugins/action/*.py")) == MODULES
    assert {module for module in MODULES if action_of(module).controller_only} == ON_THE_CONTROLLER


@pytest.mark.parametrize("module", MODULES)
def test_no_module_returns_a_key_that_ansible_owns(module):
    """async overwrites these, and ansible-core 2.22 converts them to its own types."""
    returned = get_docstring(str(CHECKOUT / f"plugins/modules/{module}.py"), fragment_loader, plugin_type="module")[2]
    assert not {"finished", "started", "results", "rc", "skipped", "stats", "warnings"} & set(returned or ())
