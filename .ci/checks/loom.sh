#!/usr/bin/env bash
# The loom models of the ring and the edge queue, with each ordering left out in turn.
set -euo pipefail
cd "$(dirname "$0")/../.."
RUSTFLAGS="--cfg loom" cargo test --target-dir target/loom -p smitap-core --lib ::models
