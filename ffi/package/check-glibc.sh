#!/usr/bin/env bash
# Fails if a program, library or archive in these folders needs a later glibc than that of glibc.sh.
set -euo pipefail
old=$("$(dirname "$0")/glibc.sh")
glibc=${old##*-}
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
echo 'int main(void) { return 0; }' >"$work/main.c"

fail() { echo "$file needs a later glibc than $glibc" >&2 && exit 1; }
find "$@" -type f -print0 | while read -rd '' file; do
    if [[ $file == *.a ]]; then
        # An archive's imports have no versions, so only a link can tell.
        "$old/cc" "$work/main.c" -Wl,--whole-archive "$file" -Wl,--no-whole-archive -lpthread -ldl -lm -o "$work/main" || fail
    elif cmp --silent --bytes=4 "$file" <(printf '\177ELF'); then
        # Names such as GLIBC_ABI_DT_RELR sort after every number.
        latest=$(readelf --wide --version-info "$file" | sed -n 's/.*Name: GLIBC_\([^ ]*\).*/\1/p' |
            cat - <(echo "$glibc") | sort --version-sort | tail -1)
        [ "$latest" = "$glibc" ] || fail
    fi
done
