#!/usr/bin/env bash
# The oldest Rust that the crates name accepts them.
set -euo pipefail
cd "$(dirname "$0")/../.."
version=$(sed -n 's/^rust-version = "\(.*\)"/\1/p' Cargo.toml)
folder=${SMITAP_TOOLS:-${XDG_CACHE_HOME:-$HOME/.cache}/smitap}/rust-$version
[ -x "$folder/bin/cargo" ] || micromamba create --yes --quiet --prefix "$folder" --channel conda-forge "rust=$version"
RUSTC=$folder/bin/rustc "$folder/bin/cargo" check --quiet --locked --workspace --exclude smitap-tests --target-dir target/oldest-rust
