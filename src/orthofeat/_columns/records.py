"""`Record`, the base class that stores fitted columns, bases and mappings as plain data."""

from dataclasses import dataclass, fields
from typing import Any, ClassVar


@dataclass(frozen=True, eq=False)
class Record:
    """A dataclass that is pickled as a dict, under the `kind` given in its class statement.

    Kinds and field names belong to the pickle format; classes and modules are free to move.
    """

    kind: ClassVar[str]

    def __init_subclass__(cls, kind: str | None = None) -> None:
        if kind is not None:
            cls.kind = kind

    def to_state(self) -> dict[str, Any]:
        """Return the kind and the fields as a dict, in which nested records are dicts too."""
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        plain = {k: v.to_state() if isinstance(v, Record) else v for k, v in values.items()}
        return {"kind": self.kind, **plain}

    def __getstate__(self) -> dict[str, Any]:
        """Return only the fields, so that cached kernel tables are not sent to Dask's workers."""
        return {field.name: getattr(self, field.name) for field in fields(self)}
