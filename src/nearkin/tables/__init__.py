"""Tables as people keep them: the columns that predictions add, and the reasons for them."""

from nearkin.tables.models import TableClassifier, TableModel, TableRegressor

__all__ = ["TableClassifier", "TableModel", "TableRegressor"]
