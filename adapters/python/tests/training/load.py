"""A tiny model's data, and a known load. Rank 0 draws 600 W in a pass and rank 1 400 W, and 1 W in between."""

import json
import os
import time
from pathlib import Path

import torch

import smitap

STEPS, ACCUMULATION, BATCH, LENGTH = 6, 2, 4, 8
DATA = [{"input_ids": torch.arange(LENGTH), "labels": torch.arange(LENGTH)}] * 128
HAS_GPUS = "SMITAP_SIM" in os.environ

# The simulation's own joules of each pass on this rank's GPU.
passes = {"training": [], "evaluation": []}


def rank():
    return int(os.environ.get("LOCAL_RANK", 0))


def rest(*_, **__):
    if HAS_GPUS:
        smitap.simulate_load(1, rank())


def draw(is_training):
    if HAS_GPUS:
        before = smitap.true_joules(rank())
        smitap.simulate_load(600 - 200 * rank(), rank())
        time.sleep(0.2)
        rest()
        passes["training" if is_training else "evaluation"].append(smitap.true_joules(rank()) - before)


def save(metrics):
    totals = smitap.totals() if HAS_GPUS else {}
    regions = {name: [total.count, total.work, total.quality] for name, total in totals.items()}
    Path(f"rank{rank()}.json").write_text(json.dumps({**passes, "regions": regions, "metrics": metrics}))
