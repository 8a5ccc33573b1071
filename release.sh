#!/usr/bin/env bash
# Makes a release for this machine's architecture: two wheels and their source package, a tarball, a .deb and an .rpm.
# Beside what install.sh needs, it takes python3-venv, micromamba, dpkg-deb and rpmbuild.
set -euo pipefail

if [ $# -ne 1 ] || [ -z "$1" ] || [[ $1 == -* ]]; then
    echo "usage: $0 FOLDER, such as target/dist" >&2
    exit 2
fi
for tool in cargo cc python3 dpkg-deb rpmbuild; do
    command -v $tool >/dev/null || { echo "$0 needs $tool" >&2 && exit 1; }
done
mkdir -p "$1"
to=$(realpath "$1")
cd "$(dirname "$0")"
umask 022
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
mkdir "$work"/{made,notices,source}

version=$(cargo pkgid --package smitap-ffi | sed 's/.*[#@]//')
arch=$(uname -m)
old=$(ffi/package/glibc.sh)
glibc=${old##*-}
export "CARGO_TARGET_${arch^^}_UNKNOWN_LINUX_GNU_LINKER=$old/cc"
# The wheels are built in another folder, and finds the dependencies here.
CARGO_TARGET_DIR=$(realpath --canonicalize-missing "${CARGO_TARGET_DIR:-target}")
export CARGO_TARGET_DIR
tools=$CARGO_TARGET_DIR/python-tools
python3 -m venv "$tools"
"$tools/bin/pip" -q install --disable-pip-version-check maturin==1.17.3

python3 ffi/package/notice.py >"$work/notices/NOTICE"
cp "$(rustc --print sysroot)/share/doc/rust/COPYRIGHT-library.html" "$work/notices/NOTICE-rust.html"
# stage DESTDIR PREFIX
stage() {
    DESTDIR=$1 ./install.sh "$2"
    cp "$work"/notices/* "$1$2/share/doc/smitap"
}
stage "$work/system" /usr
stage "$work/portable" /usr/local

# The wheels come from the source package, which is thereby known to be whole. Its files get today's date, or cargo
# would take an earlier build for theirs. maturin packs the files named NOTICE*.
"$tools/bin/maturin" sdist --manifest-path adapters/python/Cargo.toml --out "$work/made"
tar --extract --touch --strip-components=1 --file "$work"/made/*.tar.gz --directory "$work/source"
cp "$work"/notices/* "$work/source"
# A region costs a sixth less with the stable ABI of Python 3.10, and pip takes the latest wheel that fits.
for python in 39 310; do
    (cd "$work/source" && "$tools/bin/maturin" build --release --features "module,pyo3/abi3-py$python" \
        --compatibility "manylinux_${glibc/./_}" --out "$work/made")
    python3 -m zipfile --extract "$work"/made/*-cp$python-abi3-*.whl "$work/wheel/$python"
done

ffi/package/check-glibc.sh "$work"/{system,portable,wheel}

name=smitap-$version-linux-$arch
mv "$work/portable/usr/local" "$work/$name"
# pkg-config finds the prefix from the file's own folder. It escapes the blanks in that, which quotes would undo.
# shellcheck disable=SC2016
sed -i 's|^prefix=.*|prefix=${pcfiledir}/../..|; s/"//g' "$work/$name/lib/pkgconfig/smitap.pc"
tar --create --gzip --sort=name --owner=0 --group=0 --numeric-owner --file "$work/made/$name.tar.gz" --directory "$work" "$name"

gzip -9n "$work"/system/usr/share/man/man1/*
rpmbuild -bb --quiet --define "_topdir $work/rpm" --define "_buildhost localhost" --define "smitap_version $version" \
    --define "smitap_stage $work/system" ffi/package/smitap.spec
mv "$work"/rpm/RPMS/*/*.rpm "$work/made"

mkdir "$work/system/DEBIAN"
sed -e "s/@VERSION@/$version/; s/@GLIBC@/$glibc/; s/@ARCH@/$(dpkg --print-architecture)/" \
    -e "s/@SIZE@/$(du -sk "$work/system/usr" | cut -f1)/" ffi/package/control.in >"$work/system/DEBIAN/control"
echo "activate-noawait ldconfig" >"$work/system/DEBIAN/triggers"
# Ubuntu's default is zstd, which Debian reads only from version 12 on.
dpkg-deb --root-owner-group -Zxz -z2 --build "$work/system" "$work/made"

(cd "$work/made" && sha256sum smitap* >SHA256SUMS)
mv "$work"/made/* "$to"
echo "made smitap $version in $to"
