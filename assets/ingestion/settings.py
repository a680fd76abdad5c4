"""Where each raw file is, and how to read it."""

import io
from typing import ClassVar, Literal, Self

from pydantic import Field, field_validator, model_validator

from kgrec.assets.ingestion.credentials import has_secret
from kgrec.models.data.conditions import Condition
from kgrec.models.errors import KgrecError
from kgrec.models.settings import StrictSettings

TableFormat = Literal["csv", "tsv", "jsonl", "parquet", "excel"]


class Source(StrictSettings):
    NOT_FOR_READING: ClassVar[frozenset[str]] = frozenset({"path", "checksum", "database", "query"})
    """Fields that cannot change what is parsed from given files."""

    path: str | None = Field(default=None, min_length=1)
    """A file, folder, glob or URL, such as `s3://shop/log/*.csv`. Name a file in a zip as `ml-1m.zip/ratings.dat`."""
    checksum: str | None = Field(default=None, pattern=r"^((sha256|sha512|sha1|md5):)?[0-9a-fA-F]{32,128}$")
    """What a download must hash to, such as `sha256:9f86...`. An http or https URL needs one."""
    query: str | None = Field(default=None, min_length=1)
    """A SQL query, in place of `path`."""
    database: str | None = Field(default=None, min_length=1)
    """The query's SQLAlchemy URL. `${NAME}` stands for an environment variable, as any password must."""
    format: TableFormat | None = None
    """Told from the file unless given. `csv` takes any usual separator."""
    sheet: str | None = None
    """The sheets to read, in a workbook that has several. `*` is a wildcard."""
    encoding: str = "utf-8"
    """The text encoding, such as `latin-1`, `cp1252` or `utf-16`."""
    columns: dict[str, str] | list[str] | None = None
    """The header of each column, as `{ user = "reviewerID" }`; or all columns in order, if there is no header."""
    where: str | None = None
    """The rows to keep, such as `country = 'France' and price > 0`."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark. Needed only where numbers such as `1,234` leave it open."""
    day_first: bool | None = None
    """Whether `01/02/2024` is in February. Needed only where the dates leave it open."""
    max_reject_share: float = Field(default=0.05, ge=0, le=1)
    """Reading fails when more than this share of the lines is malformed."""

    def locations(self) -> dict[str | None, str]:
        """The path of each part of a ready-made split, or the only path under None. A query has none."""
        return {None: self.path} if self.path else {}

    def named_columns(self) -> dict[str, str]:
        return self.columns if isinstance(self.columns, dict) else {}

    @field_validator("where")
    @classmethod
    def _readable_condition(cls, where: str | None) -> str | None:
        try:
            return where and Condition(where).text
        except KgrecError as error:
            raise ValueError(str(error)) from None

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, encoding: str) -> str:
        try:
            io.TextIOWrapper(io.BytesIO(), encoding)
        except LookupError:
            raise ValueError(f"unknown encoding '{encoding}'. Try utf-8, latin-1, cp1252 or utf-16.") from None
        return encoding

    @model_validator(mode="after")
    def _has_a_location(self) -> Self:
        if bool(self.query) != bool(self.database) or (self.query and self.locations()):
            raise ValueError("give either `path`, or `query` and `database`.")
        if not self.query and not self.locations():
            raise ValueError("`path` is missing. Give the file to read.")
        urls = [url for url in (self.database, *self.locations().values()) if url and not url.startswith("http")]
        if any(map(has_secret, urls)):
            raise ValueError("a URL holds a password. Put it in the environment, and write `${NAME}` in its place.")
        return self


class RatingsSource(Source):
    """Who rated, bought or played what."""

    NOT_FOR_READING = Source.NOT_FOR_READING | {"train", "valid", "test", "threshold", "events"}

    format: TableFormat | Literal["lists"] | None = None  # type: ignore[assignment]
    """Told from the file unless given. `csv` takes any usual separator, and `lists` has one user on each line."""
    train: str | None = Field(default=None, min_length=1)
    """The training rows of a ready-made split, in place of `path`."""
    valid: str | None = Field(default=None, min_length=1)
    """Its validation rows. Without them, some are carved from training."""
    test: str | None = Field(default=None, min_length=1)
    """Its test rows."""
    threshold: float | None = None
    """The lowest rating that is a positive. Left out, it follows from the scale of stars; counts are all positives."""
    events: dict[str, float] = {}
    """The weight of each event type, as `{ view = 1, purchase = 5 }`. 0 ignores it, and under 0 it undoes a like."""

    def locations(self) -> dict[str | None, str]:
        paths = {None: self.path, "train": self.train, "valid": self.valid, "test": self.test}
        return {part: path for part, path in paths.items() if path}

    @model_validator(mode="after")
    def _one_file_or_a_split(self) -> Self:
        if set(self.locations()) not in (set(), {None}, {"train", "test"}, {"train", "valid", "test"}):
            raise ValueError("give either `path`, or `train` and `test` (and `valid`, if there is one).")
        return self


class ItemsSource(Source):
    """The catalogue: titles, years and attributes."""

    attributes: list[str] | None = None
    """The columns that become facts of the graph. By default, all but ids, numbers, dates, URLs and free text."""


class LinksSource(Source):
    """A table of item and entity, which wins over title matching."""


class GraphSource(Source):
    """A knowledge graph dump, or a table of head, relation and tail."""

    NOT_FOR_READING = Source.NOT_FOR_READING | {"types", "hops", "earliest_year", "min_relation_count"}

    format: TableFormat | Literal["ntriples", "turtle", "quadruples"] | None = None  # type: ignore[assignment]
    """Told from the file unless given. `ntriples` also reads N-Quads and Freebase's `ns:` dump."""
    language: str = Field(default="en", pattern=r"^[A-Za-z]+(-[A-Za-z0-9]+)*$")
    """The language of the names to keep."""
    relations: list[str] | None = Field(default=None, min_length=1)
    """The relations to keep, with `*` as a wildcard, such as `["film.*"]`. By default, all that state facts."""
    types: list[str] | None = Field(default=None, min_length=1)
    """The entity types that titles may match, such as `["film.film"]`."""
    hops: int | None = Field(default=None, ge=1, le=4)
    """How far from the items to keep facts. By default 2 in a dump, while a triple table is kept whole."""
    earliest_year: int | None = Field(default=None, ge=1, le=9999)
    """Leave out the facts of works released before this year."""
    min_relation_count: int = Field(default=1, ge=1)
    """Leave out relations that occur fewer times than this in the items' subgraph."""
