"""Polynomial families, their Vandermonde matrices, and tabulated curves."""
