#!/usr/bin/env bash
# The core and the C library on a Cortex-M4: no allocator, no panic, and within 96 KB of flash and 16 KB of RAM.
set -euo pipefail
cd "$(dirname "$0")/../.."
firmware=ffi/examples/cortex-m
cargo fmt --manifest-path $firmware/Cargo.toml --check
tools=${SMITAP_TOOLS:-${XDG_CACHE_HOME:-$HOME/.cache}/smitap}/defmt-print
[ -x "$tools/bin/defmt-print" ] || cargo install --quiet --locked --debug --root "$tools" defmt-print@1.2.0
# shellcheck source=.ci/rust-src.sh
source .ci/rust-src.sh
target=thumbv7em-none-eabihf
export CARGO_UNSTABLE_BUILD_STD=core
built=target/$target/bare-metal

echo "the C library, linked alone with every function kept"
.ci/example.sh docs/guide/bare-metal.md 2 | bash -e
mapfile -t functions < <(cat ffi/src/*.rs | sed -n 's/^pub .*extern "C" fn \([a-z_]*\).*/--undefined=\1/p')
"$(rustc --print target-libdir)/../bin/rust-lld" -flavor gnu --gc-sections --entry=smitap_ring_read "${functions[@]}" \
    "$built/libsmitap_ffi.a" -o "$built/library"
size "$built/library" | awk '{ print } NR == 2 && ($1 + $2 > 96 * 1024 || $2 + $3 > 0) { exit 1 }'

# memory.x holds the limits, and the firmware fails if its values are wrong or its stack reached its data.
echo "the firmware"
(cd $firmware && timeout 300 cargo run --quiet --locked --profile bare-metal)
size "$firmware/$built/smitap-cortex-m"

echo "the firmware, with defmt"
log=$(.ci/example.sh docs/guide/bare-metal.md 1 | PATH=$tools/bin:$PATH timeout 300 bash -eo pipefail)
tail -n 2 <<<"$log"
grep -q 'frame [0-9]*: GPU 7 at [0-9]* uW' <<<"$log"
size "$firmware/$built/smitap-cortex-m"
