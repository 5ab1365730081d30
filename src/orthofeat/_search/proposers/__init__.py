"""Proposers: pure functions from a state of the search to a larger one, and its promised gain."""
