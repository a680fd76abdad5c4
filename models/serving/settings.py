"""The rules that a shop sets on its lists: standing ones in kgrec.toml, and those of one request."""

import json
import re
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import Annotated, Any, TypeVar

from pydantic import BeforeValidator, ConfigDict, Field, ValidationError, field_validator

from kgrec.models.data.conditions import Condition
from kgrec.models.errors import KgrecError
from kgrec.models.serving.events import Name
from kgrec.models.settings import StrictSettings

S = TypeVar("S", bound=StrictSettings)

MAX_RULES = 20
USUAL_BOOST = 2.0

parsed_condition = lru_cache(256)(Condition)


def listed(given: Any) -> Any:
    """One value needs no list."""
    return list(given) if isinstance(given, Iterable) and not isinstance(given, str | Mapping) else [given]


Listed = BeforeValidator(lambda given: given if given is None else listed(given))


class SharedRules(StrictSettings):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    where: str | None = None
    """A condition on the catalogue's columns that every listed item meets, such as "price < 20 and brand != 'Acme'"."""
    max_per: dict[Name, Annotated[int, Field(ge=1, le=10**9)]] = Field(default={}, max_length=MAX_RULES)
    """The most items of one list that may share a value of a column, as `{ brand = 2 }`."""
    boost: dict[str, Annotated[float, Field(ge=1e-6, le=1e6)]] = Field(default={}, max_length=MAX_RULES)
    """Conditions with their factors, as `{ "margin > 5" = 3 }`. With 3, an item in 30th place competes for the 10th."""

    @field_validator("where", mode="before")
    @classmethod
    def _one_condition(cls, given: Any) -> Any:
        if isinstance(given, list) and all(isinstance(each, str) for each in given):
            given = " and ".join(f"({_readable(each)})" for each in given if each.strip())
        return (_readable(given) if given.strip() else None) if isinstance(given, str) else given

    @field_validator("max_per", mode="before")
    @classmethod
    def _caps_from_text(cls, given: Any) -> Any:
        caps: dict[str, Any] = {}
        for each in _entries(given):
            if isinstance(each, Mapping):
                caps.update(each)
            elif all(found := [re.fullmatch(r"(.+)[=:]\s*(\d+)\s*", cap) for cap in each.split(",")]):
                caps.update({cap[1].strip(): cap[2] for cap in found if cap})
            else:
                raise ValueError(f"{each!r:.60} is no cap. Give a column and a number, as in brand=2.")
        return caps

    @field_validator("boost", mode="before")
    @classmethod
    def _boosts_from_text(cls, given: Any) -> Any:
        boosts: dict[str, Any] = {}
        for each in _entries(given):
            if isinstance(each, str):
                found = re.fullmatch(r"(?s)(.+):\s*([\d.]+)\s*", each)
                each = {found[1]: found[2]} if found else {each: USUAL_BOOST}
            boosts.update(each)
        return boosts

    @field_validator("boost")
    @classmethod
    def _readable_boosts(cls, boosts: dict[str, float]) -> dict[str, float]:
        return {_readable(text): factor for text, factor in boosts.items()}


class RuleSettings(SharedRules):
    exclude: Annotated[list[Name], Listed] = []
    """Items that no list holds, by id or title, such as ["POSTAGE"]."""


class ListOptions(SharedRules):
    """What a request may ask of its list, on top of the standing rules."""

    repeats: bool | None = None
    """Whether the list may hold what the user already had. Left out, the dataset's `repeats` decides."""
    offset: int = Field(default=0, ge=0)
    """Pass over this many places, for a later page of the same list."""
    attributes: Annotated[list[Name], Listed] = Field(default=[], max_length=MAX_RULES)
    """The catalogue's columns to give with each item."""


def checked(kind: type[S], values: Any) -> S:
    try:
        return kind.model_validate(values)
    except ValidationError as error:
        raise KgrecError("; ".join(map(fault_text, error.errors()))) from None


def fault_text(fault: Mapping[str, Any]) -> str:
    """One of pydantic's findings, without the input, which may be huge."""
    return ": ".join(filter(None, (".".join(map(str, fault["loc"])), fault["msg"].removeprefix("Value error, "))))


def _entries(given: Any) -> list[str | Mapping]:
    """Texts and mappings. MLflow's parameters can hold a mapping only as JSON text."""
    entries = [] if given is None else listed(given)
    if not all(isinstance(each, str | Mapping) for each in entries):
        raise ValueError("give a mapping or text.")
    try:
        return [json.loads(each) if isinstance(each, str) and each[0] == "{" else each for each in entries if each]
    except RecursionError:
        raise ValueError("the JSON is nested too deeply.") from None


def _readable(condition: str) -> str:
    try:
        parsed_condition(condition)
    except KgrecError as error:
        raise ValueError(str(error)) from None
    return condition
