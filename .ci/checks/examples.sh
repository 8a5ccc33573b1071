#!/usr/bin/env bash
# The docs' examples that build or install, as they are written. tests/suite/examples.rs runs the others.
set -euo pipefail
cd "$(dirname "$0")/../.."
root=$PWD
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
export CARGO_HOME=${CARGO_HOME:-$HOME/.cargo} RUSTUP_HOME=${RUSTUP_HOME:-$HOME/.rustup}

# shellcheck source=.ci/builds.sh
source .ci/builds.sh

# Runs a script, with a home of its own to install into. It must succeed and print something that matches.
prints() {
    local printed
    printed=$(HOME=$work bash -e 2>&1) && grep -q "$1" <<<"$printed" && return
    echo "$printed"$'\n'"The example failed, or printed no $1" >&2 && exit 1
}
example() { "$root/.ci/example.sh" "$root/$1" "$2"; }

# both PAGE N M COMMAND... gives the command the page's Nth example, and the released manual's Mth where that differs.
both() {
    local today released
    today=$(example "$1" "$2")
    released=$(example tests/data/a513e72/examples.md "$3")
    "${@:4}" <<<"$today"
    [ "$today" = "$released" ] || "${@:4}" <<<"$released"
}

echo "the README's first command"
first_line_prints() { grep -m1 '^cargo run' | prints "$1"; }
both README.md 1 1 first_line_prints '[0-9] W'

echo "a C program, from the installed files and from the checkout"
both docs/guide/installing.md 1 6 prints "in $work/.local"
cp tests/c/outside/main.c "$work"
each_line_links() {
    while read -r command; do
        (cd "$work" && PKG_CONFIG_PATH=$work/.local/lib/pkgconfig SMITAP_SIM=mi300x:2 prints 'is [0-9]* uW' <<<"$command"$'\n./a.out')
    done
}
both docs/reference/c-api.md 2 5 each_line_links
both docs/reference/c-api.md 1 4 prints '[0-9] W'

mkdir "$work/smitap" "$work/papi"
git ls-files -z --cached --others --exclude-standard | xargs -0 cp --parents -t "$work/smitap"
cd "$work/smitap"

echo "the crates, for a machine with no network"
builds_offline() {
    rm -rf .cargo vendor
    bash -e 2>/dev/null
    # The first command needs every crate, and the second shows that they can be compiled from there.
    local -x CARGO_HOME=$work/empty CARGO_NET_OFFLINE=true CARGO_TARGET_DIR=$work/offline
    cargo metadata --locked --all-features --format-version 1 >/dev/null
    cargo check --quiet --locked --package smitap-core
}
both docs/guide/installing.md 2 7 builds_offline

echo "PAPI, built beside the checkout"
[ -d "$root/target/papi/papi" ] || "$root/tests/papi/build.sh" "$root/target/release/libsmitap.a" "$root/target/papi"
tar -xf "$root"/target/papi/papi_*.orig.tar.* -C "$work/papi" --strip-components=1
# Its line that installs has been run above, and in the copy would compile everything again.
builds_papi() { grep -v '^./install.sh' | MAKEFLAGS=-s prints 'power_current:device=0.*[0-9]\{3\}'; }
both docs/guide/papi-component.md 1 8 builds_papi
