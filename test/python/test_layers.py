"""The package's structure, as its source shows it."""

import ast
import graphlib
import re
import sys
from pathlib import Path

import crowfly
from crowfly._boto3 import internals

PACKAGE = Path(crowfly.__file__).parent
MODULES = {
    ".".join(file.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__"): ast.parse(
        file.read_text()
    )
    for file in [*PACKAGE.rglob("*.py"), PACKAGE / "_native.pyi"]
}
# Of the standard library, PyTorch, fsspec and pandas.
OTHERS_PRIVATE_NAMES = {"_at_fork_reinit", "_replace", "_utils", "_storage_type_to_dtype_map", "_get_default_store"}
OTHERS_PRIVATE_NAMES |= {"_rebuild_tensor_v2", "_rebuild_tensor_v3", "_intrans", "_config", "_get_path_or_handle"}
OTHERS_PRIVATE_NAMES |= {
    "_make_wrapper_subclass",
    "_set_throw_on_mutable_data_ptr",
    "_has_compatible_shallow_copy_type",
}
OTHERS_PRIVATE_NAMES |= {"_name_or_path", "_commit_hash"}  # Of a model's config in Transformers.
FUNCTIONS = ast.FunctionDef | ast.AsyncFunctionDef


def imports_of(module):
    """Those in functions and under TYPE_CHECKING count too."""
    for node in ast.walk(MODULES[module]):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"{module} has a relative import"
            for alias in node.names:
                yield name if (name := f"{node.module}.{alias.name}") in MODULES else node.module


def is_private(name):
    return isinstance(name, str) and re.fullmatch(r"_[a-z]\w*", name) is not None


def private_members(tree):
    """The names of those that it uses or overrides, in any way that source can."""
    names = set()
    for node in ast.walk(tree):
        if isinstance(node, ast.Attribute):
            names.add(node.attr)
        elif isinstance(node, ast.Constant):  # As getattr takes.
            names.add(node.value)
        elif isinstance(node, ast.ClassDef):
            names.update(member.name for member in node.body if isinstance(member, FUNCTIONS))
        elif isinstance(node, ast.ImportFrom) and node.module.startswith(("boto", "s3transfer", "urllib3")):
            names.update(node.module.split("."), (alias.name for alias in node.names))
    return set(filter(is_private, names))


def own_members(tree):
    """The names that it gives to members of its own classes."""
    for kind in (node for node in ast.walk(tree) if isinstance(node, ast.ClassDef)):
        yield from (member.name for member in kind.body if isinstance(member, FUNCTIONS))
        for node in ast.walk(kind):
            if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
                yield node.id
            elif (
                isinstance(node, ast.Attribute)
                and isinstance(node.ctx, ast.Store)
                and ast.unparse(node.value) == "self"
            ):
                yield node.attr


CHECKED = {name for names in internals.ATTRIBUTES.values() for name in names.split()}


def test_there_are_no_import_cycles():
    graph = {module: set(imports_of(module)) & MODULES.keys() for module in MODULES}
    assert "crowfly._core.store" in graph["crowfly._core.client"]
    graphlib.TopologicalSorter(graph).prepare()  # It raises CycleError, which names one.


def test_the_core_imports_only_itself_and_the_standard_library():
    imported = {name for module in MODULES if module.startswith("crowfly._core") for name in imports_of(module)}
    others = {name for name in imported if name.partition(".")[0] not in sys.stdlib_module_names}
    assert {name for name in others if not name.startswith("crowfly._core")} == {"crowfly._native"}


def test_one_module_has_every_use_of_botocores_private_members(s3):
    rest = {module: tree for module, tree in MODULES.items() if module != internals.__name__}
    ours = {name for tree in rest.values() for name in own_members(tree)}
    known = ours | OTHERS_PRIVATE_NAMES
    assert {module: names for module, tree in rest.items() if (names := private_members(tree) - known)} == {}
    # The drop-in is an instance of botocore's class, so a name of ours could hide one of theirs.
    added = {*vars(s3).keys() - vars(s3._store.boto).keys(), *dir(crowfly.Client)}
    assert set(filter(is_private, added & set(dir(s3._store.boto)))) == set()
    assert ours & CHECKED == set()


def test_that_module_checks_each_one_that_it_uses():
    assert private_members(MODULES[internals.__name__]) == set(filter(is_private, CHECKED))
