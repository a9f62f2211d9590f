"""Drawings of graphical models, in the shapes that textbooks use."""

import textwrap
from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from typing import Any

import networkx as nx
from matplotlib.figure import Figure

from pgm_suite.errors import TooLargeError
from pgm_suite.plots.canvas import FONT_SIZE, Canvas, Node, Shape
from pgm_suite.plots.figures import COLOURS, INK
from pgm_suite.plots.layout import Edge, Layout, Point, free, layered, spaced

MOST_NODES = 500
MOST_EDGES = 2000
PAINTS = {
    "chance": ("#E6F1F8", COLOURS[0]),
    "decision": ("#FDF1D6", "#B87F00"),
    "utility": ("#DFF3EC", COLOURS[2]),
    "factor": (INK, INK),
    "text": ("none", "none"),
    "observed": ("#D4D4D4", "#555555"),
    "highlighted": ("#FBDDC6", COLOURS[5]),
}
_SUBSCRIPTS = str.maketrans("0123456789", "₀₁₂₃₄₅₆₇₈₉")


def draw_graph(
    nodes: Iterable[Hashable],
    edges: Iterable[Edge],
    *,
    directed: bool = True,
    shapes: Mapping[Any, Shape] | None = None,
    observed: Collection[Hashable] = (),
    highlighted: Collection[Hashable] = (),
    labels: Mapping[Any, str] | None = None,
    edge_labels: Mapping[Any, str] | None = None,
    dashed: Sequence[Edge] = (),
    positions: Mapping[Any, Point] | None = None,
    across: bool = False,
) -> Figure:
    """Any graph. Nodes are ovals unless `shapes` says otherwise, and grey if `observed`.

    An acyclic directed graph is drawn in layers, down the page or `across` it. `positions` are
    (x, y) pairs in any unit, with y upwards; edges bend around the nodes in their way.
    """
    edges = list(edges)
    names = list(dict.fromkeys([*nodes, *(name for edge in edges for name in edge)]))
    require_drawable(len(names), len(edges))
    words = {name: (labels or {}).get(name, wrapped(name)) for name in names}
    boxes = {name: Node.around((shapes or {}).get(name, "chance"), words[name]) for name in names}
    layout = arrange(boxes, edges, directed, positions, across)

    canvas = Canvas(boxes, layout)
    for name, node in boxes.items():
        paint = "observed" if name in observed else node.shape
        canvas.outline(name, *PAINTS["highlighted" if name in highlighted else paint])
        x, y = layout.centres[name]
        if node.shape != "factor":
            canvas.write((x, y), words[name])
        elif labels and name in labels:
            canvas.write((x, y + 0.22), words[name], FONT_SIZE - 1)
    canvas.connect(edges, directed, dashed, edge_labels)
    return canvas.finish()


def draw_influence_diagram(
    parents: Mapping[Any, Sequence[Hashable]],
    decisions: Collection[Hashable],
    utilities: Collection[Hashable],
    observed: Collection[Hashable] = (),
) -> Figure:
    """Ovals for chance, boxes for decisions, diamonds for utilities; dashes for what is seen."""
    edges = edges_of(parents)
    shapes: dict[Hashable, Shape] = dict.fromkeys(decisions, "decision")
    shapes.update(dict.fromkeys(utilities, "utility"))
    seen = [edge for edge in edges if edge[1] in decisions]
    return draw_graph(parents, edges, shapes=shapes, observed=observed, dashed=seen, across=True)


def draw_chain(
    hidden: str = "X",
    observed: Sequence[str] = ("E",),
    steps: int = 4,
    order: int = 1,
    first: int = 1,
) -> Figure:
    """An HMM unrolled: each state depends on the `order` before it. Step 0 has no observation."""
    times = range(first, first + steps)
    pitch = max(1.0, 0.95 * len(observed))
    positions: dict[Hashable, Point] = {step_name(hidden, t): (t * pitch, 0) for t in times}
    edges = [
        (step_name(hidden, t - lag), step_name(hidden, t))
        for t in times
        for lag in range(1, min(order, t - first) + 1)
    ]
    outputs = []
    for t in filter(None, times):
        for number, name in enumerate(observed):
            outputs.append(step_name(name, t))
            positions[outputs[-1]] = (t * pitch + 0.8 * (number - (len(observed) - 1) / 2), -1)
            edges.append((step_name(hidden, t), outputs[-1]))
    positions["…"] = ((times[-1] + 0.8) * pitch, 0)
    edges.append((step_name(hidden, times[-1]), "…"))
    return draw_graph(positions, edges, observed=outputs, shapes={"…": "text"}, positions=positions)


def draw_factor_graph(
    scopes: Mapping[Any, Sequence[Hashable]],
    *,
    observed: Collection[Hashable] = (),
    highlighted: Collection[Hashable] = (),
    labels: Mapping[Any, str] | None = None,
    positions: Mapping[Any, Point] | None = None,
) -> Figure:
    """A black square for each factor, joined to the variables of its scope.

    A factor that `positions` leaves out goes amid its variables, or below its only one.
    """
    edges = [(variable, factor) for factor, scope in scopes.items() for variable in scope]
    if positions is not None:
        positions = dict(positions)
        for factor, scope in scopes.items():
            x, y = (sum(positions[name][axis] for name in scope) / len(scope) for axis in (0, 1))
            positions.setdefault(factor, (x, y if len(scope) > 1 else y - 0.5))
    return draw_graph(
        (),
        edges,
        directed=False,
        shapes=dict.fromkeys(scopes, "factor"),
        observed=observed,
        highlighted=highlighted,
        labels=labels,
        positions=positions,
    )


def step_name(name: Any, step: int) -> str:
    """A name with its step as a subscript."""
    return f"{name}{str(step).translate(_SUBSCRIPTS)}"


def edges_of(parents: Mapping[Any, Sequence[Hashable]]) -> list[Edge]:
    return [(parent, child) for child, given in parents.items() for parent in given]


def wrapped(name: Any) -> str:
    return textwrap.fill(str(name), 20, max_lines=3, placeholder="…")


def require_drawable(node_count: int, edge_count: int) -> None:
    if node_count > MOST_NODES or edge_count > MOST_EDGES:
        raise TooLargeError(
            f"a drawing holds at most {MOST_NODES:,} nodes and {MOST_EDGES:,} edges, "
            f"and this one would have {node_count:,} and {edge_count:,}"
        )


def arrange(
    nodes: Mapping[Hashable, Node],
    edges: Sequence[Edge],
    directed: bool,
    positions: Mapping[Any, Point] | None = None,
    across: bool = False,
) -> Layout:
    sizes = {name: node.size for name, node in nodes.items()}
    if positions is not None or not sizes:
        return spaced(sizes, positions or {})
    if directed and nx.is_directed_acyclic_graph(nx.DiGraph(list(edges))):
        return layered(sizes, edges, across)
    return free(sizes, edges)
