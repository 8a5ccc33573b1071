#!/usr/bin/env bash
# The docs' examples that build or install, as they are written. tests/suite/examples.rs runs the others.
set -euo pipefail
cd "$(dirname "$0")/../.."
root=$PWD
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
export CARGO_HOME=${CARGO_HOME:-$HOME/.cargo} RUSTUP_HOME=${RUSTUP_HOME:-$HOME/.rustup}

# In a copy and unoptimised: the examples make three release builds, and only the C libraries' profile is tried as it is.
mkdir "$work/smitap" "$work/papi"
git ls-files -z --cached --others --exclude-standard | xargs -0 cp --parents -t "$work/smitap"
cd "$work/smitap"
export CARGO_PROFILE_RELEASE_{OPT_LEVEL=0,LTO=off,CODEGEN_UNITS=256,DEBUG=false}

# Runs a script, with a home of its own to install into. It must succeed and print something that matches.
prints() {
    local printed
    printed=$(HOME=$work bash -e 2>&1) && grep -q "$1" <<<"$printed" && return
    echo "$printed"$'\n'"The example failed, or printed no $1" >&2 && exit 1
}
example() { "$root/.ci/example.sh" "$root/$1" "$2"; }

# Every build in the copy is offline, with nothing but the vendored crates.
echo "the crates, for a machine with no network"
example docs/guide/installing.md 2 | bash -e 2>/dev/null
online=$CARGO_HOME
export CARGO_HOME=$work/empty CARGO_NET_OFFLINE=true

echo "the README's first command"
example README.md 1 | sed -n 1p | prints '[0-9] W'

echo "a C program, from the checkout and from the installed files"
example docs/reference/c-api.md 1 | prints '[0-9] W'
# In the checkout itself, whose builds the install check then finds done.
(cd "$root" && example docs/guide/installing.md 1 | CARGO_HOME=$online prints "in $work/.local")
cp tests/c/outside/main.c "$work"
example docs/reference/c-api.md 2 | while read -r command; do
    (cd "$work" && PKG_CONFIG_PATH=$work/.local/lib/pkgconfig SMITAP_SIM=mi300x:2 prints 'is [0-9]* uW' <<<"$command"$'\n./a.out')
done

echo "PAPI, built beside the checkout"
[ -d "$root/target/papi/papi" ] || tests/papi/build.sh target/release/libsmitap.a "$root/target/papi"
tar -xf "$root"/target/papi/papi_*.orig.tar.* -C "$work/papi" --strip-components=1
# Its line that installs has been run above, and in the copy would compile everything again.
example docs/guide/papi-component.md 1 | grep -vxF "$(example docs/guide/installing.md 1)" | MAKEFLAGS=-s prints 'power_current:device=0.*[0-9]\{3\}'
