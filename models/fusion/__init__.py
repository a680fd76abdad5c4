"""`fusion`: signals, the network that combines them, and the heads fitted on validation."""
