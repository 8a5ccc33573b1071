#!/usr/bin/env bash
# Builds smitap, and installs the command, its completions and man pages, the static and the shared library,
# the header, a pkg-config file and a CMake package.
set -euo pipefail

if [ $# -ne 1 ] || [ -z "$1" ] || [[ $1 == -* ]]; then
    echo "usage: [DESTDIR=FOLDER] [PROFILE=release|dev] $0 PREFIX, such as ~/.local or /usr/local" >&2
    exit 2
fi
prefix=$(realpath --canonicalize-missing --no-symlinks "$1")
to=$(realpath --canonicalize-missing --no-symlinks "${DESTDIR:-}$prefix")
mkdir -p "$to"
cd "$(dirname "$0")"

version=$(cargo pkgid --package smitap-ffi | sed 's/.*[#@]//')
# The releases that can stand in for one another: those of one major version, or before 1.0 of one minor.
series=${version%%.*}
[ "$series" != 0 ] || series=${version%.*}

profile=${PROFILE:-release}
SMITAP_SONAME=libsmitap.so.$series cargo build --locked --profile "$profile" --package smitap-ffi --package smitap-cli
built=$(cargo metadata --no-deps --format-version 1 | sed 's/.*"target_directory":"\([^"]*\)".*/\1/')/${profile/#dev/debug}

put() { install -D --mode="$1" "$2" "$to/$3"; }
fill() {
    local text
    text=$(<"ffi/package/$1.in")
    text=${text//@VERSION@/$version}
    text=${text//@SERIES@/$series}
    put 644 /dev/stdin "$2/$1" <<<"${text//@PREFIX@/"$prefix"}"
}

put 755 "$built/smitap" bin/smitap
put 644 ffi/include/smitap.h include/smitap.h
ffi/seal.sh "$built/libsmitap_ffi.a" "$built/libsmitap.a"
put 644 "$built/libsmitap.a" lib/libsmitap.a
put 755 "$built/libsmitap_ffi.so" "lib/libsmitap.so.$version"
ln -sf "libsmitap.so.$version" "$to/lib/libsmitap.so.$series"
ln -sf "libsmitap.so.$series" "$to/lib/libsmitap.so"
fill smitap.pc lib/pkgconfig
fill smitap-config.cmake lib/cmake/smitap
fill smitap-config-version.cmake lib/cmake/smitap
"$built/smitap" completions bash | put 644 /dev/stdin share/bash-completion/completions/smitap
"$built/smitap" completions zsh | put 644 /dev/stdin share/zsh/site-functions/_smitap
"$built/smitap" completions fish | put 644 /dev/stdin share/fish/vendor_completions.d/smitap.fish
(umask 022 && "$built/smitap" man "$to/share/man/man1")
put 644 LICENSE share/doc/smitap/LICENSE
echo "installed smitap $version in $to"
