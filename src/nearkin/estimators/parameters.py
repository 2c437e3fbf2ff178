"""What `help` says of the parameters that the estimators share."""

from nearkin.docstrings import documented

_PARAMETERS = """
n_neighbors : int
    How many training rows are a row's neighbours. Of equally near ones, the earlier come first.
radius : float
    Training rows up to this far away, inclusive, are a row's neighbours.
weights : {"uniform", "distance", "softmax"} or function of the distances
    How much a neighbour counts: 1, 1 / distance, or exp(-distance / `temperature`).
algorithm : {"auto", "ball_tree", "kd_tree", "brute"}
    Checked against the metric as in scikit-learn, and then ignored.
leaf_size : int
    Ignored.
p : float
    The power of the Minkowski metric: 1 is Manhattan, and 2 Euclidean.
metric : str, DistanceMetric or function
    Any that scikit-learn takes. Those of `Index` are fast, and others measure every pair.
metric_params : dict, optional
    Further arguments of the metric.
n_jobs : int, optional
    The most threads to use. By default, one for each core.
ties : {"lowest", "nearest"}
    Whether a tied vote goes to the lowest label, or to the one with the nearest neighbour.
class_weight : "balanced", dict or list of dicts, optional
    Multiplies each neighbour's weight. "balanced" gives every class the same total, a dict maps
    labels to weights, and a list has one for each output.
temperature : float
    The distance over which softmax weights fall by a factor of e.
mode : {"distance", "connectivity"}
    Whether the graph holds distances or ones.
outlier_label : label, list of labels or "most_frequent", optional
    What a row with no neighbour gets, for each output. By default such a row is an error.
"""
_ARGUMENTS = """
X : array, data frame, sparse array or Dask array, of shape (rows, columns)
    The rows. In a search or a prediction, None stands for the training rows, each without itself.
y : array of shape (rows,) or (rows, outputs)
    Their labels or quantities, where the estimator uses any.
classes : array, optional
    Labels to know before any row has them.
groups : array of shape (rows,), optional
    Rows with the same value are held out together.
n_neighbors : int, optional
    In place of the estimator's.
radius : float or array of shape (rows,), optional
    In place of the estimator's.
return_distance : bool
    Whether to give the distances as well as the rows' numbers.
sort_results : bool
    Whether to put the nearest first.
mode : {"connectivity", "distance"}
    Whether the graph holds ones or distances.
"""

lookalike = documented(_PARAMETERS, _ARGUMENTS)
choosing = documented(
    _PARAMETERS
    + """
n_neighbors : int or sequence of int, optional
    The values of k to try. By default 1 to 50, less those too large for the data.
weights : str, function or sequence of them
    The weightings to try, each as for `KNeighborsClassifier`.
metric : str, DistanceMetric, function or sequence of them
    The metrics to try. Each takes one search.
scoring : str or function, optional
    A scikit-learn scorer, applied to all the left-out predictions together. By default, accuracy.
sample_rows : int or None
    With more rows, a sample of this many is scored against all the rows. None scores every row.
random_state : int or RandomState
    Seeds that sample.
""",
    _ARGUMENTS,
)
learning = documented(
    _PARAMETERS
    + """
n_neighbors : int, optional
    How many rows vote. By default it is chosen. Giving it asks for plain kNN, unless `learn`.
learn : bool, optional
    Whether to learn the distance. By default it is learnt wherever that wins on held-out rows.
categorical : list of column names or numbers, optional
    Columns of numbers that are codes.
balanced : bool
    Whether to give every class the same total weight.
""",
    _ARGUMENTS
    + """
X : array or data frame, of shape (rows, columns)
    Numbers, which may be NaN, or in a frame also categories, dates, text and embeddings.
y : array of shape (rows,)
    The rows' labels or quantities.
""",
)
