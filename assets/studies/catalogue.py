"""Moved to `definitions`."""

from kgrec.assets.studies.definitions import STUDIES

__all__ = ["STUDIES"]
