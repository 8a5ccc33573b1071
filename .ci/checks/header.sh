#!/usr/bin/env bash
# The committed C header is the one that cbindgen writes.
exec "$(dirname "$0")/../../ffi/header.sh" --verify
