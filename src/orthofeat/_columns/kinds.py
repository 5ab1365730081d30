"""The registry of column, basis and mapping classes, by the `kind` that names each in pickles."""

from typing import Any

from orthofeat._columns.bases import EmpiricalBasis, FamilyBasis, HarmonicBasis, ZeroBasis
from orthofeat._columns.categorical import CategoryColumn
from orthofeat._columns.cycles import CycleColumn
from orthofeat._columns.derived import DerivedColumn
from orthofeat._columns.gaps import GapColumn
from orthofeat._columns.lookups import LookupColumn
from orthofeat._columns.mappings import DistributionCdf, Identity, MinMax, QuantileCdf, SmoothCdf
from orthofeat._columns.numeric import EmptyColumn, NumberColumn
from orthofeat._columns.records import Record
from orthofeat._columns.temporal import TimeColumn

_CLASSES: dict[str, type[Record]] = {
    cls.kind: cls
    for cls in (
        *(CategoryColumn, CycleColumn, DerivedColumn, GapColumn, LookupColumn),
        *(EmptyColumn, NumberColumn, TimeColumn),
        *(EmpiricalBasis, FamilyBasis, HarmonicBasis, ZeroBasis),
        *(DistributionCdf, Identity, MinMax, QuantileCdf, SmoothCdf),
    )
}


def record_from_state(state: dict[str, Any]) -> Any:
    """Rebuild a record from the result of `Record.to_state`.

    Every nested dict is read as a record, so no field of a record may itself be a dict.
    """
    fields = {k: record_from_state(v) if type(v) is dict else v for k, v in state.items()}
    return _CLASSES[fields.pop("kind")](**fields)
