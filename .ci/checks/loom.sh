#!/usr/bin/env bash
# The loom models of the ring, the log of regions, shared tables and wake-ups, with named orderings left out in turn.
set -euo pipefail
cd "$(dirname "$0")/../.."
RUSTFLAGS="--cfg loom" cargo test --target-dir target/loom -p smitap-core --lib ::models
