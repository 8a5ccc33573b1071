#!/usr/bin/env bash
# The crates can be packaged, and a new project outside the checkout builds the manual's Rust examples from a git URL.
set -euo pipefail
cd "$(dirname "$0")/../.."
root=$PWD
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

cargo package --quiet --workspace --allow-dirty --no-verify

git init --quiet "$work/repository"
git ls-files -z --cached --others --exclude-standard | xargs -0 cp --parents -t "$work/repository"
git -C "$work/repository" add --all
git -C "$work/repository" -c user.name=ci -c user.email=ci@localhost commit --quiet --message "The tree under test"
cargo new --quiet --vcs none "$work/user"
cd "$work/user"
cargo add --quiet smitap --git "file://$work/repository"
mkdir src/bin
awk '/^```rust/ { file = "src/bin/example" ++count ".rs"; next } /^```/ { file = "" } file { print >file }' "$root/docs/reference/rust.md"
cargo build --quiet
for example in src/bin/*.rs; do
    SMITAP_SIM=mi300x "target/debug/$(basename "$example" .rs)" | grep .
done
