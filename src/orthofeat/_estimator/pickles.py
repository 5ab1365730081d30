"""Pickles that carry a format version, and load in every later release."""

from typing import Any

from orthofeat._estimator.foreign import ROUTING_ATTRIBUTE, plain_requests, restore_requests
from orthofeat._estimator.migrations import MIGRATIONS, State
from orthofeat._estimator.random_variables import keep_normals, pack_variables, unpack_variables

PICKLE_FORMAT = 3
_FORMAT_KEY = "_orthofeat_format"
# The only key of a dict that stands for what skops cannot store: an Ellipsis, as in
# `category_order`, or a dict with keys such as ("time", "day").
_ELLIPSIS_KEY, _PAIRS_KEY = "_orthofeat_ellipsis", "_orthofeat_pairs"


def _portable(value: Any) -> Any:
    if value is ...:
        return {_ELLIPSIS_KEY: None}
    if type(value) in (list, tuple):
        return type(value)(map(_portable, value))
    if type(value) is not dict:
        return value
    if all(type(key) is str for key in value):
        return {key: _portable(item) for key, item in value.items()}
    return {_PAIRS_KEY: [[key, _portable(item)] for key, item in value.items()]}


def _restored(value: Any) -> Any:
    if type(value) in (list, tuple):
        return type(value)(map(_restored, value))
    if type(value) is not dict:
        return value
    if _ELLIPSIS_KEY in value:
        return ...
    return {key: _restored(item) for key, item in value.get(_PAIRS_KEY, value.items())}


class VersionedPickle:
    """Put it before scikit-learn's bases.

    State holds only plain Python, NumPy and public classes. A subclass that keeps anything
    else converts it in `_to_state` and `_from_state`, which see only the present format.
    """

    def _to_state(self, attributes: State) -> State:
        return attributes

    def _from_state(self, state: State) -> State:
        return state

    def __sklearn_clone__(self) -> Any:
        keep_normals()  # a subclass of Normal may be newer than our import
        return super().__sklearn_clone__()  # type: ignore[misc]

    def __getstate__(self) -> State:
        state: State = pack_variables(self._to_state({**self.__dict__, _FORMAT_KEY: PICKLE_FORMAT}))
        if ROUTING_ATTRIBUTE in state:
            state[ROUTING_ATTRIBUTE] = plain_requests(state[ROUTING_ATTRIBUTE])
        return {name: _portable(value) for name, value in state.items()}

    def __setstate__(self, state: State) -> None:
        state = dict(state)
        version = state.pop(_FORMAT_KEY, 1)
        if version > PICKLE_FORMAT:
            raise ValueError(
                f"This {type(self).__name__} was pickled in format {version} by a newer orthofeat, "
                f"and this version reads formats up to {PICKLE_FORMAT}. Upgrade orthofeat."
            )
        state = unpack_variables(_restored(state))
        # By name, so that a user's subclass is migrated like the class that it extends.
        ours = {cls.__name__ for cls in type(self).__mro__ if cls.__module__ == "orthofeat"}
        for older in range(version, PICKLE_FORMAT):
            state = MIGRATIONS[older](state, ours)
        requests = state.pop(ROUTING_ATTRIBUTE, None)
        self.__dict__.update(self._from_state(state))
        if requests is not None:
            restore_requests(self, requests)
