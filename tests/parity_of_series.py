"""Comparing a call of a NumPy drop-in with that of its original."""

import warnings

import numpy as np
from numpy.testing import assert_allclose


def outcome(function, *arguments, **options):
    """The result or the error's type and text, and the warnings' types."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            result = function(*arguments, **options)
        except Exception as error:
            result = type(error), str(error)
    return result, {warning.category for warning in caught}


def assert_same(ours, theirs, tolerance):
    assert (type(ours), ours.dtype, ours.shape) == (type(theirs), theirs.dtype, theirs.shape)
    scale = np.abs(np.asarray(theirs)[np.isfinite(np.asarray(theirs))]).max(initial=0)
    assert_allclose(ours, theirs, rtol=0, atol=tolerance * scale)
