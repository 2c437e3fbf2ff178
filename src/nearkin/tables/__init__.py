"""Tables as people keep them: column roles, encoding, settings, and the reasons for a label."""

from nearkin.tables.classifier import TableClassifier

__all__ = ["TableClassifier"]
