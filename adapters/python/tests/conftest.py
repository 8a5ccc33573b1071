"""The tests run against an installed package, inside a new `mi300x` node of the rig that has two GPUs.

`.ci/checks/python.sh` arranges that, and names the node's folder in SMITAP_RIG_NODE.
"""

import json
import os
import signal
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[3]
COMMAND = str(Path(sys.executable).with_name("smitap"))

# A shell starts its background jobs with Ctrl-C ignored, and the tests that send it would wait for ever.
signal.signal(signal.SIGINT, signal.default_int_handler)


def rig(command, *arguments):
    words = [sys.executable, ROOT / "tests/rig/rig", command, os.environ["SMITAP_RIG_NODE"], *arguments]
    return subprocess.run(words, check=True, capture_output=True, text=True).stdout


@pytest.fixture
def run(tmp_path):
    """Runs a script in a new interpreter, by default on a simulated node, and gives the finished process."""

    def run(script, *, under=(), status=0, **variables):
        (tmp_path / "script.py").write_text("import json, os, sys, time, smitap\n" + textwrap.dedent(script))
        environment = os.environ | {"SMITAP_SIM": "mi300x:2"} | variables
        words = [*under, sys.executable, "script.py"]
        done = subprocess.run(words, cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=120)
        assert done.returncode == status, done.stderr
        return done

    return run


@pytest.fixture
def command(tmp_path):
    """Runs the installed command, and gives its JSON."""
    return lambda *words: json.loads(subprocess.check_output([COMMAND, "--json", *words], cwd=tmp_path))


@pytest.fixture
def simulated():
    """New regions on two simulated GPUs."""
    import smitap

    with smitap.open(sim="mi300x:2") as node:
        yield node
    smitap.finish()
