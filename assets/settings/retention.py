"""How much of the past a home keeps."""

from typing import Literal

from pydantic import PositiveInt

from kgrec.models.settings import StrictSettings


class RetentionSettings(StrictSettings):
    champions: PositiveInt | Literal["all"] = 7
    """How many of the newest versions that have been champion stay, to roll back to."""
    retrainings: PositiveInt | Literal["all"] = 3
    """Any other version stays until the data has changed this many times. One with an alias always stays."""
