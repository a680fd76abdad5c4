"""The page: sections of tables and charts, in one file that loads nothing. It reads whole without its script."""

from base64 import b64encode
from dataclasses import dataclass, field
from hashlib import sha256
from importlib.resources import files

from kgrec.assets.reporting.charts import Chart, image
from kgrec.assets.reporting.table import MOST_ROWS, Table
from kgrec.models.system.text import printable

PAGE = "report.html"
TEMPLATES = ("page.html", "page.css", "page.js")


@dataclass(frozen=True)
class Hint:
    """What is missing from the page, and the command that adds it."""

    text: str
    command: str


Block = Table | Chart | Hint


@dataclass(frozen=True)
class Section:
    title: str
    blocks: list[Block]
    lead: str = ""


@dataclass(frozen=True)
class Headline:
    label: str
    value: str
    detail: str


@dataclass(frozen=True)
class Page:
    dataset: str
    subtitle: str
    headlines: list[Headline]
    sections: list[Section]
    warnings: list[str] = field(default_factory=list)
    winners: dict[str, Headline] = field(default_factory=dict)
    """By asset, the headline that each model has as the winner. Another may be promoted while the page is kept."""

    @property
    def tables(self) -> list[Table]:
        return [block for section in self.sections for block in section.blocks if isinstance(block, Table)]

    def html(self) -> str:
        from jinja2 import Environment, StrictUndefined

        environment = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)
        environment.filters["data_url"] = _data_url
        environment.filters["kind"] = lambda block: type(block).__name__
        environment.filters["svg"] = lambda panel: _data_url(image([panel], "svg"), "image/svg+xml")
        html, style, script = templates()
        # The page's policy lets this one script run, and no other.
        script_hash = b64encode(sha256(script.encode()).digest()).decode()
        parts = {"style": style, "script": script, "script_hash": script_hash, "most_rows": MOST_ROWS}
        return printable(environment.from_string(html).render(page=self, **parts))


def templates() -> list[str]:
    return [files("kgrec.assets.reporting").joinpath(name).read_text(encoding="utf-8") for name in TEMPLATES]


def _data_url(content: bytes | str, media_type: str) -> str:
    return f"data:{media_type};base64,{b64encode(content.encode() if isinstance(content, str) else content).decode()}"
