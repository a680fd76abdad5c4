"""PRKG-DI: its settings, its network and the model that trains it."""
