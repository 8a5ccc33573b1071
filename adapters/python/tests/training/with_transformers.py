"""Trains a tiny GPT-2 under the known load."""

import torch
from transformers import GPT2Config, GPT2LMHeadModel, Trainer, TrainerCallback, TrainingArguments

from load import ACCUMULATION, BATCH, DATA, LENGTH, STEPS, draw, rest, save
from smitap.transformers import EnergyCallback


class Resting(TrainerCallback):
    on_train_begin = rest


model = GPT2LMHeadModel(GPT2Config(vocab_size=LENGTH, n_positions=LENGTH, n_embd=8, n_layer=1, n_head=1))
model.register_forward_pre_hook(lambda module, _: draw(module.training))
arguments = TrainingArguments(
    "out",
    max_steps=STEPS,
    per_device_train_batch_size=BATCH,
    gradient_accumulation_steps=ACCUMULATION,
    include_num_input_tokens_seen="all",
    logging_steps=2,
    eval_strategy="steps",
    eval_steps=3,
    save_steps=3,
    use_cpu=True,
    disable_tqdm=True,
    report_to="tensorboard",
)
trainer = Trainer(model, arguments, train_dataset=DATA, eval_dataset=DATA[:8], callbacks=[EnergyCallback(), Resting()])
save(trainer.train().metrics)
if torch.distributed.is_initialized():
    torch.distributed.barrier()
    torch.distributed.destroy_process_group()
