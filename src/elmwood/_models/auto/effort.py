"""What a fit is asked for, and what each level of effort may spend."""

from dataclasses import dataclass, replace

from elmwood._models.additive.families import LossChoice
from elmwood._tabular.encoding import Encoding
from elmwood._utils.types import Array

# Above this many columns, forming a kernel costs more than factoring it, and L1 distances, which
# are no matrix product, cost too much.
WIDE = 150


@dataclass(frozen=True)
class Budget:
    """For one set of kernels: sizes in rows, and counts of things tried."""

    one_cell: int  # up to this many rows are solved as one
    own_rows: int  # rows whose nearest cell is a given one, on average
    cell_rows: int  # rows that a cell learns from, its neighbours' included
    trial_cells: int  # neighbourhoods on which kernels are compared
    trial_rows: int
    kernels: tuple[str, ...]
    n_kernels: int  # kernels kept
    selection_rows: int = 0
    rounds: int = 0  # of reweighting the columns
    local_rounds: int = 0  # of the same within neighbourhoods

    def shrunk(self, share: float) -> "Budget":
        """Return the budget whose cells cost about this share as much for each centre."""
        own_rows, cell_rows = (int(share**0.5 * each) for each in (self.own_rows, self.cell_rows))
        return replace(self, own_rows=own_rows, cell_rows=cell_rows)

    def for_width(self, n_columns: int) -> "Budget":
        """Return the budget for a table of this width."""
        if n_columns <= WIDE:
            return self
        # In many dimensions most rows lie near a cell's edge, so cells must be larger.
        return replace(
            self,
            one_cell=max(self.one_cell, 3 * self.cell_rows) + self.own_rows,
            own_rows=5 * self.own_rows // 2,
            cell_rows=3 * self.cell_rows,
            trial_cells=1,
            trial_rows=3 * self.trial_rows // 2,
            kernels=tuple(name for name in self.kernels if name != "laplacian"),
            n_kernels=max(1, self.n_kernels - 2),
        )


@dataclass(frozen=True)
class Effort:
    """The budgets of the two sets of kernels, and what it takes to spend them."""

    searched: Budget  # on the columns, with weights that a search finds
    guided: Budget  # on the additive model's score, and the columns that it leans on
    least_gain: float  # the share of the additive model's squared error that a pilot must save
    both: bool = False  # whether to fit both sets, and not only the more promising
    plain_rows: int = 0  # up to which nested cross-validation also tries a plain kernel


@dataclass(frozen=True, eq=False)
class Options:
    """An estimator's parameters once they are checked, and how its table was encoded."""

    effort: Effort
    encoding: Encoding
    signs: Array  # of the features' monotone constraints
    store_rows: bool
    loss: LossChoice
    idle: tuple[int, ...] = ()  # features that number the rows, and were found to tell nothing


_KERNELS = ("exponential", "laplacian", "matern", "rbf")

EFFORTS = {
    "fast": Effort(
        Budget(1200, 600, 800, 1, 640, _KERNELS[1:3], 2, 700, 3),
        Budget(800, 450, 620, 1, 620, _KERNELS[1:2], 1),
        least_gain=0.08,
    ),
    "balanced": Effort(
        Budget(3000, 1000, 2000, 3, 1000, _KERNELS, 3, 1500, 6, 3),
        Budget(1500, 650, 1100, 3, 700, _KERNELS[1:3], 2),
        least_gain=0.002,
        plain_rows=1000,
    ),
    "best": Effort(
        Budget(6000, 1500, 4000, 4, 2000, _KERNELS, 4, 3000, 10, 4),
        Budget(4000, 1200, 2500, 4, 1300, _KERNELS[:3], 2),
        least_gain=0.0005,
        both=True,
        plain_rows=4000,
    ),
}
