"""Judging the runs of a rollout, and ending it by what they show."""
