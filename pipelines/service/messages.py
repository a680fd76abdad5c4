"""The service's requests, with their limits, and its replies."""

from dataclasses import dataclass
from datetime import datetime
from typing import Annotated, Any, Literal, Self

from pydantic import ConfigDict, Field, model_validator

from kgrec.models.serving.events import Name, StatedEvent
from kgrec.models.serving.results import Answer, Explanation, Item, PairScore, PastEvent
from kgrec.models.serving.settings import Listed, ListOptions, listed
from kgrec.models.settings import StrictSettings

MAX_BODY_BYTES = 1_000_000
MAX_K = 1_000
MAX_OFFSET = 10_000
MAX_EXPLAINED = 50
MAX_LIKED = 2_000
MAX_CANDIDATES = 20_000
MAX_PAIRS = 1_000
MAX_EVENTS = 5_000


class Message(StrictSettings):
    model_config = ConfigDict(coerce_numbers_to_str=True, defer_build=False)


class Question(Message):
    version: Name | None = None
    """An alias or a version number to answer from, in place of the served one. It is for comparisons, and slower."""


class Person(Question):
    user: Name | None = None
    """A user's id. An unknown user is served from `liked` and `session`, or else from popularity."""
    liked: Annotated[list[Name], Field(max_length=MAX_LIKED), Listed] = []
    """Ids or titles. They add to a known user's history."""
    session: Annotated[list[StatedEvent], Field(max_length=MAX_LIKED), Listed] = []
    """Recent events, oldest first, for this answer alone."""


class ListRequest(ListOptions, Question):
    k: int = Field(10, ge=1, le=MAX_K)
    """The length of the list."""
    offset: int = Field(0, ge=0, le=MAX_OFFSET)
    """Pass over this many places, for a later page of the same list."""
    only: Annotated[Annotated[list[Name], Field(max_length=MAX_CANDIDATES)] | None, Listed] = None
    """Choose among these items alone."""
    exclude: Annotated[list[Name], Field(max_length=MAX_CANDIDATES), Listed] = []
    """Leave out these items and their other editions."""
    explain: bool = False
    """Give reasons."""

    @model_validator(mode="after")
    def _bound_explanations(self) -> Self:
        if self.explain and self.k > MAX_EXPLAINED:
            raise ValueError(f"an explained list holds at most {MAX_EXPLAINED} items. Lower k.")
        return self


class RecommendRequest(ListRequest, Person):
    pass


class SimilarRequest(ListRequest):
    item: Name
    """An id or a title."""


class ExplainRequest(Person):
    item: Name
    """An id or a title."""


class Pair(Message):
    user: Name
    """A user's id."""
    item: Name
    """An id or a title."""


class ScoreRequest(Message):
    pairs: list[Pair] = Field(max_length=MAX_PAIRS)
    """Answered in this order."""


class PostedEvent(StatedEvent):
    user: Name | None = None
    """Whose it is."""
    session: Name | None = None
    """The visit's id. With no user, the event is that of the user `session:ID`."""
    id: Name | None = None
    """Your own id for it, so that it counts once however often it is sent."""

    @model_validator(mode="after")
    def _is_somebodys(self) -> Self:
        if self.user is None and self.session is None:
            raise ValueError("an event needs a `user` or a `session`.")
        return self


class EventsRequest(Message):
    """A bare event, or a bare list of them, will do as well."""

    events: list[PostedEvent] = Field(max_length=MAX_EVENTS)
    """All are stored, or none."""

    @model_validator(mode="before")
    @classmethod
    def _wrapped(cls, given: Any) -> Any:
        return given if isinstance(given, dict) and "events" in given else {"events": listed(given)}


@dataclass(frozen=True, kw_only=True)
class ListReply(Answer):
    """A list, best first, with the registered version that gave it."""

    version: str


@dataclass(frozen=True)
class ExplanationReply(Explanation):
    """The reasons for one item's score, with the registered version that gave them."""

    version: str


@dataclass(frozen=True)
class ScoreReply:
    scores: list[PairScore]
    version: str


@dataclass(frozen=True)
class Receipt:
    """The events are on the disk."""

    accepted: int
    duplicates: int
    ignored: int
    """Those of forgotten users."""
    unknown: list[str]
    """Items that the catalogue lacks so far. Their events are stored all the same."""


@dataclass(frozen=True)
class HistoryReply:
    """Newest first."""

    events: list[PastEvent]


@dataclass(frozen=True)
class Matches:
    users: list[str]
    items: list[Item]


@dataclass(frozen=True)
class Column:
    name: str
    kind: Literal["number", "flag", "date", "list", "text"]
    example: str | None
    """A condition that some items meet."""


@dataclass(frozen=True)
class Overview:
    columns: list[Column]
    rules: dict[str, Any]
    aliases: dict[str, str]
    """The version behind each."""


@dataclass(frozen=True)
class Health:
    status: Literal["ok", "stale"]
    """Stale: the service answers, but cannot follow the alias or a file, for the reason in `problem`."""
    dataset: str
    alias: str
    version: str
    model: str
    checked_at: datetime
    """When the alias was last looked up."""
    problem: str | None
    trained_at: datetime
    model_age_seconds: float
    data_until: datetime | None
    """The time of the newest like that the version holds, where the data has times."""
    data_age_seconds: float | None
    catalogue_read_at: datetime | None
    """None where the catalogue is the version's own."""
    available_items: int
    new_items: int
    """Those that came after training."""


@dataclass(frozen=True)
class Refusal:
    """What is wrong with the request."""

    detail: str
