#!/usr/bin/env bash
# Makes a C compiler that links against the oldest glibc that a release serves, and prints its folder. There, `cc` is
# the compiler and `run PROGRAM` runs a program on that glibc.
set -euo pipefail
glibc=2.28
folder=${SMITAP_TOOLS:-${XDG_CACHE_HOME:-$HOME/.cache}/smitap}/glibc-$glibc

if [ ! -x "$folder/cc" ]; then
    command -v micromamba >/dev/null || { echo "micromamba is needed, to install glibc $glibc" >&2 && exit 1; }
    arch=$(uname -m)
    rm -rf "$folder"
    # The machine's own libgcc_s may need a later glibc.
    micromamba create --yes --quiet --prefix "$folder" --channel conda-forge "sysroot_linux-${arch#x86_}=$glibc" libgcc >&2
    sysroot=$folder/$arch-conda-linux-gnu/sysroot
    cp "$folder/lib/libgcc_s.so.1" "$sysroot/lib64"
    printf '#!/usr/bin/env bash\nexec %q --library-path %q "$@"\n' "$sysroot/lib64/ld-$glibc.so" "$sysroot/lib64" >"$folder/run"
    # With --sysroot alone, Debian's gcc would still look in the machine's folders first.
    printf '#!/usr/bin/env bash\nexec cc --sysroot=%q -B%q -L%q -L%q "$@"\n' \
        "$sysroot" "$sysroot/usr/lib64" "$sysroot/usr/lib64" "$sysroot/lib64" >"$folder/cc"
    chmod +x "$folder/run" "$folder/cc"
fi
echo "$folder"
