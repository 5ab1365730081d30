"""Type stubs for the compiled extension, whose source and docstrings are in `src/_kernels`."""

from typing import Any

from numpy.typing import NDArray

_Array = NDArray[Any]
# Input arrays of equal length. A pair `(codes, values)` stands for `values[codes]`.
_Inputs = tuple[_Array | tuple[_Array, _Array], ...]

OPCODES: dict[str, int]
SAW_NAN: int
SAW_INFINITY: int
SAW_OVERFLOW: int
SAW_OUTSIDE: int
MAX_SPLINE_DEGREE: int
N_CURVATURE_CLASSES: int
WINDOW_TAPS: int
WINDOW_WIDTH: int
WINDOW_TERMS: int
WINDOW_PIECES: int

def supports_isa(name: str) -> bool: ...
def get_isa() -> str: ...
def set_isa(name: str) -> None: ...
def sparse_products(
    values: _Array,
    columns: _Array,
    row_starts: _Array,
    n_columns: int,
    min_degree: int,
    last_columns: _Array,
    distinct: bool,
    bias: bool,
    data: _Array,
    indices: _Array,
) -> None: ...

class Constants:
    rows: int
    columns: int
    def __init__(self, values: _Array) -> None: ...
    def to_bytes(self) -> bytes: ...

class Curve:
    pieces: Constants
    floor: float
    def __init__(self, pieces: Constants, floor: float) -> None: ...

class KeyIndex:
    def __init__(self, keys: _Array) -> None: ...
    def to_bytes(self) -> bytes: ...

class Packer:
    def __init__(self, indices: _Array, groups: tuple[tuple[int, _Array, _Array], ...]) -> None: ...
    def count(self, block: _Array) -> int: ...
    def pack(
        self, block: _Array, start: int, data: _Array, indices: _Array, row_ends: _Array
    ) -> None: ...

class Piecewise:
    def __init__(self, x: _Array, y: _Array, indexed: bool = True) -> None: ...
    def to_bytes(self) -> bytes: ...

class Program:
    n_inputs: int
    n_outputs: int
    n_made: int
    n_sections: int
    cost: int
    def __init__(
        self, instructions: list[tuple[Any, ...]], breaks: tuple[int, ...] = ()
    ) -> None: ...
    def store(self, inputs: _Inputs, out: _Array, streaming: bool = False) -> int: ...
    def dot(
        self, inputs: _Inputs, weights: _Array, out: _Array, groups: _Array | None = None
    ) -> int: ...
    def project(self, inputs: _Inputs, values: _Array, sums: _Array) -> int: ...

class Recurrence:
    def __init__(self, abc: _Array) -> None: ...
    def sum_at(self, x: float, c: _Array) -> float: ...
    def sum(
        self,
        points: tuple[_Array, ...],
        c: _Array,
        out: _Array,
        sizes: tuple[int, ...] | None = None,
    ) -> bool: ...

def triangulate(
    recurrence: Recurrence,
    degrees: list[int],
    x: _Array,
    y: _Array,
    w: _Array | None,
    triangle: _Array,
) -> None: ...
def back_substitute(triangle: _Array, coef: _Array) -> float: ...
def orthogonalise(basis: _Array, k: int, gram: _Array) -> float: ...
def grid_sums(
    codes: tuple[_Array, ...], sizes: tuple[int, ...], values: _Array, sums: _Array
) -> None: ...
def tally_groups(
    order: _Array,
    stops: _Array,
    values: _Array,
    codes: tuple[_Array, ...],
    sizes: tuple[int, ...],
    tallies: _Array,
) -> list[int]: ...
def backfit(
    codes: _Array,
    curvatures: _Array,
    residuals: _Array,
    effects: _Array,
    precisions: _Array,
    penalty: float,
    longest: float,
) -> None: ...
def blend_pairs(
    values: _Array, pairs: _Array, fractions: _Array, itemsize: int, out: _Array
) -> None: ...
def has_repeats(values: _Array) -> bool: ...
def rejoin_ties(values: _Array, error: float, widest: float, most_variants: int) -> None: ...
def add_squared_jumps(knots: _Array, sums: _Array) -> None: ...
def fill_bins(
    rankings: tuple[Ranking, ...], start: int, stop: int
) -> list[tuple[float, float, int, float, bool]]: ...
def scan(
    tallies: tuple[Tally, ...], columns: _Inputs, weights: tuple[_Array | None, ...]
) -> None: ...
def spread(
    first: tuple[_Array, Constants | None],
    weights: _Array | None,
    partners: tuple[tuple[_Array, Constants | None, _Array], ...],
) -> None: ...

class Sieve:
    n_bins: int
    def __init__(self, levels: tuple[_Array, ...]) -> None: ...
    def bins_of(self, values: _Array, bins: _Array) -> None: ...

class Tally:
    size: int
    has_gaps: bool

class Extent(Tally):
    low: float
    high: float
    weight: float

class CodeCounts(Tally):
    counts: _Array
    def __init__(self, counts: _Array) -> None: ...

class Histogram(Tally):
    bins: _Array
    def __init__(self, sieve: Sieve, bins: _Array) -> None: ...

class Gatherer(Tally):
    found: _Array
    count: int
    def __init__(self, sieve: Sieve, wanted: _Array, found: _Array) -> None: ...

class HatProducts(Tally):
    sums: _Array
    def __init__(self, positions: Piecewise, sums: _Array) -> None: ...

class Ranking:
    crowding: float
    sample: bytes
    def __init__(
        self,
        column: _Array | tuple[_Array, _Array],
        weights: _Array | None,
        bins: _Array,
        copy: _Array | None = None,
    ) -> None: ...
    def use_sieve(self, sieve: Sieve) -> None: ...
    def select(self, positions: _Array | None, out: _Array) -> int: ...
