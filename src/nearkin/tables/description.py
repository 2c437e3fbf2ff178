"""How each column is treated and which settings are in use, for people to read."""

from nearkin.columns.features import Feature
from nearkin.messages import counted, option, printable, quote
from nearkin.predict.predictor import Predictor
from nearkin.tables.fitted import SAVED, Fitted

_HEADINGS = {
    "number": "numbers",
    "date": "dates",
    "place": "places",
    "list": "lists",
    "category": "categories",
    "boolean": "booleans",
    "text": "texts",
}
_LISTED, _LINE_WIDTH, _MARGIN = 10, 100, 14


def describe(fitted: Fitted) -> str:
    study, predictor = fitted.study, fitted.predictor
    table, labels, rows = study.table, predictor.labels, predictor.model.row_count
    what = "the quantity" if labels is None else f"{counted(len(labels), 'class', 'classes')} of"
    lines = [f"{rows:,} labelled rows, {what} {quote(study.label)}"]
    features, is_saved = predictor.features.all, table.name == SAVED
    if not is_saved:
        blank = len(table) - rows
        lines[0] = f"{table.name}: {lines[0]}" + f"; {blank:,} without a label" * (blank > 0)
        order = {name: place for place, name in enumerate(table.frame.columns)}
        features = sorted(features, key=lambda each: order[each.name])
    if study.task_by_evidence:
        taken, other = (
            ("a quantity", "classify") if labels is None else ("class numbers", "regress")
        )
        lines += _listing("task", [f"taken as {taken}; {option('task', other)} overrules that"])
    for role, heading in _HEADINGS.items():
        these = [each for each in features if each.role == role]
        lines += _listing(
            heading, [_entry(each, study.missing.get(each.name, 0)) for each in these]
        )
    if not is_saved:
        lines += _listing("left out", [f"{name} ({why})" for name, why in study.left_out.items()])
        lines += _listing("row ids", [fitted.id_column or "row numbers"])
    if predictor.copied:
        lines += _listing(
            "repeats",
            [
                f"{counted(predictor.copied, 'row is a copy', 'rows are copies')}, "
                "so scores are on rows not seen before"
            ],
        )
    lines += _settings(predictor)
    for _, share, without in predictor.answerers()[1:]:
        text = f"{share:.0%} of the rows to predict get a model without {' and '.join(without)}"
        lines += _listing("gaps", [text] * (share > 0))
    if predictor.expected:
        lines += _listing("expected", [str(predictor.expected)])
    return "\n".join(map(printable, lines))


def _settings(predictor: Predictor) -> list[str]:
    k, metric, weights, scale, relevance, learn = predictor.settings
    settings = {"k": f"k = {k}", "metric": f"{metric} distance", "weights": f"{weights} weights"}
    if learn:
        settings = {
            "learn": "a learned distance",
            "k": settings["k"],
            "weights": settings["weights"],
        }
    elif predictor.features.numeric:
        settings["scale"] = "standardised numbers" if scale else "unscaled numbers"
    if relevance:
        settings["relevance"] = "columns weighed by relevance"
    if predictor.balanced:
        settings["balanced"] = "balanced classes"
    lines = _listing("chosen", [text for name, text in settings.items() if name in predictor.tuned])
    lines += _listing(
        "fixed", [text for name, text in settings.items() if name not in predictor.tuned]
    )
    if learn or "k" in predictor.tuned:
        ranked = [each for each in importance(predictor).items() if each[1] >= 0.005]
        lines += _listing("importance", [f"{name} {share:.0%}" for name, share in ranked], most=15)
    if relevance:
        factors = sorted(
            zip(-predictor.model.transform.relevance, predictor.features.names, strict=True)
        )
        lines += _listing("relevance", [f"{name} {-factor:.2f}" for factor, name in factors])
    return lines


def importance(predictor: Predictor) -> dict[str, float]:
    """Each column's share of the distance between two rows, the largest first."""
    shares = predictor.model.transform.overall(predictor.model.index)
    pairs = zip((each.title for each in predictor.features.all), shares.tolist(), strict=True)
    return dict(sorted(pairs, key=lambda pair: -pair[1]))


def _entry(feature: Feature, missing: int) -> str:
    facts = [f"{feature.type.width:,} long"] if feature.type.width else []
    if feature.role == "category" and feature.categories is not None:
        facts.append(f"{(feature.categories != '').sum():,}")
    name = " and ".join(part.name for part in feature.parts)
    if missing:
        facts.append(f"{missing:,} missing")
    return f"{name} ({', '.join(facts)})" if facts else name


def _listing(heading: str, entries: list[str], most: int = 40) -> list[str]:
    """Lines that break only between entries."""
    if len(entries) > most:
        entries = [*entries[:_LISTED], f"and {len(entries) - _LISTED:,} more"]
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
