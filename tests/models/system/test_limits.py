import psutil
import pytest

from kgrec.models.system import limits


@pytest.mark.parametrize(("written", "limit"), [("1048576\n", 2**20), ("max\n", None), (f"{2**63 - 4096}\n", None)])
def test_a_containers_memory_limit_counts_where_there_is_one(tmp_path, monkeypatch, written, limit):
    (tmp_path / "memory.max").write_text(written)
    monkeypatch.setattr(limits, "MEMORY_LIMIT_FILES", (tmp_path / "absent", tmp_path / "memory.max"))
    assert limits.usable_memory() == (limit or psutil.virtual_memory().total)
