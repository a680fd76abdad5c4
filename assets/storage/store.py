"""One dataset's outputs.

An asset's output is a folder under `<root>/<asset>/`. It counts only once `current.json` beside it names it,
and that file is replaced in one step, so no reader ever meets half an output.
"""

import json
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path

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


class Store:
    def __init__(self, root: Path) -> None:
        self.root = root

    def assets(self) -> list[str]:
        return sorted(manifest.parent.name for manifest in self.root.glob(f"*/{MANIFEST}"))

    def current(self, asset: str) -> Output | None:
        path = self.root / asset / MANIFEST
        if not path.exists():
            return None
        manifest = json.loads(path.read_text(encoding="utf-8"))
        if (version := manifest.pop("format_version")) > FORMAT_VERSION:
            raise KgrecError(
                f"{path.parent} holds tables in format {version}, and this kgrec reads up to format "
                f"{FORMAT_VERSION}. Upgrade kgrec."
            )
        folder, summary = path.parent / manifest.pop("folder"), Summary(**manifest.pop("summary"))
        return Output(folder=folder, summary=summary, **manifest) if folder.is_dir() else None

    def require(self, asset: str) -> Output:
        if (output := self.current(asset)) is None:
            raise KgrecError(f"{self.root.name} has no {asset} yet. Make it: kgrec run {self.root.name}")
        return output

    def is_consistent(self, asset: str) -> bool:
        """Whether the asset exists and was made from today's outputs, all the way up."""
        pending, seen = [asset], {asset}
        while pending:
            if (output := self.current(pending.pop())) is None:
                return False
            for name, digest in output.inputs.items():
                if (source := self.current(name)) is None or source.digest != digest:
                    return False
            pending += output.inputs.keys() - seen
            seen |= output.inputs.keys()
        return True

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

    def publish(self, output: Output) -> None:
        flush_to_disk(output.folder)
        manifest = {"format_version": FORMAT_VERSION, **asdict(output), "folder": output.folder.name}
        write_atomically(output.folder.parent / MANIFEST, json.dumps(manifest, indent=1))

    def remove_old(self, asset: str) -> int:
        """Remove an asset's earlier and unfinished outputs, and count them."""
        current = self.current(asset)
        old = [path for path in (self.root / asset).glob("*/") if current is None or path != current.folder]
        for folder in old:
            shutil.rmtree(folder)
        return len(old)
