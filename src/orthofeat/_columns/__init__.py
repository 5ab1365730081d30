"""Fitted columns, with one subclass of `Column` for each kind of column.

A `Column` (``column.py``) lists its terms, writes their kernel instructions and describes itself.
It holds a `ColumnBasis` (``bases.py``), which defines its polynomials, often through a
`ColumnMapping` (``mappings.py``). The functions that fit these return an `Inquiry`: a generator
that yields queries about the rows and is sent their answers.
"""
