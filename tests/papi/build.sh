#!/usr/bin/env bash
# Builds Debian's PAPI source package with adapters/papi as its amd_smi component, and prints the folder that
# then holds libpapi.a, libpapi.so and utils/. It needs libpfm4-dev. A second run rebuilds only what changed.
#
#   tests/papi/build.sh STATIC_LIBRARY FOLDER
set -euo pipefail
root=$(cd "$(dirname "$0")/../.." && pwd)
library=$(realpath "$1")
mkdir -p "$2"
cd "$2"
exec 9>lock && flock 9

# With lists of its own, so that the machine's apt needs no deb-src line and is left as it is.
download() {
    local mirror suite
    # shellcheck disable=SC2016 # apt expands these.
    read -r mirror suite < <(apt-get indextargets --format '$(REPO_URI) $(RELEASE)' | grep -m1 -E '/debian/? [a-z]+$')
    mkdir -p lists/partial
    echo "deb-src [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror $suite main" >sources.list
    local apt=(apt-get -qq -oDir::Etc::sourcelist="$PWD/sources.list" -oDir::Etc::sourceparts=-
        -oDir::Cache="$PWD" -oDir::State::lists="$PWD/lists" -oAPT::Sandbox::User=root)
    "${apt[@]}" update
    "${apt[@]}" source --download-only papi
    mkdir -p papi
    tar -xf papi_*.orig.tar.* -C papi --strip-components=1
    rm -rf lists ./*.bin
}

build() {
    [ -d papi/src ] || download
    cd papi/src
    mkdir -p components/amd_smi
    rm -f components/amd_smi/*
    cp -p "$root"/adapters/papi/* components/amd_smi
    [ -f Makefile ] || ./configure --with-components=amd_smi --with-tests=no --with-libsde=no \
        --with-pfm-prefix=/usr
    [ "$(cat smitap-library 2>/dev/null)" = "$library" ] || rm -f amd_smi.o
    echo "$library" >smitap-library
    local make=(make -j"$(nproc)" SMITAP_HEADER="$root/ffi/include/smitap.h" SMITAP_LIBRARY="$library"
        AMD_SMI_CFLAGS="-Wall -Wextra -Werror")
    "${make[@]}" static shared
    "${make[@]}" -C testlib do_loops.o
    # These rules do not depend on the library.
    rm -f utils/papi_{component_avail,native_avail,command_line}
    "${make[@]}" -C utils LDFLAGS=-lpfm print_header.o papi_component_avail papi_command_line
    "${make[@]}" -C utils LDFLAGS=-lpfm papi_native_avail
}

# In a job of its own: `set -e` does not hold on the left of `||`.
build >build.log 2>&1 &
wait $! || { tail -n 40 build.log >&2 && exit 1; }
echo "$PWD/papi/src"
