"""Compiles functions with and without regions, and prints the operations of each graph as JSON."""

import contextlib
import json
import warnings

from smitap import region  # isort: skip
import torch

import smitap

kept = region("kept")


def nothing(_name):
    return contextlib.nullcontext()


def plain(x):
    return (x.sin() + 1).cos() * 2


def inner(x):
    y = x.sin()
    with region("inner", work=len(x)) as call:
        y = (y + 1).cos()
        call.work = 3
    return y * 2


def made_before(x):
    y = x.sin()
    with kept:
        y = (y + 1).cos()
    return y * 2


def looping(context):
    def function(x):
        for number in range(3):
            with context(f"layer {number}"):
                x = x.sin()
        return x

    return function


def breaking(context):
    def function(x):
        with context("broken") as _call:
            x = x.sin()
            torch._dynamo.graph_break()
            x = x.cos()
            torch._dynamo.graph_break()
        return x * 2

    return function


class Layer(torch.nn.Module):
    @smitap.region("forward")
    def forward(self, x):
        return plain(x)


decorated = smitap.region("decorated")(plain)


def graphs(function, **options):
    found = []

    def count(graph, _inputs):
        found.append([str(node.target) for node in graph.graph.nodes if node.op.startswith("call")])
        return graph

    compiled = torch.compile(function, backend=count, **options)
    for _ in range(2):
        with region("around"):
            compiled(torch.ones(4))
    torch._dynamo.reset()
    return found


pairs = {
    "inner": (plain, inner),
    "made before": (plain, made_before),
    "decorated": (plain, decorated),
    "called": (plain, lambda x: decorated(x)),
    "decorated within": (plain, lambda x: region("within")(plain)(x)),
    "module": (plain, Layer()),
    "loop": (looping(nothing), looping(region)),
}
with warnings.catch_warnings(record=True) as caught:
    warnings.simplefilter("always")
    results = {
        f"{name}, {full}": [graphs(function, fullgraph=full) for function in pair]
        for name, pair in pairs.items()
        for full in (False, True)
    }
    results["break"] = [graphs(breaking(context)) for context in (nothing, region)]
for function in (inner, made_before, decorated):
    function(torch.ones(4))
counts = {name: total.count for name, total in smitap.totals().items()}
messages = [str(warning.message) for warning in caught if "smitap" in str(warning.message)]
print(json.dumps({"graphs": results, "warnings": messages, "counts": counts}))
