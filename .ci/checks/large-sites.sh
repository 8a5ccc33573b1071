#!/usr/bin/env bash
# DuckDB and pyarrow read the exports and the jobs' logs, and DuckDB runs the queries of docs/guide/large-sites.md.
set -euo pipefail
cd "$(dirname "$0")/../.."

tools=target/tables
python3 -m venv $tools
$tools/bin/pip -q install --no-compile --disable-pip-version-check duckdb==2.0.1 pyarrow==27.0.0
cargo build --quiet --locked --workspace --bins
$tools/bin/python tests/sites/check.py target/debug/smitap
