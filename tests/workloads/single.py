"""Training loops of STEPS steps in one process. Each stalls once a step, in a known place.

usage: single.py CASE
"""

import contextlib
import signal
import sys
import time
import warnings

import torch
from torch import nn
from torch.utils.checkpoint import checkpoint
from torch.utils.data import DataLoader

STEPS = 6
STALL = 0.15


def stall(*_):
    time.sleep(STALL)


class Slow(nn.Module):
    def forward(self, x):
        stall()
        return x


def batches(count=STEPS, **options):
    return DataLoader(torch.randn(count * 2, 4), batch_size=2, **options)


def two_optimizers():
    other = torch.optim.Adam(other_model.parameters())
    other.register_step_pre_hook(stall)
    for batch in batches():
        for network, each in (model, optimizer), (other_model, other):
            network(batch).sum().backward()
            each.step()


def subclassed_optimizer():
    class Clipping(torch.optim.SGD):
        def step(self):
            stall()
            super().step()

    clipping = Clipping(model.parameters(), lr=0.1)
    for _ in range(STEPS):
        model(torch.ones(4)).sum().backward()
        clipping.step()


def optimizer_in_backward():
    optimizers = {p: torch.optim.SGD([p], lr=0.1) for p in model.parameters()}
    optimizers[model.bias].register_step_pre_hook(stall)
    for parameter in optimizers:
        parameter.register_post_accumulate_grad_hook(lambda p: optimizers[p].step())
    for batch in batches():
        model(batch).sum().backward()


def closure():
    for batch in batches():
        optimizer.step(lambda batch=batch: Slow()(model(batch)).sum().backward())


def scheduler():
    schedule = torch.optim.lr_scheduler.StepLR(optimizer, 2)
    optimizer.register_step_post_hook(stall)
    for batch in batches():
        model(batch).sum().backward()
        optimizer.step()
        schedule.step()


def grad_scaler():
    scaler = torch.amp.GradScaler("cpu")
    for index, batch in enumerate(batches()):
        optimizer.zero_grad()
        overflow = float("inf") if index % 2 else 1
        scaler.scale(Slow()(model(batch)).sum() * overflow).backward()
        scaler.step(optimizer)
        scaler.update()
    assert scaler.get_scale() == 2.0**16 / 2 ** (STEPS // 2), "half of the updates are skipped"


def recomputation():
    def part(x):
        return model(Slow()(x) if is_recomputing else x)

    for batch in batches():
        is_recomputing = False
        loss = checkpoint(part, batch, use_reentrant=False).sum()
        is_recomputing = True
        loss.backward()
        optimizer.step()


def final_callback():
    for batch in batches():
        loss = model(batch).sum()
        loss.register_hook(
            lambda _: torch.autograd.Variable._execution_engine.queue_callback(stall)
        )
        loss.backward()
        optimizer.step()


def transform():
    for batch in batches(collate_fn=lambda rows: Slow()(torch.stack(rows))):
        model(batch).sum().backward()
        optimizer.step()


def exceptions():
    """Every phase fails once a step; one left open would take the stall from `other`."""

    def fail(*_):
        raise RuntimeError("planted")

    def interrupt(*_):
        signal.raise_signal(signal.SIGINT)

    signal.signal(signal.SIGINT, signal.default_int_handler)
    other_model.register_forward_hook(interrupt)
    for batch in batches():
        loss = model(batch).sum()
        loss.register_hook(fail)
        for failing in (
            lambda: next(iter(batches(0))),
            lambda: next(iter(batches(collate_fn=fail))),
            lambda: other_model(torch.ones(4)),
            loss.backward,
            lambda: optimizer.step(fail),
        ):
            with contextlib.suppress(RuntimeError, StopIteration, KeyboardInterrupt):
                failing()
                sys.exit("an exception was swallowed")
        stall()
        optimizer.step()


model, other_model = nn.Linear(4, 1), nn.Linear(4, 1)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
warnings.simplefilter("error", UserWarning)
globals()[sys.argv[1]]()
