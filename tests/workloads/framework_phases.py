"""Validates, saves and generates with a framework's own calls. It knows nothing of trainprof.

usage: framework_phases.py trainer|lightning|fabric|deepspeed|megatron|libraries
It writes expected.json, as side_phases.py does.
"""

import os
import sys

import gloo_ending  # noqa: F401
import torch
import transformers
from side_phases import DEVICE, STEPS, Samples, SlowToSave, expect, stall
from torch.utils.data import DataLoader

TOKENS = torch.ones(8, dtype=torch.long)


class Rows(Samples):
    def __getitem__(self, index):
        stall(self.phase)
        return {"input_ids": TOKENS, "labels": TOKENS}


def language_model():
    config = transformers.LlamaConfig(
        vocab_size=50,
        hidden_size=16,
        intermediate_size=24,
        num_hidden_layers=1,
        num_attention_heads=2,
    )
    return transformers.LlamaForCausalLM(config).to(DEVICE)


def trainer():
    class Runner(transformers.Trainer):
        def _save_rng_state(self, folder):
            stall("checkpoint" if self.state.global_step < STEPS else "tail.checkpoint")

        def evaluation_loop(self, *args, **kwargs):
            self.eval_dataset.phase = "eval" if self.state.global_step < STEPS else "tail.eval"
            return super().evaluation_loop(*args, **kwargs)

    arguments = transformers.TrainingArguments(
        "output",
        max_steps=STEPS,
        per_device_train_batch_size=1,
        eval_strategy="steps",
        eval_steps=3,
        save_steps=3,
        report_to=[],
    )
    data = {"train_dataset": Rows(STEPS, "data"), "eval_dataset": Rows(2, "eval")}
    Runner(language_model(), arguments, **data).train()


def lightning():
    import lightning

    class Task(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.model = language_model()

        def training_step(self, batch):
            return self.model(**batch).loss

        def validation_step(self, batch):
            stall("eval" if self.global_step < STEPS else "tail.eval")
            self.model(**batch)

        def on_save_checkpoint(self, checkpoint):
            stall("checkpoint" if self.global_step < STEPS else "tail.checkpoint")

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), lr=0.1)

    runner = lightning.Trainer(max_epochs=2, logger=False, enable_progress_bar=False)
    runner.fit(Task(), DataLoader(Rows(STEPS // 2, "data")), DataLoader(Rows(2, "untimed")))


def fabric():
    """It saves after step 2, and generates after step 4."""
    import lightning

    class Gathered(torch.nn.Module):
        def state_dict(self):
            stall("checkpoint")
            return {}

    runner, model = lightning.Fabric(accelerator="cpu"), language_model()
    wrapped, optimizer = runner.setup(model, torch.optim.SGD(model.parameters(), lr=0.1))
    for step in range(1, STEPS + 1):
        runner.backward(wrapped(TOKENS[None], labels=TOKENS[None]).loss)
        optimizer.step()
        if step == 2:
            runner.save("state.ckpt", {"model": wrapped, "slow": Gathered()})
        elif step == 4:
            settings = transformers.GenerationConfig(max_new_tokens=2, eos_token_id=-1)
            cache = transformers.ContinuousBatchingConfig(num_blocks=8, max_batch_tokens=16)
            with model.register_forward_hook(lambda *_: stall("generate")):
                (result,) = model.generate_batch([[1, 2]], settings, cache).values()
            assert len(result.generated_tokens) == 2, result


def join_group_of_one(backend):
    os.environ |= {"RANK": "0", "LOCAL_RANK": "0", "WORLD_SIZE": "1"}
    store = torch.distributed.HashStore()
    torch.distributed.init_process_group(backend, store=store, rank=0, world_size=1)


def deepspeed():
    """A pipeline, which evaluates after step 2 and saves after step 4."""
    import deepspeed

    def batches(phase):
        while True:
            stall(phase)
            yield torch.ones(1, 4), torch.ones(1, 4)

    join_group_of_one("nccl")
    deepspeed.init_distributed()
    model = deepspeed.PipelineModule([torch.nn.Linear(4, 4)], 1, loss_fn=torch.nn.MSELoss())
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    engine, *_ = deepspeed.initialize(
        model=model, optimizer=optimizer, config={"train_batch_size": 1}
    )
    optimizer.register_state_dict_pre_hook(lambda _: stall("checkpoint"))
    for step in range(1, STEPS + 1):
        engine.train_batch(batches("untimed"))
        if step == 2:
            engine.eval_batch(batches("eval"))
        elif step == 4:
            engine.save_checkpoint("saved")


def megatron():
    """Megatron's own loop, which evaluates and saves after step 4, and again at the end."""
    from megatron.core.enums import ModelType
    from megatron.training import (
        arguments,
        checkpointing,
        get_train_state,
        global_vars,
        initialize,
        pretrain,
    )
    from megatron.training.argument_utils import pretrain_cfg_container_from_args

    def stall_in(phase):
        stall(phase if get_train_state().iteration < STEPS else f"tail.{phase}")

    def forward_step(data, model):
        next(data)
        if not model.training:
            stall_in("eval")
        ids = TOKENS[None].cuda()
        mask = torch.zeros(1, 1, 8, 8, dtype=torch.bool, device="cuda")
        return model(ids, ids, mask, labels=ids), lambda losses: (losses.mean(), {})

    def slow_state(*args, original=checkpointing.generate_state_dict, **kwargs):
        stall_in("checkpoint")
        return original(*args, **kwargs)

    checkpointing.generate_state_dict = slow_state
    initialize._compile_dependencies = bool  # which would write into the installed package
    sys.argv[1:] = f"""--num-layers 1 --hidden-size 16 --num-attention-heads 2 --seq-length 8
        --max-position-embeddings 8 --micro-batch-size 1 --lr 0.1 --train-iters {STEPS}
        --eval-interval 4 --eval-iters 2 --save-interval 4 --save saved --num-workers 0
        --tokenizer-type NullTokenizer --vocab-size 50 --transformer-impl local
        --no-gradient-accumulation-fusion --no-masked-softmax-fusion --no-persist-layer-norm
        --no-rope-fusion --no-check-for-nan-in-loss-and-grad --rerun-mode disabled""".split()
    # It exchanges objects, which on a GPU takes kernels that really run.
    join_group_of_one("cpu:gloo,cuda:nccl")
    config = pretrain_cfg_container_from_args(arguments.parse_and_validate_args())
    global_vars.set_run_config(config)
    rows = Rows(20, "untimed")
    pretrain(
        config, lambda *_, **__: (rows, rows, rows), ModelType.encoder_or_decoder, forward_step
    )


def libraries():
    """Each step but the last calls another."""
    import safetensors.torch
    import torch.distributed.checkpoint as dcp
    from accelerate import Accelerator

    class SlowState(dict):
        def state_dict(self):
            stall("checkpoint")
            return {"weight": torch.ones(2)}

        def load_state_dict(self, state):
            raise NotImplementedError

        def items(self):
            stall("checkpoint")
            return super().items()

    def slow_logits(_, scores):
        stall("generate")
        return scores

    model, tokens = language_model(), TOKENS[None].to(DEVICE)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    calls = [
        lambda: model.generate(tokens, max_new_tokens=2, logits_processor=[slow_logits]),
        lambda: safetensors.torch.save_file(SlowState(weight=torch.ones(2)), "state.safetensors"),
        lambda: Accelerator().save(SlowToSave("checkpoint"), "state.pt"),
        lambda: dcp.save({"state": SlowState()}, checkpoint_id="whole"),
        lambda: dcp.async_save({"state": SlowState()}, checkpoint_id="later").result(),
    ]
    for call in [*calls, bool]:
        model(tokens, labels=tokens).loss.backward()
        optimizer.step()
        call()


globals()[sys.argv[1]]()
expect()
