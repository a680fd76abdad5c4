"""How much of the past a home keeps."""

from kgrec.models.settings import StrictSettings


class RetentionSettings(StrictSettings):
    pass
