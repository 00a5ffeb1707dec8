"""After each step the host waits long for the GPU, and then works for a shorter time while that is
idle. A line's comment is its name."""

import time

import torch
from torch import nn

model = nn.Linear(8192, 8192, device="cuda")
optimizer = torch.optim.SGD(model.parameters(), 0.01)
rows = torch.empty(8192, 8192, device="cuda")
for _ in range(40):
    loss = model(rows).sum()
    loss.backward()
    optimizer.step()
    loss.item()  # wait
    end = time.monotonic() + 0.02
    while time.monotonic() < end:
        sum(range(20_000))  # log
