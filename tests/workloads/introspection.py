"""Uses the parts of PyTorch that look at modules and optimizers, and prints what they give.

The output must not depend on whether trainprof is there.
"""

import copy
import hashlib
import inspect
import json
import pickle
import sys
import tempfile
import traceback
import warnings
from pathlib import Path

import torch
import torch.distributed.checkpoint as dcp
from torch import nn
from torch.utils.data import DataLoader

FIRST_TRAIN = nn.Module.train


class Network(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(4, 4), nn.ReLU())

    def forward(self, x):
        return self.layers(x) + 1


class Saving(nn.Module):
    def forward(self, x):
        torch.save(x, "never_written.pt")
        return x


class Private(nn.Linear):
    def modules(self):
        sys.exit("modules() was called")


class Complaining(nn.Module):
    def train(self, mode=True):
        depth = len(inspect.stack(0))
        for level in (2, 3, 4):
            warnings.warn(f"{depth} frames deep", stacklevel=level)


def switching_modes():
    """What changes with a validation pass, and what train() takes and refuses."""
    graphs = []

    def backend(graph, _inputs):
        graphs.append(graph)
        return graph.forward

    def frozen(x):
        nn.Module.train(model, False)
        return model(x)

    compiled = torch.compile(frozen, backend=backend, fullgraph=True)
    compiled(x)
    with torch.no_grad():
        Private(4, 4).eval()(x)
    compiled(x)
    try:
        model.train(x)
    except ValueError as error:
        refusal = repr(error)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        nn.Sequential(nn.Sequential(Complaining())).train()
    places = [(each.filename, each.lineno, str(each.message)) for each in caught]
    modes = [
        torch.compile(method, backend="eager", fullgraph=True)().training
        for method in (model.eval, model.train)
    ]
    return [len(graphs), refusal, places, modes, nn.Module.train is FIRST_TRAIN]


def warn_at_every_level(*_):
    for level in range(1, 8):
        warnings.warn(f"level {level}", stacklevel=level)


class Noisy(nn.Module):
    def forward(self, x):
        warn_at_every_level()
        return x


def warning_places():
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        loss = Noisy()(model(x)).sum()
        loss.register_hook(warn_at_every_level)
        loss.backward()
        optimizer.step(warn_at_every_level)
        next(iter(DataLoader(x, collate_fn=warn_at_every_level)))
    return [f"{w.message} at {w.filename}:{w.lineno}" for w in caught]


def exception():
    try:
        model(torch.ones(3))
    except RuntimeError as error:
        place = traceback.extract_tb(error.__traceback__)[-1]
        return [repr(error), repr(error.__context__), place.filename, place.lineno]
    sys.exit("an exception was swallowed")


def modules_in_profile():
    with torch.profiler.profile(with_stack=True) as profile:
        model(x)
    with tempfile.NamedTemporaryFile(suffix=".json") as file:
        profile.export_chrome_trace(file.name)
        events = json.loads(Path(file.name).read_text())["traceEvents"]
    return sorted(event["name"] for event in events if event["name"].startswith("nn.Module"))


def operators(graph):
    return [str(node.target) for node in graph.nodes]


torch.manual_seed(0)
model, x = Network(), torch.randn(2, 4)
optimizer = torch.optim.Adam(model.parameters())
pickled = pickle.dumps((model, optimizer))
seen = {
    "warnings": warning_places(),
    "exception": exception(),
    "profiler": modules_in_profile(),
    "script": torch.jit.script(model).layers.code,
    "scripted save": torch.jit.script(Saving()).code,
    "modes": switching_modes(),
    "trace": str(torch.jit.trace(model, x).inlined_graph),
    "fx": torch.fx.symbolic_trace(model).code,
    "strict export": operators(torch.export.export(model, (x,), strict=True).graph),
    "export": operators(torch.export.export(model, (x,), strict=False).graph),
    "vmap": torch.func.vmap(torch.func.grad(lambda row: model(row).sum()))(x).tolist(),
    "pickle": [len(pickled), b"trainprof" in pickled, pickle.loads(pickled)[0](x).tolist()],
    "pickled methods": [
        pickle.dumps(method).hex()
        for method in (nn.Module.__call__, FIRST_TRAIN, torch.Tensor.backward, DataLoader.__iter__)
    ],
    "pickled call": pickle.loads(pickle.dumps(model.__call__))(x).tolist(),
    "deepcopy": copy.deepcopy(model)(x).tolist(),
    "signatures": [str(inspect.signature(f)) for f in (model.__call__, optimizer.step)],
    "past a decorator": dcp.save.__wrapped__.__code__.co_name,
    "random state": hashlib.sha256(bytes(torch.get_rng_state().tolist())).hexdigest(),
    "loader": type(torch.__spec__.loader).__name__,
}
json.dump(seen, sys.stdout)
