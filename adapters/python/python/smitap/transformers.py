"""Energy in the logs of Hugging Face's Trainer: `Trainer(callbacks=[EnergyCallback()])`."""

from __future__ import annotations

import inspect
from typing import Any

from transformers.trainer_callback import CallbackHandler, DefaultFlowCallback, TrainerCallback

from ._training import Meter, own_gpus

__all__ = ["EnergyCallback"]


class EnergyCallback(TrainerCallback):  # type: ignore[misc]
    """Marks `step`, `evaluate` and `checkpoint` as regions, and adds the energy of all ranks to each log of the loss.

    The keys are `energy/joules`, `energy/joules_per_step`, `energy/watts` and, with the Trainer's
    `include_num_input_tokens_seen`, `energy/joules_per_token`. The metrics that `train()` returns have them for the
    whole run.
    """

    def __init__(self) -> None:
        self._meter = Meter()
        self._tokens_seen = 0

    def _start(self, args: Any, model: Any) -> None:
        self._meter.start(own_gpus(model, args.device, args.local_process_index) if args.world_size > 1 else [])

    def _precede_the_loggers(self) -> None:
        """The Trainer calls its loggers before the user's callbacks, and so they would never see what this one adds.

        No argument leads to the list of callbacks, but its owner is among the callers. A move towards the front
        leaves the rest of the list where the running loop expects it.
        """
        frame = inspect.currentframe()
        while frame is not None and not isinstance(frame.f_locals.get("self"), CallbackHandler):
            frame = frame.f_back
        callbacks = [] if frame is None else frame.f_locals["self"].callbacks
        if self in callbacks:
            callbacks.remove(self)
            callbacks.insert(int(bool(callbacks) and isinstance(callbacks[0], DefaultFlowCallback)), self)

    def _begin_what_is_due(self, control: Any) -> None:
        """No event tells of the begin of an evaluation or a checkpoint, but `control` says which comes next."""
        if control.should_evaluate or control.should_save:
            self._meter.begin_pause("evaluate" if control.should_evaluate else "checkpoint")

    def on_train_begin(self, args: Any, state: Any, control: Any, model: Any = None, **kwargs: Any) -> None:
        self._precede_the_loggers()
        self._start(args, model)
        self._tokens_seen = state.num_input_tokens_seen
        self._meter.begin_training()

    def on_step_begin(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        self._meter.begin_step()

    def on_step_end(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        # The Trainer counts the tokens of all ranks, and a job's summary adds the ranks' work up.
        tokens, self._tokens_seen = state.num_input_tokens_seen - self._tokens_seen, state.num_input_tokens_seen
        self._meter.end_step(max(tokens, 0) / args.world_size)
        self._begin_what_is_due(control)

    def on_epoch_end(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        self._begin_what_is_due(control)

    def on_prediction_step(self, args: Any, state: Any, control: Any, model: Any = None, **kwargs: Any) -> None:
        # This is the first sign of an evaluation that the program or another callback has asked for.
        self._start(args, model)
        self._meter.begin_pause("evaluate")

    def on_evaluate(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        self._meter.end_pause()
        self._begin_what_is_due(control)

    def on_predict(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        self._meter.end_pause()

    def on_save(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        # The Trainer decides on a checkpoint of the best model only after `on_evaluate`.
        self._meter.end_pause(had_no_begin=args.save_strategy == "best")

    def on_log(self, args: Any, state: Any, control: Any, logs: Any = None, **kwargs: Any) -> None:
        # Every rank makes these two kinds of log. A program's own may come from one rank, which must not wait.
        is_last = "train_runtime" in logs
        if is_last or ("loss" in logs and "learning_rate" in logs and not self._meter.is_in_step):
            figures = self._meter.figures(of_whole_run=is_last)
            logs.update(figures)
            # The history has its copy of the log already.
            for entry in state.log_history[-1:]:
                entry.update(figures)

    def on_train_end(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        self._meter.end_training()
