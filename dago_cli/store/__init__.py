"""The SQL behind dago's own workspace."""
