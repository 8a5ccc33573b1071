#!/usr/bin/env bash
# The command and the static library build for aarch64, and read a simulated node under QEMU.
set -euo pipefail
cd "$(dirname "$0")/../.."
target=aarch64-unknown-linux-gnu

if [ ! -d "$(rustc --print target-libdir --target $target)" ]; then
    toolchain=${SMITAP_TOOLS:-${XDG_CACHE_HOME:-$HOME/.cache}/smitap}/rust-1.94.0-aarch64
    if [ ! -d "$toolchain/lib/rustlib/$target" ]; then
        command -v micromamba >/dev/null || { echo "run: rustup target add $target" >&2 && exit 1; }
        micromamba create --yes --quiet --prefix "$toolchain" --channel conda-forge rust=1.94.0 "rust-std-$target=1.94.0"
    fi
    PATH=$toolchain/bin:$PATH
fi
export CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER=aarch64-linux-gnu-gcc
cargo build --quiet --locked --target $target --target-dir target/aarch64 --package smitap-cli --package smitap-ffi

built=target/aarch64/$target/debug
CROSS_COMPILE=aarch64-linux-gnu- ffi/seal.sh $built/libsmitap_ffi.a $built/libsmitap.a
aarch64-linux-gnu-gcc -Wall -Werror -Iffi/include ffi/examples/read.c $built/libsmitap.a -o $built/read
export QEMU_LD_PREFIX=/usr/aarch64-linux-gnu SMITAP_SIM=mi300x:2
qemu-aarch64 $built/read | grep '[0-9] W'
qemu-aarch64 $built/smitap read power | grep '[0-9] W'
