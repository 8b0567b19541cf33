"""The matrix product that every feature map begins with."""

from scipy import sparse

from elmwood._core.linalg.devices import Block, beside, library_of, on_host
from elmwood._utils.matrices import dense, product_into
from elmwood._utils.types import Matrix


def fill_products(rows: Matrix, others: Matrix, out: Block) -> Block:
    """Write the inner products of two matrices on the host into `out`, wherever that lies."""
    if on_host(out):
        return product_into(rows, others, out)
    if sparse.issparse(rows) or sparse.issparse(others):
        out[...] = beside(out, dense(rows @ others.T))
        return out
    return library_of(out).matmul(beside(out, rows), beside(out, others).T, out=out)
