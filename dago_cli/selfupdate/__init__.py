"""Signed self-update: checking a channel, installing a release and going back."""
