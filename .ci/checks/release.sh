#!/usr/bin/env bash
# Makes a release, installs each of its files outside the checkout, and measures a program with regions from there.
set -euo pipefail
cd "$(dirname "$0")/../.."
root=$PWD
rig=$root/tests/rig/rig

# Runs a command that is given a shell command as its last word, which moves the rig's clock. What it prints last must be
# the joules by which the counter has risen. A rise counts from the table before it, which may be older than the region, so
# a small one comes first.
measures() {
    local before after printed
    counter() { "$rig" show node | sed 's/.*"energy_accumulator": \([0-9]*\).*/\1/'; }
    before=$(counter)
    printed=$("$rig" run node -- "$@" "sleep 0.3; '$rig' advance node 0.004; sleep 0.3; '$rig' advance node 0.2; sleep 0.3" | tail -1)
    after=$(counter)
    awk -v found="$printed" -v rise=$(((after - before) / 65536)) 'BEGIN { exit !(found > rise * 0.95 && found < rise * 1.05) }' ||
        { echo "$* gave $printed, and not $(((after - before) / 65536)) J" >&2 && exit 1; }
}

# stat_measures SMITAP PROGRAM...: the region in the summary has those joules.
stat_measures() {
    # shellcheck disable=SC2016
    measures sh -ec '"$0" stat -o summary.json -- "$@"
        python3 -c "import json; print(json.load(open(\"summary.json\"))[\"regions\"][0][\"energy_j\"])"' "$@"
}

# Builds a C program in every way that the files offer, with only what the caller has put on the search paths.
c_programs_measure() {
    local program libdir
    libdir=$(pkg-config --variable=libdir smitap)
    eval "cc outside/region.c $(pkg-config --cflags --libs smitap) -o shared"
    eval "cc outside/region.c $(pkg-config --cflags --libs-only-L smitap) -l:libsmitap.a -lpthread -ldl -lm -o static"
    [ "${libdir#/usr/}" != "$libdir" ] || local -x LD_LIBRARY_PATH=$portable/lib
    for program in ./shared ./static; do measures $program; done
    stat_measures smitap ./shared
    rm -rf built
    cmake -S outside -B built >/dev/null
    cmake --build built --target cmake-shared >/dev/null
    SMITAP_SIM=mi300x:2 built/cmake-shared | grep '[0-9] uW'
}

# The packages are installed over private copies of the system's folders, so nothing stays even if this is killed.
if [ "${1:-}" = packages ]; then
    cd "$2"
    for folder in /usr /etc /var; do
        mkdir -p "changes$folder" "overlay$folder"
        mount -n -t overlay overlay -o "lowerdir=$folder,upperdir=$PWD/changes$folder,workdir=$PWD/overlay$folder" "$folder"
    done
    export PATH=/usr/sbin:/usr/bin:/sbin:/bin
    switches_nothing_on() { [ -z "$(find changes/etc -path '*smitap*')" ]; }
    is_gone() { [ -z "$(find changes/usr -path '*smitap*' ! -type c)" ]; }

    echo "the .deb"
    [ "$(dpkg-deb --ctrl-tarfile dist/*.deb | tar -t | sort | xargs)" = "./ ./control ./triggers" ]
    dpkg --install dist/*.deb
    switches_nothing_on
    c_programs_measure
    dpkg --purge smitap
    is_gone

    echo "the .rpm"
    rpm=(rpm --dbpath "$PWD/rpmdb")
    "${rpm[@]}" --checksig dist/*.rpm
    "${rpm[@]}" -qp --provides dist/*.rpm | grep -F 'libsmitap.so.0.1()'
    # Debian's libraries are not in rpm's database.
    "${rpm[@]}" --install --nodeps dist/*.rpm
    "${rpm[@]}" --verify --nodeps smitap
    switches_nothing_on
    PKG_CONFIG_LIBDIR=/usr/lib64/pkgconfig c_programs_measure
    "${rpm[@]}" --erase smitap
    is_gone
    exit
fi

# shellcheck source=.ci/builds.sh
source .ci/builds.sh
sudo=()
[ "$(id -u)" = 0 ] || sudo=(sudo --preserve-env)
work=$(mktemp -d)
trap '"${sudo[@]}" rm -rf "$work"' EXIT
./release.sh "$work/dist"
cp -r tests/c/outside "$work"
cd "$work"
(cd dist && sha256sum --check SHA256SUMS)
"$rig" node mi300x node --gpus 1 >/dev/null

echo "what needs a later glibc is refused"
mkdir program archive
echo 'void *dlopen(const char *, int); int close_range(unsigned, unsigned, int);
    int main(void) { return !dlopen(0, close_range(9, 9, 0)); }' >late.c
cc late.c -o program/late
cc -c -Dmain=late late.c
ar cr archive/late.a late.o
for late in program archive; do
    if "$root/ffi/package/check-glibc.sh" $late 2>refusal; then exit 1; fi
    grep 'needs a later glibc' refusal
done

echo "the wheels"
python3 -m venv environment
cat >region.py <<'EOF'
import os, sys, smitap
with smitap.region("work") as work:
    os.system(sys.argv[1])
print(work.joules)
EOF
export PIP_DISABLE_PIP_VERSION_CHECK=1
environment/bin/pip -q install --no-index dist/smitap-*-cp39-abi3-manylinux_2_28_*.whl
measures environment/bin/python region.py
environment/bin/pip -q install --force-reinstall --no-index --find-links dist smitap
grep -q '^Tag: cp310-abi3-manylinux_2_28' environment/lib/*/site-packages/smitap-*.dist-info/WHEEL
measures environment/bin/python region.py
stat_measures environment/bin/smitap environment/bin/python region.py
grep -q '^pyo3 v' environment/lib/*/site-packages/smitap-*.dist-info/licenses/NOTICE
test -x environment/share/smitap/slurm/health.sh

echo "the tarball"
portable="$work/some where"
mkdir "$portable"
tar -xf dist/smitap-*-linux-*.tar.gz -C "$portable" --strip-components=1
PATH=$portable/bin:$PATH PKG_CONFIG_PATH=$portable/lib/pkgconfig CMAKE_PREFIX_PATH=$portable c_programs_measure
grep -q '^clap v' "$portable/share/doc/smitap/NOTICE"
"$portable/bin/smitap" --sim mi300x:1 stat -o - --annotations roctx -- true | grep JOULES

echo "on glibc 2.28, a program with the header and the soname of an earlier release"
"$old_glibc/cc" -I"$root/tests/data/a513e72" outside/region.c -L"$portable/lib" -lsmitap -Wl,-rpath,"$portable/lib" -o earlier
readelf -d earlier | grep -F '[libsmitap.so.0.1]'
measures "$old_glibc/run" ./earlier
SMITAP_SIM=mi300x:1 "$old_glibc/run" "$portable/bin/smitap" stat -o - -- "$old_glibc/run" ./earlier 'sleep 0.3' | grep '^work '

"${sudo[@]}" unshare --mount "$root/.ci/checks/release.sh" packages "$work"
