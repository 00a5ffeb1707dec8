"""Calls the Python API from compiled code, and prints the graphs made with and without it."""

import json
import sys

import torch
import trainprof

STEPS = 3


@trainprof.timer("inner")
def decorated(x):
    return x.cos()


def with_api(x):
    with trainprof.timer("block"):
        x = decorated(x.sin())
    trainprof.counter("traced", 1.0)
    trainprof.step(tokens=100)
    return x


def without_api(x):
    return x.sin().cos()


def graph_break_with_api(x):
    with trainprof.timer("broken"):
        x = x.sin()
        torch._dynamo.graph_break()
        return x.cos()


def graph_break_without_api(x):
    x = x.sin()
    torch._dynamo.graph_break()
    return x.cos()


def decorates_inside(x):
    return trainprof.timer("late")(graph_break_without_api)(x.tan())


def graphs_of(function, **options):
    graphs = []

    def backend(graph, _inputs):
        graphs.append([str(node.target) for node in graph.graph.nodes if node.op[:4] == "call"])
        return graph.forward

    compiled = torch.compile(function, backend=backend, **options)
    for _ in range(STEPS):
        compiled(torch.ones(2))
    return graphs


pairs = [
    [graphs_of(with_api, fullgraph=True), graphs_of(without_api, fullgraph=True)],
    [graphs_of(graph_break_with_api), graphs_of(graph_break_without_api)],
    [graphs_of(trainprof.timer("outer")(lambda x: x.tan())), graphs_of(lambda x: x.tan())],
]
graphs_of(decorates_inside)
json.dump(pairs, sys.stdout)
