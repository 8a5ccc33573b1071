#!/usr/bin/env bash
# Prints a page's Nth block that is marked `sh checkout`: .ci/example.sh PAGE N
set -euo pipefail
awk -v wanted="$2" '
    /^```/ { inside = $0 == "```sh checkout" && ++seen == wanted; next }
    inside
    END { if (seen < wanted) { print FILENAME " has no example " wanted >"/dev/stderr"; exit 1 } }
' "$1"
