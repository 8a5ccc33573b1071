# Sourced by the checks that compile the standard library, which takes its source and unstable options.
# shellcheck shell=bash
if [ ! -d "$(rustc --print sysroot)/lib/rustlib/src/rust/library" ]; then
    toolchain=${SMITAP_TOOLS:-${XDG_CACHE_HOME:-$HOME/.cache}/smitap}/rust-1.95.0
    if [ ! -d "$toolchain/lib/rustlib/src/rust/library" ]; then
        command -v micromamba >/dev/null || { echo "run: rustup component add rust-src" >&2 && exit 1; }
        micromamba create --yes --quiet --prefix "$toolchain" --channel conda-forge rust=1.95.0 rust-src=1.95.0
    fi
    PATH=$toolchain/bin:$PATH
fi
export RUSTC_BOOTSTRAP=1
