"""The rules that a shop sets on its lists."""

from kgrec.models.settings import StrictSettings


class RuleSettings(StrictSettings):
    pass
