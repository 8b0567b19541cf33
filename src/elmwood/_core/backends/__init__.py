"""Where the work runs. A backend computes blocks of rows; threads and Dask only deal them out."""
