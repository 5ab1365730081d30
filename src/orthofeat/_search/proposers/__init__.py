"""The proposers: pure functions from a state to a larger state and its predicted gain.

A proposer takes a `State` and `room`, the number of features that it may add. It returns a
`Proposal`, or None if it finds nothing worth adding. `loop.PROPOSERS` lists them all.
"""
