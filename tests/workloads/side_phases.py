"""Loops with validation, saves and compilation, and loops that only look like them.

It writes expected.json: the job's steps, and by phase the seconds that it surely spent there.
"""

import collections
import contextlib
import json
import pickle
import sys
import threading
import time

import torch
import trainprof
from torch import nn
from torch.utils.checkpoint import checkpoint
from torch.utils.data import DataLoader

STEPS = 6
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
seconds = collections.Counter()


def stall(phase):
    begin = time.perf_counter()
    time.sleep(0.02)
    seconds[phase] += time.perf_counter() - begin


class Samples(torch.utils.data.Dataset):
    def __init__(self, count, phase):
        self.count, self.phase = count, phase

    def __len__(self):
        return self.count

    def __getitem__(self, index):
        stall(self.phase)
        return torch.ones(2, 4)


def batches(count, phase):
    return DataLoader(Samples(count, phase), batch_size=None)


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(4, 4), nn.BatchNorm1d(4)).to(DEVICE)

    def forward(self, batch, phase="forward"):
        stall(phase)
        return self.layers(batch.to(DEVICE))


class SlowToSave:
    def __init__(self, phase):
        self.phase = phase

    def __reduce__(self):
        stall(self.phase)
        return int, ()


model = Net()
ONES = torch.ones(2, 4)


def train(before=lambda batch: None, after=lambda step: None):
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for step, batch in enumerate(batches(STEPS, "data"), start=1):
        before(batch)
        model(batch).sum().backward()
        optimizer.step()
        after(step)


def score(net, loader, phase="eval", context=torch.no_grad):
    for batch in loader:
        with context():
            output = net(batch, phase)
        nn.functional.mse_loss(nn.Identity()(output), output)
        stall("eval" if phase == "eval" else "other")


def validation():
    """Each step but the last is followed by another way to validate."""
    average = Net().eval()

    def after(step):
        if step == 1:  # the mode is left alone
            score(model, batches(2, "eval"))
        elif step == 2:  # gradients are left on
            model.eval()
            score(model, batches(2, "eval"), context=contextlib.nullcontext)
            stall("other")
            model.train()
        elif step == 3:  # no loader
            model.train(False)
            stall("eval")
            with torch.no_grad():
                model(ONES, "eval")
                stall("eval")
                model(ONES, "eval")
            # A GPU may still be at work on the last pass.
            stall("other" if DEVICE == "cpu" else "untimed")
            model.train()
        elif step == 4:
            score(average, batches(1, "eval"), context=torch.inference_mode)
        elif step == 5:  # and it stays in that mode
            model.eval()
            score(model, batches(2, "eval"))
        stall("other" if step < STEPS else "untimed")

    train(after=after)


def kept_iterator():
    held_out = iter(batches(STEPS, "eval"))

    def after(step):
        if step in (2, 4):
            batch = next(held_out)
            with torch.no_grad():
                model.eval()(batch, "eval")
            model.train()

    train(after=after)


def validation_over_a_list():
    teacher = Net()

    @torch.no_grad()
    def after(step):
        for _ in range(4 if step in (2, 4) else 0):
            model(ONES, "eval")

    train(torch.no_grad()(teacher), after)


def rollouts():
    """A policy steps an environment, and is then trained twice on what it saw."""
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for _ in range(STEPS // 2):
        model.eval()
        for _ in range(8):
            with torch.no_grad():
                model(ONES[:1])
            stall("other" if optimizer.param_groups[0]["params"][0].grad is not None else "untimed")
        model.train()
        for _ in range(2):
            model(torch.ones(8, 4)).sum().backward()
            optimizer.step()


def decoding():
    class Language(nn.Embedding):
        def forward(self, input_ids, phase):
            stall(phase)
            return super().forward(input_ids)

    policy, reference = (Language(4, 4).to(DEVICE) for _ in range(2))
    optimizer = torch.optim.SGD(policy.parameters(), lr=0.1)
    for _ in range(STEPS // 2):
        tokens = torch.zeros(2, 3, dtype=torch.long, device=DEVICE)
        policy.eval()
        with torch.no_grad():
            for _ in range(6):
                scores = policy(input_ids=tokens, phase="generate")
                tokens = torch.cat([tokens, scores[:, -1:].argmax(-1)], dim=1)
            reference(tokens, "forward")
        policy.train()
        for _ in range(2):
            policy(tokens, "forward").sum().backward()
            optimizer.step()


def manual_updates():
    """The optimizer is never applied."""
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for step, batch in enumerate(batches(STEPS, "data"), start=1):
        model(batch).sum().backward()
        with torch.no_grad():
            for parameter in model.parameters():
                parameter -= 0.1 * parameter.grad
        optimizer.zero_grad()
        if step == 3:
            score(model.eval(), batches(2, "eval"))
            model.train()


def skipped_batches():
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    encoder = Net()
    for _ in range(2):
        for index, batch in enumerate(batches(STEPS, "data")):
            with torch.no_grad():
                model(batch)
            if index % 2 == 1:
                encoder.eval()
                with torch.no_grad():
                    for _ in range(8):
                        encoder.layers(batch.to(DEVICE))
                model(batch).sum().backward()
                optimizer.step()


def look_alikes():
    teacher = Net()

    def before(batch):
        model.train()
        model.layers[1].eval()
        teacher.eval()
        with torch.no_grad():
            teacher(batch)
            model.eval()
            model(batch)  # pseudo-labels
        # Trained in that mode, and run without gradients first.
        checkpoint(model, batch.requires_grad_(), "untimed", use_reentrant=True).sum().backward()
        pickle.dumps(batch.detach())

    train(before)


def saves():
    def after(step):
        torch.save(SlowToSave("checkpoint" if step < STEPS else "tail.checkpoint"), "state.pt")
        if step == STEPS:
            model.eval()
            score(model, batches(2, "eval"))
            seconds["tail.eval"] = seconds.pop("eval")

    train(after=after)


def background_saves():
    def after(_):
        thread = threading.Thread(target=torch.save, args=(SlowToSave("untimed"), "state.pt"))
        thread.start()
        thread.join()

    train(after=after)


def sharded_saves():
    """Steps 1 and 2 gather the weights only to average them."""
    import gloo_ending  # noqa: F401
    import torch.distributed.checkpoint as dcp
    from torch.distributed.checkpoint.state_dict import get_model_state_dict
    from torch.distributed.fsdp import FullyShardedDataParallel as Sharded

    class SlowWriter(dcp.FileSystemWriter):
        def finish(self, *args, **kwargs):
            is_awaited.wait()
            time.sleep(0.2)
            super().finish(*args, **kwargs)

    def gather(phase, function):
        with model.register_state_dict_pre_hook(lambda *_: stall(phase)):
            return function()

    torch.distributed.init_process_group(
        "gloo", store=torch.distributed.HashStore(), rank=0, world_size=1
    )
    sharded, is_awaited = Sharded(model, device_id=torch.device(DEVICE)), threading.Event()
    optimizer = torch.optim.SGD(sharded.parameters(), lr=0.1)
    for step in range(1, STEPS + 1):
        sharded(ONES).sum().backward()
        optimizer.step()
        if step <= 2:
            gather("other", sharded.state_dict)
        elif step == 4:
            state = gather("checkpoint", sharded.state_dict)
            Sharded.optim_state_dict(sharded, optimizer)
            future = dcp.async_save(state, storage_writer=SlowWriter("later"), no_dist=True)
        elif step == 5:
            is_awaited.set()
            begin = time.perf_counter()
            future.result()
            seconds["checkpoint"] += time.perf_counter() - begin
            gather("checkpoint", lambda: get_model_state_dict(sharded))


def autotuning():
    import triton
    import triton.language as tl

    def measure(launch, quantiles):
        launch()
        stall("compile")
        return [1.0] * len(quantiles)

    def fill(pointer, size: tl.constexpr):
        tl.store(pointer + tl.arange(0, size), 1.0)

    globals()["tl"] = tl
    configs = [triton.Config({"size": size}) for size in (16, 32)]
    kernel = triton.autotune(configs, key=[], do_bench=measure)(triton.jit(fill))
    train(after=lambda step: step > 1 and kernel[(1,)](torch.empty(32, device=DEVICE)))


def recompiles():
    def slow(phase):
        def compiler(graph, _inputs):
            stall(phase)
            return make_boxed_func(graph.forward)

        return compiler

    from functorch.compile import make_boxed_func
    from torch._dynamo.backends.common import aot_autograd

    backend = aot_autograd(fw_compiler=slow("compile"), bw_compiler=slow("compile"))
    layer = nn.Linear(4, 4).to(DEVICE)
    compiled = torch.compile(layer, backend=backend, dynamic=False)
    optimizer = torch.optim.SGD(layer.parameters(), lr=0.1)
    for step in range(STEPS):
        compiled(torch.ones(2 + step // 2, 4, device=DEVICE)).sum().backward()
        optimizer.step()


def scoring():
    score(model.eval(), batches(STEPS, "data"), "forward")
    torch.save(ONES, "scores.pt")


def unused_optimizer():
    torch.optim.SGD(model.parameters(), lr=0.1)
    score(model.eval(), batches(STEPS, "data"), "forward")


def baseline_after_optimizer():
    torch.optim.SGD(model.parameters(), lr=0.1)
    score(model.eval(), batches(STEPS + 3, "eval"))
    model.train()
    train()


def scoring_without_loader():
    for _ in range(STEPS):
        with torch.no_grad():
            model(ONES)


def baseline_before_optimizer():
    score(model.eval(), batches(STEPS + 3, "data"), "forward")
    model.train()
    train()


def marked():
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)

    @trainprof.phase("data")
    def read():
        for _ in range(STEPS):
            stall("data")
            yield ONES

    @trainprof.phase("generate")
    def roll_out():
        model(ONES, "generate")
        raise KeyError

    for batch in read():
        with contextlib.suppress(KeyError):
            roll_out()
        with trainprof.phase("eval"):
            score(model, batches(1, "eval"))
        model(batch).sum().backward()
        with trainprof.phase("optimizer"):
            optimizer.step()
            stall("optimizer")


def expect():
    with open("expected.json", "w") as file:
        json.dump({"steps": STEPS, "seconds": seconds}, file)


if __name__ == "__main__":
    globals()[sys.argv[1]]()
    expect()
