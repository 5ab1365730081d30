# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True
# cython: initializedcheck=False, auto_pickle=False, freethreading_compatible=True
"""The compiled half of orthofeat: one extension, made of the files included here.

Kernels only compute: choices of method and advice to the user are left to the Python code. They
do guard memory, whoever the caller is. Tables are copied and checked when they are built, and
buffers are checked when they are passed.

Nothing relies on the GIL. Tables and programs never change once they are built, and each call
has scratch memory of its own. A `Tally` or a `Ranking` does change, so only one thread at a time
may use it.

`program.pyx` is the place to start reading. The vector loops are written in C, under `simd/`.
"""

# The headers of some releases of Python 3.12 and 3.13 return these objects without a new reference,
# even for the stable ABI of 3.11, where they are mortal (CPython issue 134989).
cdef extern from *:
    """
    #undef Py_RETURN_NONE
    #undef Py_RETURN_TRUE
    #undef Py_RETURN_FALSE
    #undef Py_RETURN_NOTIMPLEMENTED
    #define Py_RETURN_NONE return Py_NewRef(Py_None)
    #define Py_RETURN_TRUE return Py_NewRef(Py_True)
    #define Py_RETURN_FALSE return Py_NewRef(Py_False)
    #define Py_RETURN_NOTIMPLEMENTED return Py_NewRef(Py_NotImplemented)
    """

include "dispatch.pyx"
include "buffers.pyx"
include "inputs.pyx"
include "buckets.pyx"
include "tables.pyx"
include "key_index.pyx"
include "storing.pyx"
include "consumers.pyx"
include "splines.pyx"
include "program.pyx"
include "sparse.pyx"
include "packing.pyx"
include "keys.pyx"
include "tallies.pyx"
include "picking.pyx"
include "ranking.pyx"
include "percentiles.pyx"
include "ties.pyx"
include "lanczos.pyx"
include "series.pyx"
include "least_squares.pyx"
include "spreading.pyx"
include "code_sums.pyx"
