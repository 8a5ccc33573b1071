#!/usr/bin/env bash
# Builds smitap, and installs the command, its completions and man pages, the static, lite and shared libraries,
# the annotations library, the headers, the Fortran module, a pkg-config file, a CMake package, and the files for
# systemd, Slurm, Prometheus, Grafana and logrotate.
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
abi=$(sed -n 's/^abi = "\(.*\)"$/\1/p' ffi/Cargo.toml)

target=$(cargo metadata --no-deps --format-version 1 | sed 's/.*"target_directory":"\([^"]*\)".*/\1/')
case ${PROFILE:-release} in
release) profiles=(release library lite) ;;
dev) profiles=(dev dev dev) ;;
*) echo "PROFILE must be release or dev" >&2 && exit 2 ;;
esac
folders=("${profiles[@]/#dev/debug}")
built=$target/${folders[0]} full=$target/${folders[1]} lite=$target/${folders[2]}

cargo build --locked --profile "${profiles[0]}" --package smitap-cli
# Cargo.toml says why, at the profile `library`.
[ "${profiles[1]}" = dev ] || export CARGO_BUILD_RUSTFLAGS="${CARGO_BUILD_RUSTFLAGS:-} -Cforce-frame-pointers=yes"
cargo rustc --locked --profile "${profiles[2]}" --package smitap-ffi --crate-type staticlib --no-default-features --features sealed
ffi/seal.sh "$lite/libsmitap_ffi.a" "$lite/libsmitap-lite.a"
SMITAP_SONAME=libsmitap.so.$abi cargo build --locked --profile "${profiles[1]}" --package smitap-ffi --package smitap-annotations \
    --features smitap-ffi/sealed
ffi/seal.sh "$full/libsmitap_ffi.a" "$full/libsmitap.a"

put() { install -D --mode="$1" "$2" "$to/$3"; }
fill() {
    local text
    text=$(<"ffi/package/$1.in")
    text=${text//@VERSION@/$version}
    text=${text//@ABI@/$abi}
    put 644 /dev/stdin "$2/$1" <<<"${text//@PREFIX@/"$prefix"}"
}

put 755 "$built/smitap" bin/smitap
put 644 ffi/include/smitap.h include/smitap.h
put 644 ffi/include/smitap.hpp include/smitap.hpp
put 644 ffi/fortran/smitap.f90 include/smitap.f90
put 755 "$full/libsmitap_annotations.so" lib/libsmitap-annotations.so
put 644 "$full/libsmitap.a" lib/libsmitap.a
put 644 "$lite/libsmitap-lite.a" lib/libsmitap-lite.a
put 755 "$full/libsmitap_ffi.so" "lib/libsmitap.so.$version"
ln -sf "libsmitap.so.$version" "$to/lib/libsmitap.so.$abi"
ln -sf "libsmitap.so.$abi" "$to/lib/libsmitap.so"
fill smitap.pc lib/pkgconfig
fill smitap-config.cmake lib/cmake/smitap
fill smitap-config-version.cmake lib/cmake/smitap
"$built/smitap" completions bash | put 644 /dev/stdin share/bash-completion/completions/smitap
"$built/smitap" completions zsh | put 644 /dev/stdin share/zsh/site-functions/_smitap
"$built/smitap" completions fish | put 644 /dev/stdin share/fish/vendor_completions.d/smitap.fish
(umask 022 && "$built/smitap" man "$to/share/man/man1")
deploy=adapters/cli/deploy
for script in "$deploy"/slurm/*.sh; do put 755 "$script" "share/smitap/slurm/${script##*/}"; done
for file in alerts.yml grafana.json prometheus.yml smitap.logrotate; do put 644 "$deploy/$file" "share/smitap/$file"; done
# In a unit, % begins a specifier and a blank ends the program's name.
program=${prefix//%/%%}/bin/smitap
[[ $program != *' '* ]] || program=\"$program\"
unit=$(<"$deploy/smitap.service")
put 644 /dev/stdin lib/systemd/system/smitap.service <<<"${unit//\/usr\/local\/bin\/smitap/"$program"}"
put 644 LICENSE share/doc/smitap/LICENSE
echo "installed smitap $version in $to"
