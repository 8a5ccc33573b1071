#!/usr/bin/env bash
# The C tests of threads, exits and signals under ThreadSanitizer, with both sources.
set -euo pipefail
cd "$(dirname "$0")/../.."
folder=$PWD/target/thread-sanitizer

# The standard library is compiled too: without instrumentation its locks would look like races.
(
    # shellcheck source=.ci/rust-src.sh
    source .ci/rust-src.sh
    host=$(rustc --print host-tuple)
    RUSTFLAGS=-Zsanitizer=thread cargo rustc --quiet --package smitap-ffi --crate-type staticlib -Zbuild-std \
        --target "$host" --target-dir "$folder"
    for program in process region_jobs; do
        cc -std=c11 -D_GNU_SOURCE -g -O1 -fsanitize=thread -Iffi/include -c "tests/c/$program.c" -o "$folder/$program.o"
        # Rust's own runtime, because the C compiler's is older than the instrumentation.
        cc "$folder/$program.o" "$folder/$host/debug/libsmitap_ffi.a" -rdynamic -o "$folder/$program" \
            -Wl,--whole-archive "$(rustc --print target-libdir)"/librustc-*_rt.tsan.a -Wl,--no-whole-archive -lpthread -ldl -lm
    done
)

# A process that exits while it samples leaves its threads unjoined, and need not wait for them.
export TSAN_OPTIONS="halt_on_error=1 report_thread_leaks=0 atexit_sleep_ms=0 die_after_fork=0"
SMITAP_TEST_PROCESS=$folder/process cargo test --quiet --workspace --test suite -- --ignored c_process
SMITAP_SIM=mi250x:4 SMITAP_OUTPUT=/dev/null "$folder/region_jobs" threads_and_handlers
