"""The kernel extreme learning machine that keeps only its support rows."""

from dataclasses import KW_ONLY
from typing import Any

from elmwood._core.estimator.declaration import estimator
from elmwood._core.estimator.targets import Classifier
from elmwood._core.ridge.problem import Fit, Problem
from elmwood._models.kernel.estimators import KernelEstimator
from elmwood._models.variants.support import fit_sparse
from elmwood._utils.options import check_count, check_number


@estimator
class SparseELMClassifier(KernelEstimator, Classifier):
    """A kernel classifier under the hinge loss, which keeps only the rows near a boundary.

    It never holds the whole kernel matrix. Each class is fitted against the rest. The intercept is
    a constant 1 added to the kernel, and so is penalised. The kernel must be positive
    semi-definite.

    Parameters
    ----------
    {kernel, gamma, degree, coef0, scaling}
    alpha : float, list of floats or "auto", default="auto"
        The penalty α in ``Σ max(0, 1 − y f(x)) + α‖f‖² / 2``, which is ``1 / C`` of an SVM. Among
        several, or with "auto", the least leave-one-out error of the exact kernel model on up to
        1,500 rows wins.
    max_iter : int, default=1000
        The most working sets, of up to 4,000 rows each, to solve for one class.
    tol : float, default=0.001
        The largest error allowed in any row's margin.
    {class_weight, n_jobs, verbose}

    Attributes
    ----------
    support_ : ndarray of shape (n_support,)
        The positions of the training rows kept. Of identical rows, it names the first.
    n_iter_ : int
        The most working sets that any class took.
    {classes_, gamma_, alpha_, coef_, intercept_, n_features_in_, feature_names_in_}

    Examples
    --------
    >>> from sklearn.datasets import load_breast_cancer
    >>> from elmwood import SparseELMClassifier
    >>> X, y = load_breast_cancer(return_X_y=True)
    >>> model = SparseELMClassifier().fit(X[:400], y[:400])
    >>> len(model.support_) < 100, model.score(X[400:], y[400:]) > 0.95
    (True, True)
    """

    _: KW_ONLY
    max_iter: int = 1000
    tol: float = 0.001
    class_weight: Any = None

    def _solve(self, problem: Problem) -> Fit:
        max_iter = check_count("max_iter", self.max_iter)
        tol = check_number("tol", self.tol, at_least=1e-6)
        fit, self.support_, self.n_iter_ = fit_sparse(self._spec(), problem, max_iter, tol)
        return fit
