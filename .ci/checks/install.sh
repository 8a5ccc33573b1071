#!/usr/bin/env bash
# What install.sh installs, for a project outside the checkout.
set -euo pipefail
cd "$(dirname "$0")/../.."
root=$PWD
# shellcheck source=.ci/builds.sh
source .ci/builds.sh
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

tests/rig/rig node mi300x "$work/node" --gpus 2 >/dev/null
tests/rig/rig pin "$work/node" 0 curr_socket_power=432
# Runs a command in the node. It must succeed and print GPU 0's power.
reads_power() {
    local printed
    printed=$("$root/tests/rig/rig" run "$work/node" -- "$@")
    grep -q '432 W\|432000000' <<<"$printed" || { echo "$* printed: $printed" >&2 && exit 1; }
}

echo "a C project, with pkg-config and with CMake"
prefix=$work/prefix
./install.sh "$prefix"
symbols() { nm --extern-only --defined-only --format=just-symbols "$prefix/lib/$1"; }
symbols libsmitap.a | awk '!/^smitap_/ { print; exit 1 }'
diff <(symbols libsmitap.a) <(symbols libsmitap-lite.a)
cp -r tests/c/outside "$work"
cd "$work/outside"
export PKG_CONFIG_PATH=$prefix/lib/pkgconfig
read -ra shared < <(pkg-config --cflags --libs smitap)
read -ra static < <(pkg-config --cflags --libs --static smitap)
cc main.c "${shared[@]}" -Wl,-rpath,"$prefix/lib" -o pkg-config-shared
cc main.c "${static[@]/#-lsmitap/-l:libsmitap.a}" -o pkg-config-static
cmake -S . -B . -DCMAKE_PREFIX_PATH="$prefix" >/dev/null
cmake --build . >/dev/null
for program in {pkg-config,cmake}-{static,shared}; do
    reads_power "$PWD/$program"
    SMITAP_SIM=mi300x:2 valgrind --quiet --error-exitcode=1 --leak-check=full --show-leak-kinds=definite,indirect \
        --errors-for-leak-kinds=definite,indirect "./$program"
done
for source in sysfs amdsmi; do SMITAP_SOURCE=$source reads_power "$PWD/cmake-lite"; done
reads_power "$PWD/cmake-cpp"
cc -Wall -Wextra -Werror "$root/tests/c/lite.c" "${static[@]/#-lsmitap/-l:libsmitap-lite.a}" -o lacking
"$root/tests/rig/rig" run "$work/node" -- ./lacking
[ "$(readelf -d ./*-static ./*-shared | grep -c 'NEEDED.*\[libsmitap\.so\.[0-9]')" = 2 ]
cc -D_GNU_SOURCE "$root/tests/c/stack.c" "${static[@]/#-lsmitap/-l:libsmitap.a}" -o small-stack
SMITAP_SOURCE=amdsmi "$root/tests/rig/rig" run "$work/node" -- ./small-stack whole_node
reads_power "$prefix/bin/smitap" read power
roctx=$("$root/tests/rig/rig" roctx)
cc "$root/tests/annotations/ranges.c" -I"$roctx/include" -L"$roctx/lib" -Wl,-rpath,"$roctx/lib" -lroctx64 -o annotated
"$prefix/bin/smitap" --sim mi300x:1 stat -o - --annotations roctx -- ./annotated phases | grep '^  *inner '
gfortran -c "$prefix/include/smitap.f90"
grep -q 'smitap\\-watch' "$prefix/share/man/man1/smitap.1"
bash -c 'source "$0"; COMP_WORDS=(smitap wat) COMP_CWORD=1; _smitap smitap wat smitap; [ "${COMPREPLY[*]}" = watch ]' \
    "$prefix/share/bash-completion/completions/smitap"

echo "the same project, with FetchContent"
# It is given the checkout in place of a clone, so that cargo finds the libraries built.
cmake -S "$root/tests/c/outside" -B "$work/fetched" -DSMITAP_REPOSITORY="file://$root" -DFETCHCONTENT_SOURCE_DIR_SMITAP="$root" \
    -DSMITAP_CARGO_TARGET_DIR="$root/target" >/dev/null
cmake --build "$work/fetched" >/dev/null
for program in cmake-{static,shared,lite,cpp}; do reads_power "$work/fetched/$program"; done

echo "the files for systemd, Slurm, Prometheus and logrotate"
"$root/tests/slurm/scripts.sh" "$prefix"
grep -qxF "ExecStart=$prefix/bin/smitap serve" "$prefix/lib/systemd/system/smitap.service"
promtool check config "$prefix/share/smitap/prometheus.yml"
cmp {"$root/adapters/cli/deploy","$prefix/share/smitap"}/grafana.json
