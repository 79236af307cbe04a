"""QPBO kernels: the part of a minimiser of a signed binary energy that a minimum cut can prove.

    E(x) = sum_i unary[i] x[i] + sum_{edges ij} weight[ij] (x[i] != x[j])

A repulsive (negative) edge cannot be a capacity. So the network has two nodes for each variable, 2i for x[i]
and 2i + 1 for its complement, and a repulsive edge attracts one variable to the other's complement. A
variable is labelled when a minimum cut separates its two nodes.

Persistency: writing the labels over any assignment never raises its energy.
"""

import numpy as np
from numpy.typing import NDArray

from edgehash.flow.graph import Indices, Integers, network
from edgehash.flow.push_relabel import push_relabel
from edgehash.jit import kernel

Labels = NDArray[np.int8]

UNLABELLED = -1


@kernel
def label(first: Indices, head: Indices, weight: Integers, unary: Integers) -> Labels:
    """0, 1 or UNLABELLED for each variable of a `signed_graph`. The inputs are not checked or changed."""
    labels = np.full(len(unary), UNLABELLED, np.int8)
    label_rest(first, head, weight, unary, labels)
    return labels


@kernel
def label_rest(first: Indices, head: Indices, weight: Integers, unary: Integers, labels: Labels) -> None:
    """Label in place what can be proved of the UNLABELLED variables, with the others held as they are."""
    label_only(first, head, weight, unary, labels, np.flatnonzero(labels == UNLABELLED))


@kernel
def label_only(
    first: Indices, head: Indices, weight: Integers, unary: Integers, labels: Labels, free: Integers
) -> None:
    """Solve for the `free` variables in place. All others must have a label, which is held."""
    labels[free] = UNLABELLED
    field = np.empty(len(unary), np.int64)
    free = label_dominated(first, head, weight, unary, labels, free, field)
    if len(free) == 0:
        return

    starts, ends, reverse, residual, excess = doubled_network(first, head, weight, field, labels, free)
    is_sink_side = push_relabel(starts, ends, reverse, residual, excess)
    for place, variable in enumerate(free):
        if is_sink_side[2 * place] != is_sink_side[2 * place + 1]:
            labels[variable] = is_sink_side[2 * place]

    # Those labels hold in every minimiser. Among the rest, ties can still be broken consistently.
    free = label_dominated(first, head, weight, unary, labels, free[labels[free] == UNLABELLED], field)
    if len(free) == 0:
        return
    starts, ends, reverse, residual, excess = doubled_network(first, head, weight, field, labels, free)
    push_relabel(starts, ends, reverse, residual, excess)  # a true flow this time: all excess finds the sink
    component = strong_components(starts, ends, residual)
    for place, variable in enumerate(free):
        if component[2 * place] != component[2 * place + 1]:
            labels[variable] = component[2 * place] > component[2 * place + 1]


@kernel
def label_dominated(
    first: Indices,
    head: Indices,
    weight: Integers,
    unary: Integers,
    labels: Labels,
    free: Integers,
    field: Integers,
) -> Integers:
    """Label each variable whose field outweighs all its edges to free variables; return those still free.

    A variable's `field` is its unary term plus the pull of its labelled neighbours, so each label may decide
    further variables. None of them needs to enter the network.
    """
    doubt = np.empty(len(unary), np.int64)
    decided = np.empty(len(free) + 1, np.int32)
    count = 0
    for variable in free:
        pull, open_weight = np.int64(unary[variable]), np.int64(0)
        for arc in range(first[variable], first[variable + 1]):
            other = labels[head[arc]]
            pull += weight[arc] * ((other == 0) - (other == 1))
            open_weight += abs(weight[arc]) * (other == UNLABELLED)
        field[variable], doubt[variable] = pull, open_weight
        decided[count] = variable
        count += int(abs(pull) >= open_weight)
    for leader in decided[:count]:
        labels[leader] = field[leader] < 0

    while count:
        count -= 1
        leader = decided[count]
        sign = 1 - 2 * labels[leader]
        for arc in range(first[leader], first[leader + 1]):
            other = head[arc]
            if labels[other] == UNLABELLED:
                field[other] += sign * weight[arc]
                doubt[other] -= abs(weight[arc])
                if abs(field[other]) >= doubt[other]:
                    labels[other] = field[other] < 0
                    decided[count] = other
                    count += 1
    return free[labels[free] == UNLABELLED]


@kernel
def doubled_network(
    first: Indices, head: Indices, weight: Integers, field: Integers, labels: Labels, free: Integers
) -> tuple[np.ndarray, ...]:
    """The network of the free variables, and its excess. A node on the sink side has the value 1."""
    node_of = np.empty(len(labels), np.int32)
    excess = np.empty(2 * len(free), np.int64)
    arcs = 0
    for place, variable in enumerate(free):
        node_of[variable] = 2 * place
        excess[2 * place], excess[2 * place + 1] = field[variable], -field[variable]
        arcs += first[variable + 1] - first[variable]

    pairs, capacity = np.empty((arcs, 2), np.int32), np.empty(arcs, np.int64)
    count = 0
    for variable in free:
        for arc in range(first[variable], first[variable + 1]):
            other = head[arc]
            if labels[other] == UNLABELLED and other > variable:
                for side in range(2):
                    pairs[count, 0] = node_of[variable] + side
                    pairs[count, 1] = node_of[other] + (side ^ (weight[arc] < 0))
                    capacity[count] = abs(weight[arc])
                    count += 1
    starts, ends, reverse, residual = network(len(excess), pairs[:count], capacity, capacity)
    return starts, ends, reverse, residual, excess


@kernel
def strong_components(first: Indices, head: Indices, residual: Integers) -> Indices:
    """Tarjan's components of the residual network. No unsaturated arc leads to a higher-numbered one."""
    nodes = len(first) - 1
    component = np.full(nodes, -1, np.int32)
    order, lowest = np.zeros(nodes, np.int32), np.zeros(nodes, np.int32)
    path, waiting = np.empty(nodes, np.int32), np.empty(nodes, np.int32)
    current = first.copy()
    visited = components = waiting_count = 0
    for root in range(nodes):
        path[0] = root
        depth = 0 if order[root] == 0 else -1
        while depth >= 0:
            node = path[depth]
            if order[node] == 0:
                visited += 1
                order[node] = lowest[node] = visited
                waiting[waiting_count] = node
                waiting_count += 1
            arc = current[node]
            if arc == first[node + 1]:
                depth -= 1
                if lowest[node] == order[node]:
                    while component[node] < 0:
                        waiting_count -= 1
                        component[waiting[waiting_count]] = components
                    components += 1
            elif residual[arc] > 0 and order[head[arc]] == 0:
                depth += 1  # this arc comes up again on the way back
                path[depth] = head[arc]
            else:
                if residual[arc] > 0 and component[head[arc]] < 0:
                    lowest[node] = min(lowest[node], lowest[head[arc]])
                current[node] += 1
    return component
