"""Charts as plain data. `drawing` turns them into images."""

import json
from dataclasses import asdict, dataclass
from typing import Any, Literal


@dataclass(frozen=True)
class Series:
    name: str
    x: list[Any]
    """Numbers, dates, or texts for evenly spaced categories."""
    y: list[float]
    margins: list[float] | None = None
    colour: int = 0
    """A place in the palette, so that a model keeps its colour from chart to chart."""


@dataclass(frozen=True)
class Panel:
    kind: Literal["lines", "dots", "grid"]
    """Dots list their categories downwards. A grid has one row per series."""
    title: str
    series: list[Series]
    x_label: str = ""
    y_label: str = ""

    @property
    def categories(self) -> list[Any]:
        return list(dict.fromkeys(x for series in self.series for x in series.x))


@dataclass(frozen=True)
class Chart:
    description: str
    panels: list[Panel]

    def to_json(self) -> str:
        return json.dumps(asdict(self))

    @classmethod
    def from_json(cls, text: str) -> "Chart":
        fields = json.loads(text)
        panels = [Panel(**each | {"series": [Series(**one) for one in each["series"]]}) for each in fields["panels"]]
        return cls(fields["description"], panels)


def image(panels: list[Panel], form: Literal["svg", "png"]) -> bytes:
    """The panels side by side."""
    from kgrec.assets.reporting.drawing import draw  # An up-to-date run must not pay for matplotlib.

    return draw(panels, form)
