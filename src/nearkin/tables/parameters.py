"""What `help` says of the parameters that the table models share."""

from nearkin.docstrings import documented

table_model = documented(
    """
label : str
    The column to predict. Rows where it is blank are not learnt from.
features : list of str, optional
    Use only these columns. By default ids, constants and text that says nothing about the label
    are left out.
ignore : list of str
    Leave these columns out.
categorical : list of str
    Treat these columns as categories, such as numeric codes.
id : str, optional
    The column that names the rows.
group : str, optional
    Rows that share this column's value are left out together in tuning and scoring.
blank : str or list of str, optional
    The labels, besides empty ones, that mean "no label".
learn : bool, optional
    Whether to learn the distance. By default it is learnt wherever that wins on held-out rows,
    unless one of the next five is given. Those that are not are then tuned.
k : int, optional
    How many rows vote. With it, every neighbour and every column counts alike by default.
metric : {"euclidean", "manhattan", "cosine", "chebyshev", "hamming"}, optional
    The distance of plain kNN.
weights : {"uniform", "distance", "softmax"}, optional
    How much a neighbour counts: 1, 1 / distance, or exp(-distance / 0.07).
scale : bool, optional
    Whether to standardise the numbers.
relevance : bool, optional
    Whether to weigh columns by what they say about the label.
balanced : bool
    Whether every class gets the same total weight.
task : {"classify", "regress"}, optional
    "classify" lets a `TableClassifier` take numbers as classes even if they look like a quantity.
n_jobs : int, optional
    The most threads to use. By default, one for each core.
""",
    """
data : path, pandas, Polars or Arrow frame, list of dicts, or nearkin.files.Table
    The rows, with their columns in any order. A frame that is returned is pandas if this is, and
    otherwise Polars.
test : table, optional
    Labelled rows, in any form that `fit` takes.
record : dict or pandas row
    A value, or None, for each column in use.
neighbors : bool
    Add the neighbours' ids, nearest first.
probabilities : bool
    Add a column `p_<class>` for each class.
min_share : float
    Leave a prediction blank if its `vote_share` is less.
progress : function, optional
    Called, from any thread, with each number of rows that are finished.
""",
)
