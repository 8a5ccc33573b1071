"""The load that a program gives a simulated GPU."""

from conftest import COMMAND

STEP = """
node = smitap.open()
smitap.simulate_load(123, device=1)
before = smitap.true_joules(1)
time.sleep(0.01)  # the firmware samples once a millisecond
assert smitap.true_joules(1) >= before + 1.23
print(node.read("power_current:device=1")[0].value)
"""


def test_a_node_shows_the_load_and_the_true_joules_rise_with_it(run):
    assert run(STEP).stdout == "123\n"


def test_the_processes_under_stat_share_one_load(run):
    other = f"os.system('{COMMAND} --json read power_current:device=1')"
    done = run(STEP + "sys.stdout.flush()\n" + other, under=[COMMAND, "stat", "--"])
    assert '"value":123' in "".join(done.stdout.split())
