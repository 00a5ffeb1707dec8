"""Uses every kind of timer in compiled code, which fails if one of them breaks the graph."""

import torch
import trainprof

tracker = trainprof.TelemetryTracker()
made_outside = trainprof.timer("outside"), trainprof.cuda_timer("outside")


@tracker.cuda_timer("traced")
@tracker.timer("traced")
def decorated(x):
    return x.sin()


def makes_timers(x):
    with tracker.timer("traced"), tracker.cuda_timer("traced"), trainprof.cuda_timer("traced"):
        return decorated(x)


def enters_timers(x):
    with made_outside[0], made_outside[1]:
        return x.sin()


for function in [makes_timers] + [enters_timers] * (torch.__version__ >= "2.14"):
    compiled = torch.compile(function, backend="eager", fullgraph=True)
    assert compiled(torch.ones(2)).equal(torch.ones(2).sin())
with made_outside[0]:
    pass
