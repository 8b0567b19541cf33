"""What each level of effort may spend."""

from dataclasses import dataclass, replace

# Above this many columns, forming a kernel costs more than factoring it, and L1 distances, which
# are no matrix product, cost too much.
WIDE = 150


@dataclass(frozen=True)
class Effort:
    """Sizes in rows, and counts of things tried."""

    one_cell: int  # up to this many rows are solved as one
    own_rows: int  # rows whose nearest cell is a given one, on average
    cell_rows: int  # rows that a cell learns from, its neighbours' included
    selection_rows: int
    rounds: int  # of reweighting the columns
    local_rounds: int  # of the same within cells
    steps: int  # in the first stage
    trial_cells: int  # cells on which kernels are compared
    trial_rows: int
    kernels: tuple[str, ...]
    n_kernels: int  # kernels kept

    def for_width(self, n_columns: int) -> "Effort":
        """Return the effort for a table of this width."""
        if n_columns <= WIDE:
            return self
        # In many dimensions most rows lie near a cell's edge, so cells must be larger.
        return replace(
            self,
            one_cell=max(self.one_cell, 3 * self.cell_rows) + self.own_rows,
            own_rows=5 * self.own_rows // 2,
            cell_rows=3 * self.cell_rows,
            trial_cells=1,
            kernels=tuple(name for name in self.kernels if name != "laplacian"),
            n_kernels=max(1, self.n_kernels - 2),
        )


_KERNELS = ("exponential", "laplacian", "matern", "rbf")

EFFORTS = {
    "fast": Effort(1200, 600, 800, 700, 3, 0, 500, 1, 480, _KERNELS[1:3], 2),
    "balanced": Effort(3000, 1000, 2000, 1500, 7, 2, 700, 3, 1300, _KERNELS, 3),
    "best": Effort(6000, 1500, 4000, 3000, 10, 4, 1500, 4, 2500, _KERNELS, 4),
}
