import ast
import graphlib

from lab.programs import CHECKOUT

# Each may import from those before it.
LAYERS = [
    *("_core", "_clients", "_quorum", "_nodes", "_membership", "_power", "_patching", "_boot", "_kubernetes"),
    *("_circuits", "_windows", "_upgrade", "_health"),
    *(
        "_ansible",
        "_operations",
        "_rollout",
        "modules",
        "plugin_utils",
        "action",
        "inventory",
        "lookup",
        "doc_fragments",
    ),
]


def imports(file):
    """What it imports, as dotted parts from the checkout's root."""
    for node in ast.walk(ast.parse(file.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            package = file.relative_to(CHECKOUT).parts[: -node.level] if node.level else ()
            yield from ([*package, *filter(None, (node.module or "").split(".")), alias.name] for alias in node.names)


def layer(parts):
    return LAYERS.index(parts[2 if parts[1] == "module_utils" else 1].removesuffix(".py"))


def test_imports_point_one_way():
    for file in CHECKOUT.glob("plugins/**/*.py"):
        own = layer(file.relative_to(CHECKOUT).parts)
        for parts in imports(file):
            assert parts[0] != "plugins" or layer(parts) <= own, f"{file} imports {'.'.join(parts)}"
            assert parts[0] != "ansible" or own >= LAYERS.index("_ansible"), f"{file} imports Ansible"


def test_no_files_import_each_other():
    files = {file.relative_to(CHECKOUT).with_suffix("").parts: file for file in CHECKOUT.glob("plugins/**/*.py")}
    # `from . import name` names a file, and `from .file import name` something in one.
    graph = {
        name: {whole for parts in imports(file) for whole in (tuple(parts), tuple(parts[:-1])) if whole in files}
        for name, file in files.items()
    }
    assert len(list(graphlib.TopologicalSorter(graph).static_order())) == len(files)


def test_the_lab_and_the_soak_import_nothing_from_the_product():
    for file in (*CHECKOUT.glob("tests/lab/**/*.py"), *CHECKOUT.glob("tests/soak/**/*.py")):
        assert not [parts for parts in imports(file) if parts[0] in ("plugins", "ansible_collections")], file
