"""A graph in a few lines, for a terminal or a notebook."""

from html import escape

from nearkin.graph import columns
from nearkin.graph.nodes import Nodes, Schema
from nearkin.messages import counted, printable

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


def _row(schema: Schema) -> str:
    properties = [
        f"{_cut(name)} ({columns.type_name(values.dtype)})"
        for name, values in list(schema.properties.items())[:_MOST_PROPERTIES]
    ]
    listed = _listed(properties, len(schema.properties))
    cells = _cut(schema.name), f"{len(schema.positions):,}", listed
    return f"<tr>{''.join(f'<td>{escape(printable(cell))}</td>' for cell in cells)}</tr>"


def html(nodes: Nodes) -> str:
    rows = [_row(schema) for schema in list(nodes.schemas.values())[:_MOST_SCHEMAS]]
    if more := len(nodes.schemas) - len(rows):
        rows.append(f'<tr><td colspan="3">and {counted(more, "more schema")}</td></tr>')
    header = "<thead><tr><th>Schema</th><th>Nodes</th><th>Properties</th></tr></thead>"
    table = f"<table>{header}<tbody>{''.join(rows)}</tbody></table>" if rows else ""
    # The classes keep a notebook from typesetting names that hold dollar signs.
    return f'<div class="tex2jax_ignore mathjax_ignore"><p>{_size(nodes)}</p>{table}</div>'
