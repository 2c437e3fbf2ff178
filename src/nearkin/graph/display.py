"""A graph in a few lines, for a terminal or a notebook."""

from collections.abc import Sequence

from nearkin.display import table
from nearkin.graph import columns
from nearkin.graph.nodes import Nodes, Schema
from nearkin.messages import counted

_MOST_SCHEMAS, _MOST_PROPERTIES, _LONGEST_NAME = 10, 12, 40


def _size(nodes: Nodes) -> str:
    return f"Graph of {counted(len(nodes), 'node')} and {counted(len(nodes.edges), 'edge')}"


def _listed(items: list[str], total: int) -> str:
    return ", ".join(items) + (f" and {total - len(items):,} more" if total > len(items) else "")


def _cut(name: str) -> str:
    return name if len(name) <= _LONGEST_NAME else name[:_LONGEST_NAME] + "..."


def text(nodes: Nodes) -> str:
    names = [repr(_cut(name)) for name in list(nodes.schemas)[:_MOST_SCHEMAS]]
    return f"<{_size(nodes)}: [{_listed(names, len(nodes.schemas))}]>"


def _row(schema: Schema) -> Sequence[str]:
    properties = [
        f"{_cut(name)} ({columns.type_name(values.dtype)})"
        for name, values in list(schema.properties.items())[:_MOST_PROPERTIES]
    ]
    listed = _listed(properties, len(schema.properties))
    return _cut(schema.name), f"{len(schema.positions):,}", listed


def html(nodes: Nodes) -> str:
    rows = [_row(schema) for schema in list(nodes.schemas.values())[:_MOST_SCHEMAS]]
    if more := len(nodes.schemas) - len(rows):
        rows.append([f"and {counted(more, 'more schema')}"])
    return table(_size(nodes), ("Schema", "Nodes", "Properties"), rows)
