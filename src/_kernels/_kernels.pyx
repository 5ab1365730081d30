# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True
# cython: initializedcheck=False, auto_pickle=False, freethreading_compatible=True
"""The compiled half of orthofeat: one extension, made of the files included here.

Kernels hold no policy and give no advice, but they trust nobody with memory: tables
are copied and checked when they are built, and buffers when they are passed.

Nothing relies on the GIL. Tables and programs never change once they are built, and each call
has scratch memory of its own. A tally does change, and belongs to one thread at a time.
"""

include "dispatch.pyx"
include "buffers.pyx"
include "inputs.pyx"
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
include "lanczos.pyx"
include "series.pyx"
include "least_squares.pyx"
include "spreading.pyx"
include "code_sums.pyx"
