"""The events that the service has been sent, kept for its next answers and for the next retraining."""
