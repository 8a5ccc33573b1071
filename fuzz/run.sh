#!/usr/bin/env bash
# Runs fuzz targets in turn: fuzz/run.sh SECONDS [TARGET...]. The first finding ends it.
set -euo pipefail
cd "$(dirname "$0")/.."
seconds=${1:?usage: fuzz/run.sh SECONDS [TARGET...]}
shift

tools=${SMITAP_TOOLS:-${XDG_CACHE_HOME:-$HOME/.cache}/smitap}/cargo-fuzz
[ -x "$tools/bin/cargo-fuzz" ] || cargo install --quiet --locked --debug --root "$tools" cargo-fuzz@0.13.2
PATH=$tools/bin:$PATH

targets=("$@")
[ $# -gt 0 ] || mapfile -t targets < <(cargo fuzz list)
for target in "${targets[@]}"; do
    echo "fuzzing $target for $seconds s"
    # The code under test is safe Rust, so a sanitizer would only slow it, and would need a nightly compiler.
    cargo fuzz run --sanitizer none --codegen-units 16 "$target" -- \
        -max_total_time="$seconds" -timeout=120 -verbosity=0 -print_final_stats=1
done
