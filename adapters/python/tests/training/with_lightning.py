"""Trains an embedding under the known load. Lightning starts as many ranks as the first argument says."""

import sys

import lightning
import torch
from lightning.pytorch.callbacks import ModelCheckpoint

import smitap
from load import ACCUMULATION, BATCH, DATA, LENGTH, STEPS, draw, rest, save
from smitap.lightning import EnergyCallback

if "local" in sys.argv:
    smitap.open(gpus="local")


class Model(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.embedding = torch.nn.Embedding(LENGTH, 2)

    def training_step(self, batch):
        draw(self.training)
        return self.embedding(batch["input_ids"]).sum()

    validation_step, on_fit_start = training_step, rest

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.1)


trainer = lightning.Trainer(
    accelerator="cpu",
    devices=int(sys.argv[1]),
    max_steps=STEPS,
    accumulate_grad_batches=ACCUMULATION,
    log_every_n_steps=2,
    val_check_interval=3 * ACCUMULATION,
    num_sanity_val_steps=0,
    enable_progress_bar=False,
    callbacks=[EnergyCallback(), ModelCheckpoint(every_n_train_steps=3, save_weights_only=True)],
)
trainer.fit(Model(), *(torch.utils.data.DataLoader(data, BATCH) for data in (DATA, DATA[:8])))
save({name: float(value) for name, value in trainer.callback_metrics.items()})
