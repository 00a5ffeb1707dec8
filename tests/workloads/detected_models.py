"""Trains small models in many ways, in one process."""

import weakref

import torch
from detection import WIDTH, Block, Language, ids, observe, train
from torch import nn
from torch.utils.checkpoint import checkpoint


class Task(nn.Module):
    """Takes a batch, as a LightningModule does, and has a frozen teacher."""

    def __init__(self):
        super().__init__()
        self.student = Language()
        self.teacher = Language().requires_grad_(False)

    def forward(self, batch):
        with torch.autocast("cpu", torch.bfloat16):
            self.teacher(batch[0])
            return self.student(batch[0][:, :-1]) + self.student(input_ids=batch[1])


class Distilling(nn.Module):
    """The teacher comes first, and differs in shape and precision."""

    def __init__(self, teach):
        super().__init__()
        self.teacher = Language(Mixture).bfloat16().requires_grad_(False)
        self.teacher.config.num_hidden_layers = 7
        self.student = Language()
        self.teach = teach

    def forward(self, batch):
        self.teach(self.teacher, batch)
        return self.student(batch)


class Adapted(nn.Module):
    def __init__(self):
        super().__init__()
        self.base = nn.Linear(WIDTH, WIDTH, bias=False).requires_grad_(False)
        self.adapter = nn.Linear(WIDTH, 1, bias=False)
        self.block = Block().requires_grad_(False)

    def forward(self, x):
        return self.block(self.base(x) + self.adapter(x))


class Reentrant(Adapted):
    def forward(self, x):
        return checkpoint(super().forward, x.requires_grad_(), use_reentrant=True)


class Mixture(nn.Module):
    def __init__(self):
        super().__init__()
        self.experts = nn.ModuleList(Block() for _ in range(4))
        self.shared_experts = Block()

    def forward(self, x):
        return self.experts[0](x) + self.shared_experts(x)


def plain():
    train(Language())


def evaluation():
    model = Language()
    train(model, 1)
    with torch.no_grad():
        model(ids(7))
    with torch.inference_mode():
        model(ids(7))
    model.eval()(ids(7))
    train(model.train(), 1)
    model.eval()(ids(7))


def trained_in_evaluation_mode():
    train(Language().eval())


def only_evaluated():
    Language().eval()(ids())


def copy_evaluated():
    copy = Language().eval()
    copy(ids())
    train(Language())


def inside_another_module():
    model = Task()
    for _ in range(2):
        model((ids(), ids(1, 4))).backward()


def teacher_without_gradients():
    train(Distilling(torch.no_grad()(lambda teacher, batch: teacher(batch))), 3)


def teacher_never_called():
    train(Distilling(lambda *_: None))


def teacher_unfrozen():
    model = Task()
    for _ in range(3):
        model((ids(), ids())).backward()
        model.requires_grad_()


def with_adapters(block=Adapted):
    model = Language(block)
    model.head.requires_grad_(False)
    return model


def adapters():
    train(with_adapters())


def adapters_recomputed():
    train(with_adapters(Reentrant))


def adapters_compiled():
    train(torch.compile(with_adapters(), backend="eager", fullgraph=True))


def in_a_closure():
    model = Language()
    optimizer = torch.optim.SGD(model.parameters(), lr=0)
    for _ in range(2):
        optimizer.step(lambda: model(ids()).backward())


def called_in_parts():
    model = Language()
    for _ in range(2):
        nn.MSELoss()(model.head(model.trunk(ids())).sum(), torch.zeros(())).backward()


def embedded_inputs():
    Language()(inputs_embeds=torch.zeros(3, 5, WIDTH)).backward()


def uneven_lengths():
    model = Language()
    for length in (10, 30):
        model(ids(1, length)).backward()


def packed():
    Language()(ids(1, 40), cu_seq_lens_q=torch.tensor([0, 10, 20, 30, 40])).backward()


def ever_longer():
    model = Language()
    for length in range(1, 301):
        model(ids(1, length)).backward()


def autocast():
    model = Language()
    with torch.autocast("cpu", torch.float16):
        loss = model(ids())
    loss.backward()


def half_weights():
    train(Language().bfloat16())


def recomputed():
    train(Language(recomputes=True))


def experts():
    train(Language(Mixture, num_local_experts=4, num_experts_per_tok=1))


def compiled():
    train(torch.compile(Language(), backend="aot_eager", fullgraph=True))


def traced():
    model = Language()
    graph = torch.jit.trace(model, ids(), check_trace=False).graph
    return "aten::size" in str(graph)


def lazy():
    model = nn.Sequential(nn.LazyLinear(3))
    for _ in range(2):
        model(torch.zeros(1, 4)).sum().backward()


def unfrozen_later():
    model = Language().requires_grad_(False)
    model(ids())
    train(model.requires_grad_())


def deleted():
    model = Language()
    train(model)
    references = weakref.ref(model), weakref.ref(model.head.weight)
    del model
    return [reference() is None for reference in references]


def unreadable_config():
    class Config:
        def __getattr__(self, name):
            if name == "num_hidden_layers":
                raise RuntimeError("differs by layer")
            raise AttributeError(name)

    model = Language()
    model.config = Config()
    train(model)


observe(
    [
        *(plain, evaluation, trained_in_evaluation_mode, only_evaluated, inside_another_module),
        *(in_a_closure, called_in_parts, embedded_inputs, uneven_lengths, packed, ever_longer),
        *(autocast, half_weights, recomputed, experts, traced, lazy, unfrozen_later, deleted),
        *(teacher_without_gradients, teacher_never_called, teacher_unfrozen),
        *(adapters, adapters_recomputed, adapters_compiled),
        *(copy_evaluated, compiled, unreadable_config),
    ]
)
