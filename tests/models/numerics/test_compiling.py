import ast
import os
import subprocess
import sys
from pathlib import Path

import pytest

from kgrec.models.numerics import compiling

SOURCES = {path: path.read_text() for path in Path(compiling.__file__).parents[1].rglob("*.py")}


def borrowed_names(source):
    """What the kernels of a file, and the statements that set their options and constants, take from kgrec."""
    body = ast.parse(source).body
    imports = [node for node in body if isinstance(node, ast.ImportFrom) and node.module.startswith("kgrec")]
    kernels = [
        node
        for node in body
        if isinstance(node, ast.FunctionDef) and any("compile" in ast.unparse(each) for each in node.decorator_list)
    ]
    deciding = [*kernels, *(node for node in body if isinstance(node, ast.Assign))]
    used = {each.id for node in deciding for each in ast.walk(node) if isinstance(each, ast.Name)}
    return used & {name.asname or name.name for node in imports for name in node.names} - {"Array", "compiler"}


def test_only_the_decorator_imports_numba():
    users = {path.name for path, source in SOURCES.items() if "import numba" in source or "from numba" in source}
    assert users == {"compiling.py"}


def test_no_kernel_depends_on_a_file_that_its_cache_does_not_watch():
    assert borrowed_names("from kgrec.a import b\n@compiled\ndef f(): return b()") == {"b"}
    found = {path: borrowed_names(source) for path, source in SOURCES.items() if "import compiler" in source}
    assert found
    assert found == {path: set() for path in found}


@pytest.mark.parametrize("is_writable", [True, False])
def test_a_kernel_runs_and_is_cached_where_it_can_be(tmp_path, is_writable):
    script = tmp_path / "script.py"
    script.write_text(f"from {compiling.__name__} import compiler\nprint(compiler()(lambda x: x + 1)(1))")
    if not is_writable:  # A file in a folder's place stops even root, as permissions would not.
        (tmp_path / "__pycache__").touch()
    homeless = os.environ | dict.fromkeys(("HOME", "XDG_CACHE_HOME"), str(script)) | {"NUMBA_CACHE_DIR": ""}
    assert subprocess.check_output([sys.executable, script], env=homeless, text=True) == "2\n"
    assert any(tmp_path.rglob("*.nbi")) == is_writable
