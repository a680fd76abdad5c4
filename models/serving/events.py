"""Events that a version has not met: those of a request's session, and those posted since it was trained."""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from typing import Annotated, Any, NamedTuple, Protocol

from pydantic import ConfigDict, Field, field_validator, model_validator

from kgrec.models.settings import StrictSettings

MAX_NAME_LENGTH = 500
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
CLOCK_ERROR = timedelta(days=1)

Name = Annotated[str, Field(min_length=1, max_length=MAX_NAME_LENGTH)]


class Event(NamedTuple):
    """One thing that a user did."""

    item: str
    event: str | None = None
    time: int | None = None
    """Milliseconds since 1970, UTC."""
    rating: float | None = None
    quantity: float | None = None


class EventSource(Protocol):
    def of(self, user: str) -> Sequence[Event]:
        """One user's events, oldest first."""

    def users(self) -> Sequence[str]: ...


class StatedEvent(StrictSettings):
    """An event as a caller writes it. An item's name alone will do."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    item: Name
    """An id or a title."""
    event: Name | None = None
    """Its type, such as "view" or "purchase". Left out, it is the strongest type of the data."""
    time: datetime | None = None
    """In ISO 8601, or as seconds or milliseconds since 1970. With no zone it is UTC."""
    rating: float | None = None
    """Under the dataset's threshold, it is a dislike."""
    quantity: float | None = Field(None, ge=-1e9, le=1e9)
    """Under 0, it is a return."""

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
        if time is not None and (time := time if time.tzinfo else time.replace(tzinfo=UTC)) > (
            datetime.now(UTC) + CLOCK_ERROR
        ):
            raise ValueError(f"{time:%Y-%m-%d} lies in the future. Check the clock, or leave the time out.")
        return time

    def as_event(self) -> Event:
        time = None if self.time is None else (self.time - EPOCH) // timedelta(milliseconds=1)
        return Event(self.item, self.event and self.event.strip().lower(), time, self.rating, self.quantity)
