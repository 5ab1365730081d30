"""Pickles that carry a format version, and load in every later release."""

from typing import Any

from orthofeat._estimator.foreign import ROUTING_ATTRIBUTE, plain_requests, restore_requests
from orthofeat._estimator.migrations import MIGRATIONS, State
from orthofeat._estimator.random_variables import (
    pack_variables,
    prepare_for_copies,
    unpack_variables,
)

# The version of the pickled state. Raising it requires a new step in `MIGRATIONS`.
PICKLE_FORMAT = 4
_FORMAT_KEY = "_orthofeat_format"
# The keys of the one-item dicts that replace values which skops cannot store: an Ellipsis, as in
# `category_order`, and a dict with non-string keys such as ("time", "day").
_ELLIPSIS_KEY, _PAIRS_KEY = "_orthofeat_ellipsis", "_orthofeat_pairs"


def _encode_for_skops(value: Any) -> Any:
    """Return `value` with each Ellipsis and each dict with non-string keys encoded for skops."""
    if value is ...:
        return {_ELLIPSIS_KEY: None}
    if type(value) in (list, tuple):
        return type(value)(map(_encode_for_skops, value))
    if type(value) is not dict:
        return value
    if all(type(key) is str for key in value):
        return {key: _encode_for_skops(item) for key, item in value.items()}
    return {_PAIRS_KEY: [[key, _encode_for_skops(item)] for key, item in value.items()]}


def _decode_from_skops(value: Any) -> Any:
    """Undo `_encode_for_skops`."""
    if type(value) in (list, tuple):
        return type(value)(map(_decode_from_skops, value))
    if type(value) is not dict:
        return value
    if _ELLIPSIS_KEY in value:
        return ...
    return {key: _decode_from_skops(item) for key, item in value.get(_PAIRS_KEY, value.items())}


class VersionedPickle:
    """A mixin that stores a format version in an estimator's pickles, and migrates older ones.

    List it before scikit-learn's base classes. The pickled state holds only plain Python, NumPy and
    public classes. A subclass that keeps anything else converts it in `_to_state` and
    `_from_state`, which see only the current format.
    """

    def _to_state(self, attributes: State) -> State:
        """Convert a copy of the estimator's attributes to the plain state that is pickled."""
        return attributes

    def _from_state(self, state: State) -> State:
        """Convert a plain state, already migrated to the current format, back to attributes."""
        return state

    def __sklearn_clone__(self) -> Any:
        prepare_for_copies(self.get_params(deep=False))  # type: ignore[attr-defined]
        return super().__sklearn_clone__()  # type: ignore[misc]

    def __getstate__(self) -> State:
        state: State = pack_variables(self._to_state({**self.__dict__, _FORMAT_KEY: PICKLE_FORMAT}))
        if ROUTING_ATTRIBUTE in state:
            state[ROUTING_ATTRIBUTE] = plain_requests(state[ROUTING_ATTRIBUTE])
        return {name: _encode_for_skops(value) for name, value in state.items()}

    def __setstate__(self, state: State) -> None:
        state = dict(state)
        version = state.pop(_FORMAT_KEY, 1)
        if version > PICKLE_FORMAT:
            raise ValueError(
                f"This {type(self).__name__} was pickled in format {version} by a newer orthofeat, "
                f"and this version reads formats up to {PICKLE_FORMAT}. Upgrade orthofeat."
            )
        state = unpack_variables(_decode_from_skops(state))
        # Include base classes, so that a user's subclass is migrated like the class it extends.
        class_names = {cls.__name__ for cls in type(self).__mro__ if cls.__module__ == "orthofeat"}
        for older in range(version, PICKLE_FORMAT):
            state = MIGRATIONS[older](state, class_names)
        requests = state.pop(ROUTING_ATTRIBUTE, None)
        self.__dict__.update(self._from_state(state))
        if requests is not None:
            restore_requests(self, requests)
