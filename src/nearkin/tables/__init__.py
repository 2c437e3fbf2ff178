"""Tables as people keep them: the columns that predictions add, and the reasons for them."""

from nearkin.tables.base import TableModel
from nearkin.tables.models import TableClassifier, TableRegressor

__all__ = ["TableClassifier", "TableModel", "TableRegressor"]
