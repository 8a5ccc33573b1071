#!/usr/bin/env bash
# Each fuzz target, briefly.
set -euo pipefail
cd "$(dirname "$0")/../.."
cargo fmt --manifest-path fuzz/Cargo.toml --check
fuzz/run.sh 5
