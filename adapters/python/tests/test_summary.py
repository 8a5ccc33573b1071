"""The summary of the running process."""

import json

import pytest

import smitap
from conftest import COMMAND


def test_the_summary_so_far_has_the_commands_keys_and_names_the_idle_gpus(run, tmp_path):
    script = """
    for _ in range(2):
        with smitap.region("step", work=10):
            time.sleep(0.3)
        summary = smitap.summary(pue=1.5)
    print(json.dumps([summary, smitap.totals()["step"].joules]))
    """
    variables = {"SMITAP_SIM": "mi300x:8,idle=1+2+3+4+5+6+7", "SMITAP_CARBON": "400"}
    summary, joules = json.loads(run(script, **variables).stdout)
    idle = [finding["device"] for finding in summary["findings"] if finding["kind"] == "idle"]
    assert idle == list(range(1, 8))
    [step] = summary["regions"]
    assert (step["count"], step["work"], step["energy_j"]) == (2, 20, pytest.approx(joules, rel=0.02))
    assert summary["co2_g"] == pytest.approx(summary["energy_j"] / 3.6e6 * 1.5 * 400)
    assert summary["runs"][0]["argv"][1:] == ["script.py"] and summary["runs"][0]["version"] == smitap.__version__

    run("", under=[COMMAND, "stat", "-o", "stat.json"], **variables)
    assert summary.keys() == smitap.load(tmp_path / "stat.json").summary.keys()


@pytest.mark.usefixtures("simulated")
@pytest.mark.parametrize("factor", [{"pue": -1}, {"pue": 0.5}, {"carbon": -1}, {"carbon": float("nan")}])
def test_a_factor_that_cannot_be_right_is_refused_by_name(factor):
    with pytest.raises(smitap.InvalidError, match=next(iter(factor))):
        smitap.summary(**factor)


def test_totals_have_the_rest_of_the_node(run):
    script = """
    with smitap.region("step") as step:
        time.sleep(0.5)
    print(smitap.totals()["step"].domains["memory"].joules / step.seconds)
    """
    assert float(run(script, SMITAP_SIM="mi300x:1,host=powercap").stdout) == pytest.approx(60, rel=0.1)
