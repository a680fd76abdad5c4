"""One dataset's outputs.

An asset's output is a folder under `<root>/<asset>/`. It counts only once `current.json` beside it names it,
and that file is replaced in one step, so no reader ever meets half an output. It lists the output's files too, so
an output that has lost or gained one counts as missing.
"""

import json
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from kgrec.assets.storage.digests import checksum
from kgrec.assets.summary import Summary
from kgrec.models.errors import KgrecError
from kgrec.models.system.files import flush_to_disk, write_atomically

FORMAT_VERSION = 2
MANIFEST = "current.json"


@dataclass(frozen=True)
class Output:
    folder: Path
    fingerprint: str
    """Covers what it was made from: the inputs' content, the settings and the code."""
    recipe: str
    """Covers the settings and the code alone."""
    digest: str
    """Covers what it holds."""
    inputs: dict[str, str]
    """The digest of each asset that it was made from."""
    summary: Summary
    seconds: float
    files: dict[str, list[int]] | None = None
    """The size and checksum of each file when it was published. Format 1 has none."""
    kept_for: dict[str, str] | None = None
    """The digests of later inputs, for which it stands without having been made from them."""

    def is_whole(self, read: bool = False) -> bool:
        """Whether it has its files, at their sizes. With `read`, their checksums must hold too."""
        if self.files is None or not self.folder.is_dir():
            return self.folder.is_dir()
        found = _files(self.folder)
        return found.keys() == self.files.keys() and all(
            found[name].stat().st_size == size and (not read or checksum(found[name]) == recorded)
            for name, (size, recorded) in self.files.items()
        )


class Store:
    def __init__(self, root: Path) -> None:
        self.root = root

    def assets(self) -> list[str]:
        """Those with an output."""
        return sorted(folder.name for folder in self.root.glob("*/") if self.current(folder.name))

    def current(self, asset: str) -> Output | None:
        """None where there is none, or it is damaged."""
        path = self.root / asset / MANIFEST
        try:
            manifest = json.loads(path.read_text(encoding="utf-8"))
            if (version := manifest.pop("format_version")) > FORMAT_VERSION:
                raise KgrecError(
                    f"{path.parent} holds tables in format {version}, and this kgrec reads up to format "
                    f"{FORMAT_VERSION}. Upgrade kgrec."
                )
            folder, summary = path.parent / manifest.pop("folder"), Summary(**manifest.pop("summary"))
            output = Output(folder=folder, summary=summary, **manifest)
            return output if output.is_whole() else None
        except (FileNotFoundError, ValueError, KeyError, TypeError, AttributeError):
            return None

    def was_published(self, asset: str) -> bool:
        return (self.root / asset / MANIFEST).exists()

    def require(self, asset: str) -> Output:
        if (output := self.current(asset)) is not None:
            return output
        if self.was_published(asset):
            raise KgrecError(f"The {asset} of {self.root.name} is damaged. Rebuild it: kgrec run {self.root.name}")
        raise KgrecError(f"{self.root.name} has no {asset} yet. Make it: kgrec run {self.root.name}")

    def is_consistent(self, asset: str) -> bool:
        """Whether the asset exists and was made from today's outputs, or kept for them, all the way up."""
        pending, seen = [asset], {asset}
        while pending:
            if (output := self.current(pending.pop())) is None:
                return False
            for name, digest in (output.kept_for or output.inputs).items():
                if (source := self.current(name)) is None or source.digest != digest:
                    return False
            pending += output.inputs.keys() - seen
            seen |= output.inputs.keys()
        return True

    def ancestors(self, asset: str) -> set[str]:
        """All that an asset's output was made from."""
        found, pending = set[str](), [asset]
        while pending:
            inputs = self.require(pending.pop()).inputs.keys() - found
            found |= inputs
            pending += inputs
        return found

    @contextmanager
    def draft(self, asset: str) -> Iterator[Path]:
        """An empty folder to write into, which is removed unless the block publishes it."""
        # The output before the current one goes now, and not at publication, when it may still be being read.
        self.remove_old(asset)
        folder = self.root / asset / uuid.uuid4().hex[:12]
        folder.mkdir(parents=True)
        try:
            yield folder
        finally:
            if (published := self.current(asset)) is None or published.folder != folder:
                shutil.rmtree(folder, ignore_errors=True)

    def publish(self, output: Output) -> Output:
        """Return it with its files listed."""
        flush_to_disk(output.folder)
        files = {name: [path.stat().st_size, checksum(path)] for name, path in _files(output.folder).items()}
        return _record(replace(output, files=files))

    def keep(self, output: Output, inputs: dict[str, str]) -> Output:
        """Let a current output stand for these inputs."""
        kept_for = None if inputs == output.inputs else inputs
        return output if kept_for == output.kept_for else _record(replace(output, kept_for=kept_for))

    def withdraw(self, asset: str) -> None:
        """Leave the asset with no output."""
        (self.root / asset / MANIFEST).unlink(missing_ok=True)

    def remove_old(self, asset: str) -> int:
        """Remove an asset's earlier and unfinished outputs, and count them."""
        current = self.current(asset)
        old = [path for path in (self.root / asset).glob("*/") if current is None or path != current.folder]
        for folder in old:
            shutil.rmtree(folder)
        return len(old)


def _record(output: Output) -> Output:
    manifest = {"format_version": FORMAT_VERSION, **asdict(output), "folder": output.folder.name}
    write_atomically(output.folder.parent / MANIFEST, json.dumps(manifest, indent=1))
    return output


def _files(folder: Path) -> dict[str, Path]:
    """Hidden ones, which a file browser may leave, are no part of an output."""
    return {path.relative_to(folder).as_posix(): path for path in folder.rglob("[!.]*") if path.is_file()}
