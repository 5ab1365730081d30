"""Dask collections as input. Imported only when one is passed."""
