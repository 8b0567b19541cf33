"""The regularised ELM: in one batch, online, merged and on Dask."""
