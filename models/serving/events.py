"""Events that a version has not met: those of a request's session, and those posted since it was trained."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import Annotated, Any, NamedTuple, Protocol

from pydantic import ConfigDict, Field, field_validator, model_validator

from kgrec.models.data.events import PLAIN, PURCHASE, RATING, RETURN, event_verb, event_weight
from kgrec.models.data.interactions import DAY
from kgrec.models.data.traits import LogTraits
from kgrec.models.errors import KgrecError
from kgrec.models.settings import StrictSettings

MAX_NAME_LENGTH = 500
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
CLOCK_ERROR = timedelta(days=1)
SAME_MOMENT = 5 * 60_000

Name = Annotated[str, Field(min_length=1, max_length=MAX_NAME_LENGTH)]


class Event(NamedTuple):
    """One thing that a user did."""

    item: str
    event: str | None = None
    time: int | None = None
    """Milliseconds since 1970, UTC."""
    rating: float | None = None
    quantity: float | None = None


def is_same_moment(posted: Any, filed: Any) -> Any:
    """For arrays of times. The service and the shop stamp one event by two clocks, and an export may give only days."""
    lag = posted - filed
    return (abs(lag) <= SAME_MOMENT) | (filed % DAY == 0) & (lag >= 0) & (lag < DAY)


def implied_type(name: str | None, rating: float | None, quantity: float | None) -> str | None:
    """An event's own type, or the one that its other fields imply, if any."""
    if quantity is not None and quantity < 0 and _is_counted(name):
        return RETURN
    if name is None and (rating, quantity) != (None, None):
        return PURCHASE if rating is None else RATING
    return name


def _is_counted(name: str | None) -> bool:
    """Whether a quantity of 0 or less overrides the type. A view with a quantity of 0 is still a view."""
    return name is None or event_verb(name) == event_verb(PURCHASE)


class EventSource(Protocol):
    def of(self, user: str) -> Sequence[Event]:
        """One user's events, oldest first."""

    def users(self) -> Sequence[str]: ...

    def is_forgotten(self, user: str) -> bool:
        """Such a user is unknown at once, even to a version that has yet to be loaded again."""


class StatedEvent(StrictSettings):
    """An event as a caller writes it. An item's name alone will do."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    item: Name
    """An id or a title."""
    event: Name | None = None
    """Its type, such as "view" or "purchase". Left out, it is the data's weakest kind of like."""
    time: datetime | None = None
    """In ISO 8601, or as seconds or milliseconds since 1970. With no zone it is UTC."""
    rating: float | None = None
    """Under the dataset's threshold, it is a dislike."""
    quantity: float | None = Field(None, ge=-1e9, le=1e9)
    """Under 0, it makes a purchase a return."""

    @model_validator(mode="before")
    @classmethod
    def _usual_shapes(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return {"item": given} if isinstance(given, str | int) else given
        usual = {"timestamp": "time", "type": "event", "event_type": "event", "event_id": "id"}
        return {usual.get(key, str(key).removesuffix("_id")): value for key, value in given.items()}

    @field_validator("time")
    @classmethod
    def _in_the_past(cls, time: datetime | None) -> datetime | None:
        time = time and time.replace(tzinfo=time.tzinfo or UTC)
        if time and time > datetime.now(UTC) + CLOCK_ERROR:
            raise ValueError(f"{time:%Y-%m-%d} lies in the future. Check the clock, or leave the time out.")
        return time

    def as_event(self) -> Event:
        time = None if self.time is None else (self.time - EPOCH) // timedelta(milliseconds=1)
        return Event(self.item, self.event and self.event.strip().lower(), time, self.rating, self.quantity)


@dataclass(frozen=True)
class EventTypes:
    """What events mean to one version. It reads them as training reads the rows of a file."""

    traits: LogTraits
    given: Mapping[str, float] = field(default_factory=dict)
    """The weights in kgrec.toml, for the types that training did not meet."""
    threshold: float | None = None
    """For a version that recorded none."""

    def typed(self, event: Event) -> Event:
        """With its type filled in. An unknown one is refused, and so is a rating outside the data's scale."""
        top = self.traits.top_rating
        if top is not None and event.rating is not None and not -top <= event.rating <= top:
            raise KgrecError(
                f"The rating {event.rating:g} is outside the data's scale, whose highest is {top:g}. Rescale it."
            )
        if (name := implied_type(event.event, event.rating, event.quantity)) is None:
            name = min((weight, name) for name, weight in self.traits.events.items() if weight > 0)[1]
        if self._weight(name) is None:
            raise KgrecError(
                f"The event type '{name}' is unknown. The data has {', '.join(self.traits.events)}. "
                "Use one of those, or give it a weight under ratings.events in kgrec.toml."
            )
        # In training, a rating with no value reaches no threshold.
        return event._replace(event=PLAIN if name == RATING and event.rating is None else name)

    def weight(self, event: Event) -> float:
        """Of a typed event: 0 if it says nothing, and -1 for a dislike."""
        weight = self._weight(event.event or PLAIN)
        threshold = self.threshold if self.traits.threshold is None else self.traits.threshold
        if not weight or (event.quantity == 0 and _is_counted(event.event)):
            return 0
        is_low = event.rating is not None and threshold is not None and event.rating < threshold
        return -1 if is_low or weight < 0 else weight

    def place(self, name: str) -> int:
        """In `traits.events`: the type's own, or else that of the type that weighs most like it."""
        gaps = [(own != name, abs(weight - (self._weight(name) or 0))) for own, weight in self.traits.events.items()]
        return gaps.index(min(gaps))

    def _weight(self, name: str) -> float | None:
        return self.traits.events[name] if name in self.traits.events else event_weight(name, self.given)
