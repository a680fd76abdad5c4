"""Pieces that the baseline recommenders share."""
