# shellcheck shell=bash
# Sourced by the checks that make release builds. With one folder, profile and linker, they compile each dependency once.
# The C libraries stay optimised, as their stack and symbols depend on that. The command and the wheel need not be.
export CARGO_TARGET_DIR=$PWD/target CARGO_INCREMENTAL=0 CARGO_PROFILE_DEV_DEBUG=false
export CARGO_PROFILE_RELEASE_{OPT_LEVEL=0,LTO=off,CODEGEN_UNITS=256,DEBUG=false}
old_glibc=$(ffi/package/glibc.sh)
export "CARGO_TARGET_$(uname -m | tr '[:lower:]' '[:upper:]')_UNKNOWN_LINUX_GNU_LINKER=$old_glibc/cc"
