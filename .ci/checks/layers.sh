#!/usr/bin/env bash
# Modules import in one direction, and each Cargo feature builds alone.
set -euo pipefail
cd "$(dirname "$0")/../.."

python3 tests/layers.py
for feature in host derived record sim toml; do
    cargo clippy --quiet --locked --package smitap-ffi --no-default-features --features "$feature" -- -D warnings
done
