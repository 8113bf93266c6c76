#!/bin/bash
# The libFuzzer program still compiles. `cargo test` runs its targets.
source .ci/lib.sh

manifest=proto-tests/fuzz/.package/Cargo.toml

# So that it builds with the versions that the server does.
cp Cargo.lock "$(dirname $manifest)"
cargo fmt --check --manifest-path $manifest
# Naming a libFuzzer saves compiling one, and nothing is linked.
CUSTOM_LIBFUZZER_PATH=/unused/libfuzzer.a cargo clippy --manifest-path $manifest --target-dir "$target" -- -D warnings
