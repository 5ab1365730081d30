"""Fitted parts as plain data, for pickles."""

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
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        parts = {k: v.to_state() if isinstance(v, Record) else v for k, v in values.items()}
        return {"kind": self.kind, **parts}

    def __getstate__(self) -> dict[str, Any]:
        """For Dask's workers: without the kernel's tables, which are cached beside the fields."""
        return {field.name: getattr(self, field.name) for field in fields(self)}
