"""What a stage says about its work, so that nothing is dropped silently."""

from dataclasses import dataclass, field
from typing import Any


@dataclass
class Summary:
    rows_in: int
    rows_out: int
    dropped: dict[str, int] = field(default_factory=dict)
    """Rows left out, by reason in plain words, such as "repeated rating"."""
    counts: dict[str, Any] = field(default_factory=dict)
    """Other figures worth seeing, as JSON values, such as "users"."""
    warnings: list[str] = field(default_factory=list)
    """Sentences for the user. Each fails the asset's `no_warnings` check, without stopping the run."""
    notes: list[str] = field(default_factory=list)
    """Sentences that say what the stage decided, such as how rows are split. Every run prints them."""
