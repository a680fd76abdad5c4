"""Choosing a list from scores. Evaluation, promotion, export and every serving interface do it here."""
