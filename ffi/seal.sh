#!/usr/bin/env bash
# Turns the archive that cargo builds into one in which only smitap_* is global.
#
# Cargo's holds Rust's standard library and its own cbrt, sqrt, fmod and more. Linked as it is, those replace the
# program's libm, and clash with any other Rust library. Here smitap is bound to them in advance, and they are hidden.
set -euo pipefail

if [ $# -ne 2 ]; then
    echo "usage: [CROSS_COMPILE=TOOL_PREFIX] $0 target/release/libsmitap_ffi.a target/release/libsmitap.a" >&2
    exit 2
fi
tools=${CROSS_COMPILE:-}
# Beside the result, which then appears whole or not at all.
work=$(mktemp -d "$2.XXXXXX")
trap 'rm -rf "$work"' EXIT

# nm would hand the objects' LLVM bitcode to a plugin that may be too old for it.
symbols() { "${tools}readelf" --wide --syms "$1" | awk 'NF >= 8 { print $5, $(NF - 1), $NF }'; }
symbols "$1" | awk '$1 == "GLOBAL" && $2 != "UND" && $3 ~ /^smitap_/ { print $3 }' >"$work/public"
[ -s "$work/public" ] || { echo "$1 defines no smitap_* function: name cargo's libsmitap_ffi.a" >&2 && exit 1; }
mapfile -t roots < <(sed 's/^/--undefined=/' "$work/public")

# Section groups are dissolved: a later link would keep one of each name, and drop ours for another library's.
"${tools}ld" --relocatable --gc-sections --force-group-allocation "${roots[@]}" "$1" -o "$work/smitap.o"
# The code that was dropped leaves its imports behind, among them functions that the C library may lack. The list
# begins with a comment, because objcopy fails on an empty one.
symbols "$work/smitap.o" | awk 'BEGIN { print "#" } $2 == "UND" { print $3 }' >"$work/imports"
"${tools}objcopy" --keep-global-symbols="$work/public" --strip-unneeded-symbols="$work/imports" \
    --remove-section=.llvmbc --remove-section=.llvmcmd "$work/smitap.o"
"${tools}ar" crsD "$work/sealed.a" "$work/smitap.o"
mv "$work/sealed.a" "$2"
