"""Declaring an estimator: its constructor, and the descriptions that it shares with others."""

import re
from dataclasses import dataclass
from textwrap import dedent, indent
from typing import TypeVar, dataclass_transform

T = TypeVar("T")

_ENTRIES = dedent("""
    n_neurons : int or "auto", default="auto"
        The size of the hidden layer. "auto" is one neuron for each distinct row up to 1,000,
        rising to 2,000 at 4,000 rows. Fitting costs about ``n_rows * n_neurons**2``.
    activation : str, callable or tuple of these, default="gaussian"
        Of the distance to a centre: "gaussian" or "multiquadric". Of ``w·x + b``: "sigmoid",
        "tanh", "relu", "square", "fourier", "step", or a function applied to each element of an
        array. A tuple splits the neurons evenly, except that "linear" is one direct link a column,
        as in an RVFL network, which lets the layer follow a trend.
    init : {"auto", "data", "gaussian", "uniform", "orthogonal"} or pair of arrays, default="auto"
        "data" centres neurons on training rows, or points them from one row to another.
        "gaussian" draws weights of variance ``1 / n_columns``. "uniform" draws every parameter
        from U[0, 1]. "auto" draws centres among the rows but on none, unless `store_rows`
        is set, and other neurons as "gaussian" does or, above 32 columns, as random
        orthogonal blocks that are quick to multiply by. "orthogonal" draws orthonormal weights,
        and biases of length 1 in all. Your own ``(weights, biases)`` are as in `HiddenLayer`.
    scaling : {"auto", "standard", "minmax", "common", None}, default="auto"
        How columns are scaled. "common" centres them and divides all by one number. "auto" is
        "common" for many columns of similar range, such as pixels, and otherwise "standard",
        except that columns of two values are divided by their range.
    width : float, default=1.0
        Stretches every neuron: above 1 is smoother, below 1 sharper.
    hidden_layer : HiddenLayer, optional
        Replaces the layer's own parameters. A fitted layer is used as it is; wrap it in
        scikit-learn's `FrozenEstimator` so that `clone` keeps it.
    alpha : float, list of floats or "auto", default="auto"
        The penalty α in ``‖Hβ − Y‖² + α‖β‖²``. Among several, or with "auto", the least
        leave-one-out error wins. 0 gives the least-squares solution of least norm.
    fit_intercept : bool, default=True
        Whether to add an unpenalised constant. False is the papers' formula exactly.
    precision : {"auto", "float32", "float64"}, default="auto"
        The type in which hidden outputs are computed. "auto" is float64 for small problems, and
        otherwise float32, summed as integers if the backend can, unless rounding would limit α.
    forgetting : float or "auto", default=1.0
        Each new row multiplies the weight of all earlier ones by this, so the model follows a
        drifting stream with a memory of about ``1 / (1 - forgetting)`` rows. "auto" mixes several
        memories by their recent errors, on a small layer, and takes missing values.
    class_weight : dict or "balanced", optional
        Multiplies each row's weight by that of its class. It shifts the probabilities too.
    encoding : {"one_hot", "single"}, default="one_hot"
        For more than two classes: an output for each, or one output that the nearest class
        number wins, which suits only ordered classes.
    kernel : str or callable, default="rbf"
        Any of scikit-learn's names ("rbf", "laplacian", "poly", "linear", "precomputed" and so
        on), "matern" (ν = 3/2), "exponential" (``exp(−γ‖x − y‖₂)``), or a function of two
        matrices or of two rows.
    gamma : float or "auto", default="auto"
        The kernel's inverse width, applied to the scaled columns. "auto" chooses it by
        leave-one-out error.
    degree : float, default=3
        The degree of the polynomial kernel.
    coef0 : float, default=1
        The constant in the polynomial and sigmoid kernels.
    n_neighbors : int or "auto", default="auto"
        Rows that each row is linked to in the graph. "auto" is 5, or fewer on tiny tables.
    affinity : {"heat", "binary"}, matrix or callable, default="heat"
        The weights of the links, as in `elmwood.spectral.neighbor_graph`; or a precomputed
        symmetric graph of the training rows; or a function from rows to their graph.
    graph_ : sparse array of shape (n_graph_rows, n_graph_rows)
        The graph, if one was needed.
    graph_rows_ : ndarray of shape (n_graph_rows,)
        The training rows that are its nodes: all of them up to 30,000, and then a sample.
    n_interactions : int or "auto", default="auto"
        The most pairs of columns that get a joint effect. "auto" is 25, and 25 more among
        categories of many levels. Only pairs that the data support are kept.
    monotonic_cst : dict or array-like of shape (n_columns,), optional
        For numeric columns, by name or in order: 1 if the output must never fall as the column
        rises, -1 if it must never rise, and 0 if it is free. For two classes the output is the
        probability of `pos_label`.
    threshold : float, "f1" or dict, optional
        The probability from which `pos_label` is predicted. "f1", or costs such as
        ``{"false_positive": 1, "false_negative": 5}``, choose it on held-out rows. By default the
        likeliest class is predicted. Probabilities stay as they are.
    pos_label : label, optional
        The class that `threshold` is for. Of two, it is ``classes_[1]`` by default.
    cv : int, splitter or list of (train, test) arrays, optional
        How rows are held out to tune, calibrate and size intervals, as in scikit-learn's searches.
        Use `TimeSeriesSplit` for rows in time order. By default rows leave one at a time, each with
        its copies and near-copies, or else by the `groups` of `fit`.
    store_rows : bool, default=False
        Whether the model's file and ONNX graph may hold training rows, and what is known of single
        ones. True can be a few per cent more accurate.
    keep_outliers : bool, default=False
        By default a few targets that lie far beyond the others' tail, such as 9999, are set aside
        with a warning, unless a column explains them. True fits every row.
    loss : {"auto", "squared_error", "poisson", "gamma", "tweedie"}, default="auto"
        "poisson" suits counts, "gamma" positive amounts, and "tweedie" amounts with many zeros.
        Their effects multiply. "auto" is for the least squared error or, with an `exposure`,
        "poisson" for counts and "tweedie" for other amounts.
    power : float, default=1.5
        For "tweedie": the power of the mean that the variance follows, from 1 to 2.
    exposure : str or int, optional
        The name or position of a column of X, such as years insured, to which the prediction is
        proportional. The target is the total over it.
    threshold_ : float or None
        The threshold in use: 0.5 for two classes, unless another was asked for.
    standard_error_ : float
        The standard error of that figure.
    estimated_for_ : str
        The rows that it stands for, such as "new groups".
    feature_importances_ : ndarray of shape (n_features_in_,)
        The mean square of each column's contributions in `explain`, as shares that sum to 1.
    device : str, optional
        A PyTorch device, such as "cuda", on which to compute features and factor matrices. The
        rows stay in host memory, and the fitted model holds only NumPy arrays.
    n_jobs : int, optional
        Threads to use. By default every core, within any limit set on BLAS. The result does not
        depend on it.
    verbose : bool, default=False
        Whether to show progress on standard error.
    random_state : int, RandomState or Generator, optional
        Makes the fit repeatable.
    alpha_ : float
        The penalty that was used.
    alphas_ : ndarray of shape (n_candidates,)
        The penalties compared, unless `alpha` was one number.
    loo_errors_ : ndarray of shape (n_candidates,)
        The leave-one-out mean squared error of each, in the targets' units squared. A classifier's
        outputs are first clipped to the range of its class codes. From moments alone (a long
        stream, a merge or Dask), it is estimated by generalised cross-validation.
    coef_ : ndarray of shape (n_outputs, n_features) or (n_features,)
        The output weights. They belong to neurons or kernels, so `RFE` and `SelectFromModel` must
        not take them for the columns'.
    intercept_ : ndarray of shape (n_outputs,) or float
        The constant added to each output.
    classes_ : ndarray of shape (n_classes,)
        The class labels, sorted.
    hidden_layer_ : HiddenLayer
        The fitted layer.
    gamma_ : float
        The inverse width that was used.
    n_features_in_ : int
        The number of columns seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if `X` was a data frame.
""")

_SHARED = {entry.split()[0]: entry for entry in re.findall(r"^\w.*\n(?: .*\n)+", _ENTRIES, re.M)}


@dataclass_transform(eq_default=False)
def estimator(cls: type[T]) -> type[T]:
    """Make a class's fields the parameters of its constructor, which only stores them.

    Each docstring line of the form ``{name, name}`` becomes those shared entries.
    """

    def expand(line: re.Match[str]) -> str:
        return indent("".join(_SHARED[name] for name in line[2].split(", ")), line[1])

    cls.__doc__ = re.sub(r"^( *)\{([\w, ]+)\}\n", expand, cls.__doc__ or "", flags=re.M)
    return dataclass(eq=False, repr=False)(cls)
