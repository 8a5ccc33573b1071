"""Real PyTorch, Transformers and Lightning on the CPU, beside simulated GPUs. `.ci/checks/python.sh` installs them."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

HERE = Path(__file__).parent
STEPS, TOKENS_OF_A_RANK = 6, 6 * 2 * 4 * 8
TORCHRUN = ["-m", "torch.distributed.run", "--nproc-per-node", "2", "--rdzv-backend", "c10d"]
TORCHRUN += ["--rdzv-endpoint", "127.0.0.1:0", "--local-addr", "127.0.0.1"]
STAT = ["-m", "smitap", "stat", "-o", "stat.json", "--", sys.executable]
ONE_RANK = {"transformers": [HERE / "with_transformers.py"], "lightning": [HERE / "with_lightning.py", "1"]}


def python(folder, *words, sim):
    environment = os.environ | {"OMP_NUM_THREADS": "1", "GLOO_SOCKET_IFNAME": "lo", "HF_HUB_OFFLINE": "1"}
    environment |= {"SMITAP_SIM": sim} if sim else {}
    words = [sys.executable, *words]
    done = subprocess.run(words, cwd=folder, env=environment, capture_output=True, text=True, timeout=280)
    assert done.returncode == 0, done.stderr
    return done


def logged(folder):
    """The energy in TensorBoard's file, by the last part of each name."""
    [file] = folder.rglob("events.out.tfevents.*")
    events = EventAccumulator(str(file)).Reload()
    tags = [tag for tag in events.Tags()["scalars"] if "energy/" in tag]
    return {tag.split("/")[-1]: [event.value for event in events.Scalars(tag)] for tag in tags}


def test_the_manuals_examples_with_pytorch_run(tmp_path):
    pages = [HERE.parents[3] / page for page in ("docs/guide/python.md", "tests/data/a513e72/examples.md")]
    blocks = {block.split("```")[0] for page in pages for block in page.read_text().split("\n```python\n")[1:]}
    heavy = [block for block in blocks if "import torch" in block]
    assert len(heavy) >= 2
    for block in heavy:
        (tmp_path / "example.py").write_text(block)
        launcher = TORCHRUN if "torch.distributed" in block else []
        assert python(tmp_path, *launcher, "example.py", sim="mi300x:2").stdout


def test_dynamo_compiles_the_same_graphs_with_regions_and_one_warning_says_where_to_put_them(tmp_path):
    found = json.loads(python(tmp_path, HERE / "compiled.py", sim="mi300x:1").stdout)
    for name, (without, with_regions) in found["graphs"].items():
        assert without == with_regions and sum(map(len, without)) >= 3, name
    [warning] = found["warnings"]
    assert "around the call" in warning
    assert found["counts"] == {"around": 4 * len(found["graphs"]), "inner": 1, "kept": 1, "decorated": 1}


@pytest.mark.parametrize(
    ("ranks", "words"),
    [
        (1, ONE_RANK["transformers"]),
        (2, [*STAT, *TORCHRUN, HERE / "with_transformers.py"]),
        (1, ONE_RANK["lightning"]),
        (2, [*STAT, HERE / "with_lightning.py", "2", "local"]),
    ],
    ids=["transformers-1", "transformers-2", "lightning-1", "lightning-2"],
)
def test_a_callback_logs_the_true_joules_of_all_ranks(tmp_path, ranks, words):
    # Two ranks leave the third GPU alone, and it must not count.
    python(tmp_path, *words, sim=f"mi300x:{2 * ranks - 1}")
    truths = [json.loads((tmp_path / f"rank{rank}.json").read_text()) for rank in range(ranks)]
    trained, evaluated = (sum(sum(truth[key]) for truth in truths) for key in ("training", "evaluation"))
    expected = {
        "joules": trained + evaluated,
        "joules_per_step": trained / STEPS,
        "joules_per_token": trained / (ranks * TOKENS_OF_A_RANK),
    }
    logs = logged(tmp_path)
    for name, value in expected.items():
        print(name, logs[name][-1] / value)
        assert logs[name][-1] == pytest.approx(value, rel=0.02), name
        assert truths[0]["metrics"][f"energy/{name}"] == pytest.approx(logs[name][-1]), name
    # Each log is of two steps, which are four passes.
    windows = [sum(sum(truth["training"][first : first + 4]) for truth in truths) for first in (0, 4, 8)]
    tokens = ranks * TOKENS_OF_A_RANK / 3
    assert logs["joules_per_token"][:-1] == pytest.approx([joules / tokens for joules in windows], rel=0.02)
    assert len(logs["watts"]) == 4 and 0 < logs["watts"][-1] < 200 + 400 * ranks
    for regions in (truth["regions"] for truth in truths):
        assert regions["step"][:2] == [STEPS, TOKENS_OF_A_RANK] and regions["step"][2] != "shared"
        assert (regions["evaluate"][0], regions["checkpoint"][0]) == (2, 2)
    if ranks > 1:
        regions = json.loads((tmp_path / "stat.json").read_text())["regions"]
        [step] = [region for region in regions if region["name"] == "step"]
        assert (step["ranks"], step["work"]) == (2, 2 * TOKENS_OF_A_RANK)


@pytest.mark.skipif(Path("/sys/module/amdgpu").exists(), reason="this machine has a GPU")
@pytest.mark.parametrize("framework", ONE_RANK)
def test_with_no_gpu_a_callback_warns_once_and_logs_nothing(tmp_path, framework):
    done = python(tmp_path, "-Werror:smitap", *ONE_RANK[framework], sim=None)
    assert done.stderr.count("smitap logs no energy") == 1 and "regions have no joules" not in done.stderr
    assert logged(tmp_path) == {} and "energy" not in (tmp_path / "rank0.json").read_text()
