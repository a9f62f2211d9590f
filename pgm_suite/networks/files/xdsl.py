"""XDSL, the format of GeNIe and SMILE."""

import numpy as np

from pgm_suite.core.ragged import Floats
from pgm_suite.files.formats import PathLike
from pgm_suite.networks.files.draft import Draft, shortened
from pgm_suite.networks.files.xml_tree import Element
from pgm_suite.networks.gates import Gate
from pgm_suite.networks.structure import DirectedModel, Role

_ROLES: dict[str, Role] = {
    "cpt": "chance",
    "deterministic": "chance",
    "noisymax": "chance",
    "decision": "decision",
    "utility": "utility",
    "mau": "utility",
}


def parse_xdsl(root: Element, path: PathLike) -> DirectedModel:
    draft = Draft(path)
    if dynamic := root.all("dynamic"):
        raise draft.error("dynamic networks are not supported in XDSL", dynamic[0].line)
    elements = [element for nodes in root.all("nodes") for element in nodes.children]
    for element in elements:
        if element.tag not in _ROLES:
            raise draft.error(
                f"{_name(element)!r} is of the unsupported kind <{element.tag}>", element.line
            )
        labels = [_name(state) for state in element.all("state")]
        numbers = element.words("intervals") or element.words("pointvalues")
        states = draft.name_by_numbers(_name(element), labels, numbers, element.line)
        draft.declare(_name(element), states, element.line, _ROLES[element.tag])

    # GeNIe changes the last parent fastest, and aGrUM the first.
    apps = [
        genie.attributes.get("app", "") for part in root.children for genie in part.all("genie")
    ]
    direction = -1 if any(app.startswith("aGrUM") for app in apps) else 1
    for element in elements:
        name, parents = _name(element), element.words("parents")[::direction]
        table = _table(draft, element, name, parents)
        draft.define(name, parents, table, element.line)
    _fold_weighted_sums(draft, [element for element in elements if element.tag == "mau"])
    return draft.finish()


def _name(element: Element) -> str:
    return element.attributes.get("id", "")


def _table(draft: Draft, element: Element, name: str, parents: list[str]) -> Floats | Gate | None:
    if element.tag == "decision":
        return None
    if element.tag == "deterministic":
        return _deterministic_table(draft, element, name, parents)
    if element.tag == "noisymax":
        return _gate(draft, element, name, parents)
    tag = {"cpt": "probabilities", "utility": "utilities", "mau": "weights"}[element.tag]
    return draft.numbers(element.words(tag), name, element.line)


def _deterministic_table(draft: Draft, element: Element, name: str, parents: list[str]) -> Floats:
    table = np.zeros(draft.reserve([*parents, name], element.line))
    rows = table.reshape(-1, table.shape[-1])
    codes = {state: code for code, state in enumerate(draft.nodes[name].states)}
    results = element.words("resultingstates")
    if len(results) != len(rows):
        raise draft.error(
            f"{name!r} needs {len(rows):,} resulting states, not {len(results):,}", element.line
        )
    for row, result in zip(rows, results, strict=True):
        if result not in codes:
            raise draft.error(f"{name!r} has no state {shortened(result)}", element.line)
        row[codes[result]] = 1
    return table


def _gate(draft: Draft, element: Element, name: str, parents: list[str]) -> Gate:
    """Each parent and the leak draw a state independently, and the earliest drawn is taken.

    A parent's rows go from its strongest state to its weakest, which always draws the last state.
    The leak's row ends the list. These are Díez's parameters, which do not include the leak.
    """
    *sizes, size = (len(draft.node(own, element.line).states) or 1 for own in [*parents, name])
    draft.count(name, sum(sizes) * size**2, element.line)
    strengths = draft.numbers(element.words("strengths"), name, element.line)
    rows = draft.numbers(element.words("parameters"), name, element.line)
    malformed = draft.error(f"the noisy-MAX parameters of {name!r} are invalid", element.line)
    if len(strengths) != sum(sizes) or len(rows) != (sum(sizes) + 1) * size:
        raise malformed
    rows = rows.reshape(-1, size)
    if not ((rows >= 0) & (rows <= 1)).all() or abs(rows.sum(axis=1) - 1).max() > 0.01:
        raise malformed

    effects, start = [], 0
    for count in sizes:
        order = strengths[start : start + count]  # The parent's state that each row is for.
        if sorted(order) != list(range(count)) or rows[start + count - 1, :-1].any():
            raise malformed
        effects.append(rows[start + np.argsort(order)])
        start += count
    return Gate(rows[-1], effects)


def _fold_weighted_sums(draft: Draft, sums: list[Element]) -> None:
    """Drop the nodes that add utilities up, and scale each utility by its weight in the total."""
    weights: dict[str, float] = {}
    for element in reversed(sums):  # GeNIe writes a node after its parents.
        node = draft.nodes.pop(_name(element))
        are_utilities = all(
            parent in draft.nodes and draft.nodes[parent].role == "utility"
            for parent in node.parents
        )
        if element.all("expression") or len(node.table) != len(node.parents) or not are_utilities:
            raise draft.error(
                f"{node.name!r} must be a weighted sum of utilities that come before it",
                element.line,
            )
        own_weight = weights.pop(node.name, 1.0)
        for parent, weight in zip(node.parents, node.table.tolist(), strict=True):
            weights[parent] = weights.get(parent, 0.0) + own_weight * weight
    with np.errstate(all="ignore"):  # The table check names what overflows.
        for name, weight in weights.items():
            draft.nodes[name] = draft.nodes[name]._replace(table=weight * draft.nodes[name].table)
