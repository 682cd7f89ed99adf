"""A kernel's digest must cover every file that its machine code is made from."""

import ast
from pathlib import Path

import pytest

import fastclust_kernels
from fastclust_kernels.runtime.digest import sources

ROOT = Path(fastclust_kernels.__file__).parent


def imported_by_parsing(source):
    names = []
    for node in ast.walk(ast.parse(source.read_text("utf-8"))):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            names += [node.module, *(f"{node.module}.{alias.name}" for alias in node.names)]
    paths = (ROOT.parent / f"{name.replace('.', '/')}.py" for name in names)
    return {path for path in paths if path.is_file()}


@pytest.mark.parametrize("source", sorted(ROOT.rglob("*.py")), ids=lambda path: path.stem)
def test_the_sources_are_closed_under_imports(source):
    found = sources(source)
    assert source in found
    assert all(imported_by_parsing(path) <= found for path in found)


@pytest.mark.parametrize(
    "statement",
    [
        "import {package}.{name}",
        "from {package}.{name} import anything",
        "from {package} import {name} as other",
        "from {package} import (\n    first,\n    {name},\n)",
        "def late():\n    from {package} import {name}",
    ],
)
def test_every_form_of_import_is_followed_into_subfolders(statement, tmp_path):
    target = next(ROOT.rglob("vector.py"))
    package = ".".join(target.parent.relative_to(ROOT.parent).parts)
    (source := tmp_path / "kernel.py").write_text(statement.format(package=package, name="vector"))
    assert target in sources(source)
