"""Tests that every model must pass, a user's own included, and the small data sets that they run on."""

from kgrec.models.testing.contract import ModelContract

__all__ = ["ModelContract"]
