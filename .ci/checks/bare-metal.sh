#!/usr/bin/env bash
# The core and the C library on a Cortex-M4: no allocator, no panic, and within 96 KB of flash and 16 KB of RAM.
set -euo pipefail
cd "$(dirname "$0")/../.."
firmware=ffi/examples/cortex-m
cargo fmt --manifest-path $firmware/Cargo.toml --check
# shellcheck source=.ci/rust-src.sh
source .ci/rust-src.sh
target=thumbv7em-none-eabihf
export CARGO_TARGET_DIR=$PWD/target/cortex-m CARGO_UNSTABLE_BUILD_STD=core
built=$CARGO_TARGET_DIR/$target/bare-metal

echo "the C library, linked alone with every function kept"
cargo rustc --quiet --package smitap-ffi --no-default-features --crate-type staticlib --profile bare-metal --target $target
mapfile -t functions < <(cat ffi/src/*.rs | sed -n 's/^pub .*extern "C" fn \([a-z_]*\).*/--undefined=\1/p')
"$(rustc --print target-libdir)/../bin/rust-lld" -flavor gnu --gc-sections --entry=smitap_ring_read "${functions[@]}" \
    "$built/libsmitap_ffi.a" -o "$built/library"
size "$built/library" | awk '{ print } NR == 2 && ($1 + $2 > 96 * 1024 || $2 + $3 > 0) { exit 1 }'

# memory.x holds the limits, and the firmware fails if its values are wrong or its stack reached its data.
cd $firmware
for features in "" defmt; do
    echo "the firmware, with the features [$features]"
    timeout 300 cargo run --quiet --locked --profile bare-metal --features "$features" >/dev/null
    size "$built/smitap-cortex-m"
done
