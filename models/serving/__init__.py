"""The parts of `kgrec.models.recommender.Recommender`: look-up, histories, rules, new items and explanations."""
