"""`fusion` where the task is to foretell the future: order, recency, trends, repeats, prices and words."""
