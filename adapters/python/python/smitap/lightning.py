"""Energy in the logs of Lightning's Trainer: `Trainer(callbacks=[EnergyCallback()])`."""

from __future__ import annotations

import functools
import importlib.util
import sys
from collections.abc import Callable, Mapping
from typing import Any

import torch

from ._training import Meter, own_gpus

# Lightning comes under two names, and each refuses the other's callbacks.
if "lightning" in sys.modules or ("pytorch_lightning" not in sys.modules and importlib.util.find_spec("lightning")):
    from lightning.pytorch import Callback
else:
    from pytorch_lightning import Callback

__all__ = ["EnergyCallback"]


def _input_ids(batch: Any) -> int:
    ids = batch.get("input_ids") if isinstance(batch, Mapping) else None
    return int(ids.numel()) if isinstance(ids, torch.Tensor) else 0


class EnergyCallback(Callback):  # type: ignore[misc]
    """Marks `step`, `evaluate` and `checkpoint` as regions, and logs the energy of all ranks every `log_every_n_steps`.

    The keys are `energy/joules`, `energy/joules_per_step`, `energy/watts` and `energy/joules_per_token`. `tokens` gives
    the tokens of one rank's batch, and by default counts its `input_ids`. The last log has the whole run's figures,
    which stay in `trainer.callback_metrics`.
    """

    def __init__(self, tokens: Callable[[Any], float] = _input_ids) -> None:
        if not callable(tokens):
            raise TypeError(f"tokens is a function of a batch, not {type(tokens).__name__}")
        self._meter, self._count_tokens = Meter(), tokens
        self._tokens, self._global_step = 0.0, 0

    def setup(self, trainer: Any, pl_module: Any, stage: str) -> None:
        gpus = own_gpus(pl_module, trainer.strategy.root_device, trainer.local_rank)
        self._meter.start(gpus if trainer.world_size > 1 else [])
        # No hook tells of the end of a checkpoint, or of one with only the weights.
        if stage == "fit":
            trainer.save_checkpoint = functools.partial(self._save_checkpoint, trainer.save_checkpoint)

    def _save_checkpoint(self, save: Callable[..., None], *args: Any, **kwargs: Any) -> None:
        self._meter.begin_pause("checkpoint")
        try:
            save(*args, **kwargs)
        finally:
            self._meter.end_pause()

    def teardown(self, trainer: Any, pl_module: Any, stage: str) -> None:
        self._meter.end_training()
        wrapper = vars(trainer).get("save_checkpoint")
        if isinstance(wrapper, functools.partial) and wrapper.func == self._save_checkpoint:
            del trainer.save_checkpoint
            if trainer.save_checkpoint != wrapper.args[0]:
                trainer.save_checkpoint = wrapper.args[0]

    def on_exception(self, trainer: Any, pl_module: Any, exception: BaseException) -> None:
        self.teardown(trainer, pl_module, "fit")

    def on_train_start(self, trainer: Any, pl_module: Any) -> None:
        self._tokens, self._global_step = 0.0, trainer.global_step
        self._meter.begin_training()

    def on_train_batch_start(self, trainer: Any, pl_module: Any, batch: Any, batch_idx: int) -> None:
        self._meter.begin_step()

    def on_train_batch_end(self, trainer: Any, pl_module: Any, outputs: Any, batch: Any, batch_idx: int) -> None:
        self._tokens += float(self._count_tokens(batch))
        # While gradients accumulate, the step goes on.
        if trainer.global_step == self._global_step:
            return
        # The ranks that split one model among them all get the same batch.
        sampling = getattr(trainer.strategy, "distributed_sampler_kwargs", None) or {}
        self._meter.end_step(self._tokens * sampling.get("num_replicas", trainer.world_size) / trainer.world_size)
        self._tokens, self._global_step = 0.0, trainer.global_step
        if trainer.log_every_n_steps and (_logged_step(trainer) + 1) % trainer.log_every_n_steps == 0:
            _log(trainer, self._meter.figures())

    def on_train_end(self, trainer: Any, pl_module: Any) -> None:
        _log(trainer, self._meter.figures(of_whole_run=True))
        self._meter.end_training()

    def on_validation_start(self, trainer: Any, pl_module: Any) -> None:
        self._meter.begin_pause("evaluate")

    def on_validation_end(self, trainer: Any, pl_module: Any) -> None:
        self._meter.end_pause()

    on_test_start, on_test_end = on_validation_start, on_validation_end


def _logged_step(trainer: Any) -> int:
    """The number under which Lightning logs the current step. `global_step` differs, as it counts each optimizer."""
    return int(getattr(trainer.fit_loop.epoch_loop, "_batches_that_stepped", trainer.global_step - 1))


def _log(trainer: Any, figures: dict[str, float]) -> None:
    for logger in trainer.loggers if figures else ():
        logger.log_metrics(figures, step=_logged_step(trainer))
    trainer.callback_metrics.update({name: torch.tensor(value) for name, value in figures.items()})
