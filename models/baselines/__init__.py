"""The small models, one file each, with the layers that only they share."""
