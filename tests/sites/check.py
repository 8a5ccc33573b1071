"""Checks a site of simulated nodes with DuckDB and pyarrow: check.py SMITAP [FOLDER TO KEEP]

Each node is a namespace with a host name and a boot id of its own. The commands and queries are those of the manual.
"""

import json
import math
import os
import random
import re
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import duckdb
import pyarrow.parquet

ROOT = Path(__file__).resolve().parents[2]
PAGE = (ROOT / "docs/guide/large-sites.md").read_text()
NODES = {"sound": "mi250x:4", "slow": "mi300x:2,clock=900", "hot": "mi300x:2,hot=0", "idle": "mi300x:1,idle=0"}
NAME = '=cmd|"a,b"\nƒ'
ON_NODE = 'hostname "$0" && mount --bind "$0.boot" /proc/sys/kernel/random/boot_id && cd "$0" && exec bash -ec "$1"'


def blocks(language: str) -> list[str]:
    return re.findall(rf"```{language}\n(.*?)```", PAGE, re.DOTALL)


def smitap(*arguments: str) -> str:
    return subprocess.run(["smitap", *arguments], check=True, stdout=subprocess.PIPE, text=True).stdout


def run_node(host: str) -> None:
    """Runs the page's commands inside two jobs that share the node's first GPU."""
    Path(host).mkdir()
    Path(f"{host}.boot").write_text(f"boot of {host}\n")
    Path(host, "tables").symlink_to("../tables")
    seconds = random.Random(host).uniform(0.3, 0.6)
    app = Path(host, "app")
    app.write_text(f"#!/bin/sh\nsleep {seconds}\n")
    app.chmod(0o755)
    script = f"""
        smitap job begin {host}-1 --user ann --account 007 --name "$NAME" --gpus all
        smitap job begin {host}-2 --user bob --account physics --gpus 0
        {blocks("sh")[0]}
        for job in 1 2; do smitap job end {host}-$job --json; done >../logs/{host}.jsonl
    """
    variables = {
        "SMITAP_SIM": NODES[host],
        "SMITAP_JOBS_DIR": "jobs",
        "NAME": NAME,
        "OMPI_ALLOW_RUN_AS_ROOT": "1",
        "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
        "OMPI_MCA_rmaps_base_oversubscribe": "1",
        "OMPI_MCA_hwloc_base_binding_policy": "none",
        "OMPI_MCA_oob_tcp_if_include": "lo",
        "OMPI_MCA_orte_tmpdir_base": str(Path(host).resolve()),
    }
    command = ["unshare", "--map-root-user", "--mount", "--uts", "sh", "-c", ON_NODE, host, script]
    done = subprocess.run(command, env=os.environ | variables, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr


def rows(query: str) -> list[dict[str, Any]]:
    result = duckdb.sql(query)
    return [dict(zip(result.columns, row, strict=True)) for row in result.fetchall()]


def check_queries() -> None:
    lines = [json.loads(line) for log in Path("logs").iterdir() for line in log.read_text().splitlines()]
    old = (ROOT / "tests/data/jobs-1.jsonl").read_text()
    # The stored job shared a package, so only its copy that did not can be billed.
    Path("logs/old-and-cut").write_text(old + old[:50] + "\n" + old.replace('"shared"', '"measured"'))
    views, accounts, wasted, slowest, hottest = blocks("sql")
    duckdb.execute(views)
    for account in ["007", "physics", None]:
        kwh = sum(row["kwh"] or 0 for row in rows(accounts) if row["account"] == account)
        shares = [line["share_j"] for line in lines if line["account"] == account]
        assert math.isclose(kwh * 3.6e6, sum(shares) or json.loads(old)["energy_j"]), (account, kwh, shares)
    assert {(row["job"], row["name"]) for row in rows(wasted)} == {("idle-1", NAME), ("idle-2", None)}
    assert (rows(slowest)[0]["host"], rows(hottest)[0]["host"]) == ("slow", "hot")

    report = json.loads(smitap("report", "--json", *(f"{host}/traces" for host in NODES)))
    sums = rows("SELECT host, sum(energy_j) AS joules FROM totals WHERE kind = 'package' GROUP BY host ORDER BY host")
    assert [row["host"] for row in sums] == sorted(NODES)
    for row, node in zip(sums, report["nodes"], strict=True):
        assert math.isclose(row["joules"], node["energy_j"], abs_tol=1e-4), (row, node)
    samples = rows("SELECT count(DISTINCT (host, rank, time_ns)) AS count FROM 'tables/samples/*.parquet'")
    assert samples[0]["count"] == report["samples"]


def check_rows(*traces: str) -> None:
    """Both readers find in Parquet exactly the rows that JSON Lines has, under one schema."""
    for what in ["samples", "regions", "totals"]:
        smitap("export", "--what", what, "-o", "rows.parquet", *traces)
        lines = smitap("export", "--what", what, "--json", *traces).splitlines()
        expected = sorted(repr(json.loads(line)) for line in lines)
        assert expected, what
        table = pyarrow.parquet.read_table("rows.parquet")
        assert sorted(map(repr, table.to_pylist())) == expected, what
        assert sorted(map(repr, rows("FROM 'rows.parquet'"))) == expected, what
    report = json.loads(smitap("report", "--json", *traces))
    sums = rows("SELECT name, sum(energy_j) AS joules FROM 'rows.parquet' WHERE kind = 'region' GROUP BY name")
    found = {row["name"]: row["joules"] for row in sums}
    assert all(math.isclose(found[own["name"]], own["energy_j"], abs_tol=1e-4) for own in report["regions"])

    smitap("export", "--from", "1h", "-o", "none.parquet", *traces)
    empty = pyarrow.parquet.read_table("none.parquet")
    assert (empty.num_rows, empty.schema) == (0, pyarrow.parquet.read_table("tables/samples").schema)


def main() -> None:
    os.environ["PATH"] = f"{Path(sys.argv[1]).resolve().parent}:{os.environ['PATH']}"
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        for name in ["logs", "tables"]:
            Path(name).mkdir()
        with ThreadPoolExecutor(2) as pool:
            list(pool.map(run_node, NODES))
        check_queries()
        check_rows("idle/traces", str(ROOT / "tests/data/format-2.pftrace"))
        if len(sys.argv) > 2:
            shutil.copytree(folder, sys.argv[2], symlinks=True)
    print("DuckDB and pyarrow agree with smitap")


main()
