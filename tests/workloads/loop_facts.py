"""Training loops of many kinds, on two ranks. Writes the facts of each to seen-RANK.json."""

import contextlib
import json
import os
import time
from gc import collect, disable, freeze  # before trainprof's hooks exist
from pathlib import Path

import gloo_ending  # noqa: F401
import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.algorithms.ddp_comm_hooks.default_hooks import fp16_compress_hook
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.nn.parallel import DistributedDataParallel
from torch.utils.checkpoint import checkpoint
from torch.utils.data import DataLoader
from trainprof import _native
from trainprof._hooks import _loop_facts

STEPS, MICRO_BATCHES = 8, 3
X = torch.ones(2, 4)


def sgd(model):
    return torch.optim.SGD(model.parameters(), 0.001)


def ddp(**options):
    return DistributedDataParallel(nn.Linear(4, 4), **options)


def trainer():
    model = nn.Linear(4, 4)
    optimizer = sgd(model)

    def train_on(batch):
        model(batch).sum().backward()
        optimizer.step()

    return model, train_on


class Samples(torch.utils.data.Dataset):
    def __init__(self, count, delay=0.0):
        self.count, self.delay = count, delay

    def __len__(self):
        return self.count

    def __getitem__(self, index):
        time.sleep(self.delay)
        return X[0]


def epochs(make_loader):
    """Returns the time in the loader."""
    train_on = trainer()[1]
    seconds = -time.perf_counter()
    for _ in range(3):
        for batch in make_loader():
            seconds += time.perf_counter()
            train_on(batch)
            seconds -= time.perf_counter()
    return seconds + time.perf_counter()


def restarted_workers():
    loader = DataLoader(Samples(1), num_workers=1, worker_init_fn=lambda _: time.sleep(0.02))
    return epochs(lambda: loader)


def iterator_in_each_step(**options):
    loader, train_on = DataLoader(Samples(STEPS), **options), trainer()[1]
    for _ in range(4):
        train_on(next(iter(loader)))


def workers_in_each_step():
    iterator_in_each_step(num_workers=1)


def persistent_workers():
    loader = DataLoader(Samples(2), num_workers=1, persistent_workers=True)
    epochs(lambda: loader)


def new_loader_each_epoch():
    epochs(lambda: DataLoader(Samples(2), num_workers=1, persistent_workers=True))


def validate(batches):
    model, train_on = trainer()
    for batch in batches:
        train_on(batch)
        for held_out in DataLoader(Samples(2, delay=0.02), num_workers=1):
            with torch.no_grad():
                model(held_out)


def slow_validation():
    validate(DataLoader(Samples(3)))


def only_validation_has_a_loader():
    validate([X, X])


def distillation():
    teacher, train_on = nn.Linear(4, 4).eval(), trainer()[1]
    for batch in DataLoader(Samples(STEPS)):
        with torch.no_grad():
            target = teacher(batch)
        train_on(target)


def accumulate(model, around_forward=False, around_backward=False):
    optimizer = sgd(model)
    for _ in range(STEPS):
        for index in range(MICRO_BATCHES):
            is_last = index == MICRO_BATCHES - 1
            with model.no_sync() if around_forward and not is_last else contextlib.nullcontext():
                loss = model(X).sum()
            with model.no_sync() if around_backward and not is_last else contextlib.nullcontext():
                loss.backward()
        optimizer.step()
        optimizer.zero_grad()


def without_no_sync():
    accumulate(ddp())


def with_no_sync():
    accumulate(ddp(), around_forward=True, around_backward=True)


def no_sync_around_backward_only():
    accumulate(ddp(), around_backward=True)


def compressed_and_fused():
    model = ddp()
    model.register_comm_hook(None, fp16_compress_hook)
    optimizer = torch.optim.AdamW(model.parameters(), fused=True)
    for _ in range(STEPS):
        model(X).sum().backward()
        optimizer.step()


def static_graph():
    accumulate(ddp(static_graph=True))


def sharded():
    accumulate(fully_shard(nn.Linear(4, 4, bias=False), mesh=init_device_mesh("cpu", (2,))))


def gan():
    generator, critic = ddp(), ddp()
    optimizers = sgd(generator), sgd(critic)
    for _ in range(STEPS):
        fake = generator(X)
        critic.zero_grad()
        critic(fake.detach()).sum().backward()
        optimizers[1].step()
        generator.zero_grad()
        critic(fake).sum().backward()
        optimizers[0].step()


def sharpness_aware():
    model = ddp()
    optimizer = sgd(model)
    for _ in range(STEPS):
        model(X).sum().backward()
        with torch.no_grad():
            model.module.weight += 0.001 * model.module.weight.grad
        model.zero_grad(set_to_none=False)
        model(X).sum().backward()
        optimizer.step()


def penalty_and_recomputation():
    model = nn.Linear(4, 4)
    optimizer = sgd(model)
    for _ in range(STEPS):
        x = X.clone().requires_grad_()
        torch.autograd.grad(model(x).sum(), x)
        checkpoint(model, x, use_reentrant=True).sum().backward()
        optimizer.step()


def after_each_step(work):
    train_on = trainer()[1]
    for _ in range(STEPS):
        train_on(X)
        work()


def automatic_collections():
    after_each_step(lambda: [[] for _ in range(20_000)])


def explicit_collections():
    after_each_step(collect)


def pinned_and_frozen():
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    freeze()
    disable()
    after_each_step(bool)


def main():
    torch.set_num_threads(1)
    dist.init_process_group("gloo")
    trainer()[1](X)  # step 1
    results, facts = {}, {}
    _native.fact = facts.__setitem__
    for case in (
        *(restarted_workers, persistent_workers, new_loader_each_epoch, slow_validation),
        *(only_validation_has_a_loader, distillation, without_no_sync, with_no_sync),
        *(no_sync_around_backward_only, static_graph, sharded, gan, sharpness_aware),
        *(penalty_and_recomputation, automatic_collections, explicit_collections),
        *(iterator_in_each_step, workers_in_each_step, compressed_and_fused, pinned_and_frozen),
    ):
        facts.clear()
        _loop_facts._begin_anew()
        result = case()
        _loop_facts._loop.before_exit()
        results[case.__name__] = {**facts, "result": result}
    Path(f"seen-{dist.get_rank()}.json").write_text(json.dumps(results))
    dist.destroy_process_group()


main()
