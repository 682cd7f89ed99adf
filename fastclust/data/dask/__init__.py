"""Rows in a Dask collection. Imported only when one is passed."""
