"""How each column is treated and which settings are in use, for people to read."""

from nearkin.messages import printable, quote
from nearkin.tables.features import Feature
from nearkin.tables.model import Model
from nearkin.tables.origin import Origin

_HEADINGS = {
    "number": "numbers",
    "date": "dates",
    "list": "lists",
    "text": "categories",
    "boolean": "booleans",
}
_LISTED, _LINE_WIDTH, _MARGIN = 40, 100, 14


def describe(model: Model, origin: Origin | None) -> str:
    classes = f"{len(model.labels):,} class{'es' * (len(model.labels) > 1)}"
    lines = [f"{len(model.classes):,} labelled rows, {classes} of {quote(model.label)}"]
    features, missing = model.features.all, {}
    if origin:
        blank = len(origin.table) - len(model.classes)
        lines[0] = f"{origin.table.name}: {lines[0]}" + f"; {blank:,} without a label" * (blank > 0)
        order = {name: place for place, name in enumerate(origin.table.frame.columns)}
        features, missing = sorted(features, key=lambda each: order[each.name]), origin.missing
    for kind, heading in _HEADINGS.items():
        these = [each for each in features if each.type.kind == kind]
        lines += _listing(heading, [_entry(each, missing.get(each.name, 0)) for each in these])
    if origin:
        lines += _listing("left out", [f"{name} ({why})" for name, why in origin.left_out.items()])
        lines += _listing("row ids", [origin.id_column or "row numbers"])

    k, metric, weights, scale, relevance = model.settings
    settings = {"k": f"k = {k}", "metric": f"{metric} distance", "weights": f"{weights} weights"}
    if model.features.numeric:
        settings["scale"] = "standardised numbers" if scale else "unscaled numbers"
    if relevance:
        settings["relevance"] = "columns weighed by relevance"
    if model.balanced:
        settings["balanced"] = "balanced classes"
    tuned = origin.tuned if origin else []
    lines += _listing("chosen", [text for name, text in settings.items() if name in tuned])
    lines += _listing("fixed", [text for name, text in settings.items() if name not in tuned])
    if model.encoder.relevance is not None:
        ranked = sorted(zip(-model.encoder.relevance, model.features.names, strict=True))
        lines += _listing("relevance", [f"{name} {-weight:.2f}" for weight, name in ranked])
    return "\n".join(map(printable, lines))


def _entry(feature: Feature, missing: int) -> str:
    facts = [f"{feature.type.width:,} long"] if feature.type.width else []
    if feature.type.kind == "text" and feature.categories is not None:
        facts.append(f"{(feature.categories != '').sum():,}")
    if missing:
        facts.append(f"{missing:,} missing")
    return f"{feature.name} ({', '.join(facts)})" if facts else feature.name


def _listing(heading: str, entries: list[str]) -> list[str]:
    """Lines that break only between entries."""
    if len(entries) > _LISTED:
        entries = [*entries[: _LISTED // 4], f"and {len(entries) - _LISTED // 4:,} more"]
    lines: list[str] = []
    for entry in entries:
        if not lines:
            lines.append(f"  {heading}:".ljust(_MARGIN) + entry)
        elif len(lines[-1]) + len(entry) + 3 > _LINE_WIDTH:
            lines[-1] += ","
            lines.append(" " * _MARGIN + entry)
        else:
            lines[-1] += f", {entry}"
    return lines
