"""Arranging the factors that pruning left in a binary junction tree.

Every inner node is one message: the product of two nodes, summed over the variables that nothing
else mentions. Inward messages end in the probability of the evidence. The outward message to a
node is the derivative of that with respect to the node, which is again such a product, and a node
times its outward message is the joint probability of its variables and the evidence. So there is
no division, and no clique's table is ever stored.

A node's axes are sorted so that the variable to be eliminated first changes fastest.
"""

from typing import Any

import numpy as np

from pgm_suite.core.kernels import inlined, kernel
from pgm_suite.core.ragged import Offsets
from pgm_suite.graph.packed import (
    ANSWER,
    DERIVATIVES,
    INDICATOR,
    JOINT,
    MARGINAL,
    NONE,
    ONE,
    PRODUCT,
    TABLE,
    WIDEST,
    FactorGraph,
    TreeArrays,
)

_CANDIDATES = 12  # How far down a bucket to look for the cheapest pair.
_MOST_CELLS = 2.0**WIDEST


@kernel
def schedule(
    graph: FactorGraph, tree: TreeArrays, question: Offsets, positions: Offsets
) -> tuple[int, int, int, float]:
    """Build the tree that eliminates each variable at its position.

    Returns the number of leaves, the root, the number of nodes, and the products in one run, which
    are infinite if a message would be too large to address.
    """
    leaves = _add_leaves(graph, tree, question, positions)
    root, terms = _add_inward_messages(tree, leaves)
    if terms == np.inf:
        return leaves, root, root, terms
    joint = tree.buckets[len(tree.variables)]
    _add_product(tree, root, joint, 0, 0, 0)
    count, outward_terms = _add_outward_messages(tree, question, root)
    return leaves, root, _add_answers(graph, tree, question, count, joint), terms + outward_terms


@inlined
def _add_leaves(graph: FactorGraph, tree: TreeArrays, question: Offsets, positions: Offsets) -> int:
    for number in range(len(tree.variables)):
        variable = tree.variables[number]
        variable.position, variable.uses, variable.smallest = positions[number], 0, NONE
    for at in range(0, len(question), 3):
        if question[at] == JOINT:  # Never eliminated.
            variable = tree.variables[question[at + 1]]
            variable.position, variable.uses = len(tree.variables) + at, 1

    _new_node(tree, 0, ONE, NONE, 0)
    count = 1
    for number in range(len(graph.factors)):
        if tree.factors[number].used:
            factor = graph.factors[number]
            node = _new_node(tree, count, TABLE, number, factor.table)
            for axis in range(factor.first_axis, factor.end_axis):
                _add_axis(graph, tree, node, graph.axes[axis].variable, graph.axes[axis].stride)
            count += 1
    for number in range(len(tree.variables)):
        variable = tree.variables[number]
        if variable.given_in != NONE and not variable.always_given and variable.needed:
            node = _new_node(tree, count, INDICATOR, variable.given_in, 0)
            _add_axis(graph, tree, node, number, 1)
            node.varies = 1
            count += 1
    return count


@inlined
def _add_inward_messages(tree: TreeArrays, count: int) -> tuple[int, float]:
    last_bucket, terms = len(tree.variables), 0.0
    tree.buckets[:] = NONE
    for number in range(count):
        node = tree.nodes[number]
        for axis in range(node.first_axis, node.end_axis):
            tree.variables[tree.axes[axis].variable].uses += 1
        _put_in_bucket(tree, number)

    for bucket in range(last_bucket + 1):
        while tree.buckets[bucket] != NONE:
            if bucket == last_bucket and tree.nodes[tree.buckets[bucket]].next == NONE:
                break
            left = _take_cheapest(tree, bucket, 0)
            right = _take_cheapest(tree, bucket, left)
            size = _joint_size(tree, tree.nodes[left], tree.nodes[right])
            if size > _MOST_CELLS:
                return count, np.inf
            _add_inward(tree, count, left, right)
            _put_in_bucket(tree, count)
            count, terms = count + 1, terms + size
    return count, terms


@inlined
def _new_node(tree: TreeArrays, number: int, kind: int, source: int, base: int) -> Any:
    """A node whose axes will follow those of the node before it."""
    node = tree.nodes[number]
    node.kind, node.source, node.base, node.cells, node.varies = kind, source, base, 1, 0
    node.left = node.right = node.outward = NONE
    node.first_axis = node.end_axis = tree.nodes[number - 1].end_axis if number else 0
    return node


@inlined
def _add_axis(graph: FactorGraph, tree: TreeArrays, node: Any, number: int, stride: int) -> None:
    variable = tree.variables[number]
    if variable.always_given:
        node.varies = 1
    elif variable.count == 1:
        node.base += stride * tree.live[graph.first_state[number]]
    else:
        at = node.end_axis
        while at > node.first_axis and _position(tree, at - 1) < variable.position:
            tree.axes[at] = tree.axes[at - 1]
            at -= 1
        tree.axes[at].variable, tree.axes[at].stride = number, stride
        node.end_axis += 1
        node.cells *= variable.count


@inlined
def _position(tree: TreeArrays, axis: int) -> Any:
    return tree.variables[tree.axes[axis].variable].position


@inlined
def _put_in_bucket(tree: TreeArrays, number: int) -> None:
    node, bucket = tree.nodes[number], len(tree.variables)
    if node.end_axis > node.first_axis:
        bucket = min(bucket, _position(tree, node.end_axis - 1))
    node.next, tree.buckets[bucket] = tree.buckets[bucket], number


@inlined
def _take_cheapest(tree: TreeArrays, bucket: int, partner: int) -> int:
    """Remove the node whose product with `partner` is smallest. An empty bucket gives node 0."""
    best, before_best, least = 0, NONE, np.inf
    number, before = tree.buckets[bucket], NONE
    for _ in range(_CANDIDATES):
        if number == NONE:
            break
        size = _joint_size(tree, tree.nodes[number], tree.nodes[partner])
        if size < least:
            best, before_best, least = number, before, size
        number, before = tree.nodes[number].next, number
    if before_best != NONE:
        tree.nodes[before_best].next = tree.nodes[best].next
    elif least < np.inf:
        tree.buckets[bucket] = tree.nodes[best].next
    return best


@inlined
def _joint_size(tree: TreeArrays, left: Any, right: Any) -> float:
    size, at = float(left.cells), left.first_axis
    for axis in range(right.first_axis, right.end_axis):
        variable = tree.variables[tree.axes[axis].variable]
        while at < left.end_axis and _position(tree, at) > variable.position:
            at += 1
        if at == left.end_axis or _position(tree, at) != variable.position:
            size *= variable.count
    return size


@inlined
def _add_inward(tree: TreeArrays, number: int, left_number: int, right_number: int) -> None:
    node = _new_node(tree, number, PRODUCT, NONE, 0)
    left, right = tree.nodes[left_number], tree.nodes[right_number]
    node.left, node.right, node.varies = left_number, right_number, left.varies | right.varies
    at_left, at_right = left.first_axis, right.first_axis
    while at_left < left.end_axis or at_right < right.end_axis:
        in_left = _position(tree, at_left) if at_left < left.end_axis else NONE
        in_right = _position(tree, at_right) if at_right < right.end_axis else NONE
        code = tree.axes[at_left if in_left >= in_right else at_right].variable
        at_left, at_right = at_left + (in_left >= in_right), at_right + (in_right >= in_left)
        variable = tree.variables[code]
        variable.uses -= 2 if in_left == in_right else 1
        if variable.uses:
            variable.uses += 1
            tree.axes[node.end_axis].variable = code
            node.end_axis += 1
            node.cells *= variable.count


@inlined
def _add_product(
    tree: TreeArrays, number: int, left: int, right: int, first: int, end: int
) -> None:
    """A product over axes that another node already has."""
    node = _new_node(tree, number, PRODUCT, NONE, 0)
    node.left, node.right, node.first_axis, node.end_axis = left, right, first, end
    node.varies = tree.nodes[left].varies | tree.nodes[right].varies
    for axis in range(first, end):
        node.cells *= tree.variables[tree.axes[axis].variable].count


@inlined
def _add_outward_messages(tree: TreeArrays, question: Offsets, root: int) -> tuple[int, float]:
    """Send messages out as far as the smallest node that holds each wanted variable, or table."""
    for number in range(root):
        node = tree.nodes[number]
        for axis in range(node.first_axis, node.end_axis):
            variable = tree.variables[tree.axes[axis].variable]
            if variable.smallest == NONE or node.cells <= tree.nodes[variable.smallest].cells:
                variable.smallest = number
    for at in range(0, len(question), 3):
        smallest = tree.variables[question[at + 1]].smallest
        if question[at] == MARGINAL and smallest != NONE:
            tree.nodes[smallest].outward = 0
        for number in range(root if question[at] == DERIVATIVES else 0):
            if tree.nodes[number].kind == TABLE:
                tree.nodes[number].outward = 0
    for number in range(root + 1):
        node = tree.nodes[number]
        if node.kind == PRODUCT:
            below = max(tree.nodes[node.left].outward, tree.nodes[node.right].outward)
            node.outward = max(node.outward, below)

    count, terms = root + 1, 0.0
    for number in range(root, 0, -1):
        node = tree.nodes[number]
        for side in range(2 if node.kind == PRODUCT else 0):
            target = tree.nodes[node.right if side else node.left]
            if target.outward != NONE:
                other = node.left if side else node.right
                _add_product(tree, count, node.outward, other, target.first_axis, target.end_axis)
                target.outward = count
                count, terms = count + 1, terms + _joint_size(tree, target, tree.nodes[other])
    return count, terms


@inlined
def _add_answers(
    graph: FactorGraph, tree: TreeArrays, question: Offsets, count: int, joint: int
) -> int:
    free_axis = 0
    for number in range(count):
        free_axis = max(free_axis, tree.nodes[number].end_axis)
    for at in range(0, len(question), 3):
        kind, number, value = question[at], question[at + 1], question[at + 2]
        starts_joint = kind == JOINT and (at == 0 or question[at - 3] != JOINT)
        if kind == MARGINAL or starts_joint:
            smallest, source = tree.variables[number].smallest, joint if starts_joint else 0
            if kind == MARGINAL and smallest != NONE:
                tree.axes[free_axis].variable, source = number, count
                outward = tree.nodes[smallest].outward
                _add_product(tree, count, smallest, outward, free_axis, free_axis + 1)
                count += 1
            answer = _new_node(tree, count, ANSWER, source, 0 if starts_joint else value)
            answer.first_axis = answer.end_axis = free_axis
            answer.varies = 1
            count += 1
        if kind in (MARGINAL, JOINT):
            _add_axis(graph, tree, tree.nodes[count - 1], number, value if kind == JOINT else 1)
            free_axis = tree.nodes[count - 1].end_axis
    return count
