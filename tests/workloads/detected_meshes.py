"""One rank of a large job, on PyTorch's fake backend, which makes groups and moves no data."""

import math
import random
import types

import torch
import torch.distributed as dist
import trainprof
from detection import Language, describe, observe, train
from torch.distributed.device_mesh import init_device_mesh
from torch.testing._internal.distributed.fake_pg import FakeStore

RANK, WORLD = 13, 24


def random_meshes():
    """Pairs of trainprof's groups and PyTorch's own."""
    generator = random.Random(4)
    pairs = []
    for _ in range(20):
        names = generator.sample(["tp", "pp", "cp", "dp"], 4)
        shape = [1] * 4
        for factor in (2, 2, 2, 3):
            shape[generator.randrange(4)] *= factor
        assert math.prod(shape) == WORLD
        mesh = init_device_mesh("cpu", tuple(shape), mesh_dim_names=tuple(names))
        found = trainprof.layout()
        ours = {name: [found.coordinates[name], found.groups[name]] for name in names}
        theirs = {
            name: [mesh.get_local_rank(name), dist.get_process_group_ranks(mesh.get_group(name))]
            for name in names
        }
        pairs.append([ours, theirs])
    return pairs


def two_data_axes():
    _mesh = init_device_mesh("cpu", (3, 4, 2), mesh_dim_names=("dp_replicate", "dp_shard", "tp"))
    return describe(trainprof.layout())


def unflattened():
    world = init_device_mesh("cpu", (WORLD,), mesh_dim_names=("world",))
    _meshes = (
        world._unflatten(0, (2, 3, 2, 2), ("pp", "batch", "cp", "tp")),
        world._unflatten(0, (2, 6, 2), ("pp", "fsdp", "tp")),
    )
    return describe(trainprof.layout())


def unknown_names():
    _mesh = init_device_mesh("cpu", (4, 6), mesh_dim_names=("x", "y"))
    train(Language())


class Wrapper(torch.nn.Module):
    def __init__(self, module):
        super().__init__()
        self.module = module
        self.pg_collection = None


def wrapped_chunks():
    model = Language()
    model.pg_collection = types.SimpleNamespace(
        tp=dist.new_group([12, 13]),
        pp=dist.new_group([1, 13]),
        cp=dist.new_group([13, 15, 17]),
        ep=dist.new_group([0, 1]),  # of other ranks
        language_model_module_name="text",
    )
    chunks = [Wrapper(Wrapper(model)), Language()]
    assert trainprof.get_pg_collection(chunks) is model.pg_collection
    return describe(trainprof.layout(chunks))


dist.init_process_group("fake", store=FakeStore(), rank=RANK, world_size=WORLD)
observe([random_meshes, two_data_axes, unflattened, unknown_names, wrapped_chunks])
