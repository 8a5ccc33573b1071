#!/usr/bin/env bash
# Each fuzz target, briefly.
set -euo pipefail
cd "$(dirname "$0")/../.."
cargo fmt --manifest-path fuzz/Cargo.toml --check
# Unoptimised, because the build would otherwise take ten times as long as these runs.
CARGO_PROFILE_RELEASE_OPT_LEVEL=0 fuzz/run.sh 5
