"""DeepSpeed's steps, which are those that its engine counts in `global_steps`."""

from __future__ import annotations

from typing import Any

from trainprof._hooks._layout_hooks import SCHEDULES, report_schedule
from trainprof._hooks._optimizer import as_update, count_no_steps_in
from trainprof._hooks._wrap import count_as, observe
from trainprof._probe import native

_BACKWARD = native.phase_number("backward")


def hook_engine(module: Any) -> None:
    engine = module.DeepSpeedEngine
    # Not `step`, which is called for every micro-batch, and never by the pipeline engine.
    engine._take_model_step = as_update(engine._take_model_step, is_whole=True)
    count_no_steps_in(engine, "_configure_optimizer")
    count_as(_BACKWARD, engine, "backward")
    count_as(_BACKWARD, engine, "allreduce_gradients")


def hook_pipeline_engine(module: Any) -> None:
    engine, schedule = module.PipelineEngine, module.schedule
    observe(
        SCHEDULES, lambda own, _: report_schedule("1F1B", own.micro_batches), engine, "__init__"
    )
    for instruction in (schedule.BackwardPass, schedule.ReduceGrads, schedule.ReduceTiedGrads):
        name = engine._INSTRUCTION_MAP[instruction].__name__
        count_as(_BACKWARD, engine, name)
        engine._INSTRUCTION_MAP[instruction] = getattr(engine, name)
