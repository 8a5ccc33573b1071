#!/usr/bin/env bash
# The crates as cargo's users get them: packaged for a registry, and from a git URL.
set -euo pipefail
cd "$(dirname "$0")/../.."
root=$PWD
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# A new folder, for cargo would take an earlier build of the same version for the packaged one.
export CARGO_TARGET_DIR=$work/target CARGO_PROFILE_DEV_DEBUG=false CARGO_INCREMENTAL=0 SMITAP_SIM=mi300x:1

git init --quiet "$work/repository"
git ls-files -z --cached --others --exclude-standard | xargs -0 cp --parents -t "$work/repository"
git -C "$work/repository" add --all
git -C "$work/repository" -c user.name=ci -c user.email=ci@localhost commit --quiet --message "The tree under test"

echo "cargo package"
(cd "$work/repository" && cargo package --quiet --workspace)
tar -xf "$work"/target/package/smitap-ffi-*.crate -C "$work"
bash "$work"/smitap-ffi-*/seal.sh "$work/target/debug/libsmitap_ffi.a" "$work/libsmitap.a"
cc -Wall "$work"/smitap-ffi-*/examples/read.c -I "$work"/smitap-ffi-*/include "$work/libsmitap.a" -o "$work/read"
"$work/read" | grep '[0-9] W'
"$work/target/debug/smitap" read power | grep '[0-9] W'

echo "cargo install --git"
cargo install --quiet --debug --locked --root "$work/from-git" --git "file://$work/repository" smitap-cli
"$work/from-git/bin/smitap" read power | grep '[0-9] W'

echo "the manual's Rust examples, in a new project"
cargo new --quiet --vcs none "$work/user"
cd "$work/user"
cargo add --quiet smitap --git "file://$work/repository"
mkdir src/bin
awk '/^```rust/ { file = "src/bin/example" ++count ".rs"; next } /^```/ { file = "" } file { print >file }' "$root/docs/reference/rust.md"
cargo build --quiet
for example in src/bin/*.rs; do
    "$work/target/debug/$(basename "$example" .rs)" | grep .
done
