import subprocess
import sys
import tempfile
from pathlib import Path

from kgrec.models.system.scratch import scratch_folder

HOLDING = """
import sys
from kgrec.models.system.scratch import scratch_folder
with scratch_folder() as folder:
    (folder / "table").touch()
    print(folder, flush=True)
    sys.stdin.read()
"""


def test_a_later_run_sweeps_what_a_killed_one_left_and_nothing_else(tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    monkeypatch.setattr(tempfile, "tempdir", None)
    (tmp_path / "kgrec-scratch-notes").mkdir()
    with subprocess.Popen([sys.executable, "-c", HOLDING], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as other:
        theirs = Path(other.stdout.readline().decode().strip())
        with scratch_folder() as outer, scratch_folder():
            assert outer.stat().st_mode & 0o777 == 0o700
        other.kill()
    assert (theirs / "table").exists()
    with scratch_folder():
        assert not theirs.exists()
    assert [path.name for path in tmp_path.iterdir()] == ["kgrec-scratch-notes"]
