"""The annotations library that the package carries."""

import json
import subprocess
import sys


def test_the_command_finds_the_library_and_gets_the_ranges_of_a_program():
    program = "import ctypes; roctx = ctypes.CDLL(None); roctx.roctxRangePushA(b'step'); roctx.roctxRangePop()"
    stat = [sys.executable, "-m", "smitap", "--sim", "mi300x:1", "stat", "--json", "--annotations", "roctx", "--"]
    script = ["sh", "-c", '"$@"', "sh", sys.executable, "-c", program]
    summary = json.loads(subprocess.run(stat + script, capture_output=True, check=True).stderr)
    assert [(region["name"], region["count"]) for region in summary["regions"]] == [("step", 1)]
