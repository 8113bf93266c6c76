#!/bin/bash
# Fuzzes under AddressSanitizer: run.sh TARGET|all [SECONDS [OPTION OF LIBFUZZER...]]
set -euo pipefail
cd "$(dirname "$0")/../.."
wanted=${1:?name a target of proto-tests/fuzz/targets/mod.rs, or all}
package=proto-tests/fuzz/.package
host=$(rustc --print host-tuple)
fuzzer=$package/target/$host/fuzz/tallyd-fuzz

# Only our own code guides the search.
coverage="['-Cpasses=sancov-module', '-Cllvm-args=-sanitizer-coverage-level=4',
    '-Cllvm-args=-sanitizer-coverage-inline-8bit-counters',
    '-Cllvm-args=-sanitizer-coverage-pc-table', '-Cllvm-args=-sanitizer-coverage-trace-compares']"
cp Cargo.lock $package
# The stable toolchain has the sanitizer's runtime, and this variable allows its flag.
RUSTC_BOOTSTRAP=1 RUSTFLAGS="-Zsanitizer=address --cfg address_sanitizer" \
    cargo build --manifest-path $package/Cargo.toml --target-dir $package/target \
    --target "$host" --profile fuzz -Zprofile-rustflags \
    --config "profile.fuzz.package.tallyd.rustflags=$coverage" \
    --config "profile.fuzz.package.tallyd-fuzz.rustflags=$coverage"

# As for a thread that runs statements.
ulimit -s 65536
[[ $wanted != all ]] || wanted=$("$fuzzer")
for target in $wanted; do
    corpus=$package/corpus/$target dictionary=proto-tests/fuzz/dictionaries/$target.dict
    [[ -e $dictionary ]] || dictionary=
    mkdir -p "$corpus" $package/artifacts
    # The fake disk and the servers that are kept between inputs would count as leaks.
    ASAN_OPTIONS=detect_leaks=0 FUZZ_TARGET=$target FUZZ_SEEDS=$corpus "$fuzzer" "$corpus" \
        ${dictionary:+"-dict=$dictionary"} -artifact_prefix="$package/artifacts/$target-" \
        -max_total_time="${2:-60}" -max_len=2048 -timeout=20 -malloc_limit_mb=512 "${@:3}"
done
