"""Removing users from all that a home and its registry hold, and keeping them out."""
