#!/usr/bin/env bash
# Writes ffi/include/smitap.h from the Rust source. With --verify it fails if the header is stale.
set -euo pipefail
cd "$(dirname "$0")/.."

version=0.29.4
tools=${SMITAP_TOOLS:-${XDG_CACHE_HOME:-$HOME/.cache}/smitap}/cbindgen-$version
[ -x "$tools/bin/cbindgen" ] || cargo install --quiet --locked --debug --root "$tools" "cbindgen@$version"

header=$("$tools/bin/cbindgen" --quiet --config ffi/cbindgen.toml ffi/src/lib.rs)
if [ "${1:-}" = --verify ]; then
    diff -u ffi/include/smitap.h - <<<"$header" || { echo "the header is stale: run ffi/header.sh" >&2 && exit 1; }
else
    printf '%s\n' "$header" >ffi/include/smitap.h
fi
