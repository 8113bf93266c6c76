#!/bin/bash
# Couchbase's own Python and Rust SDKs, unmodified.
source .ci/lib.sh

apt_install openssl libssl-dev pkg-config
pip_install -r proto-tests/couchbase/requirements.txt
build_server

manifest=proto-tests/couchbase/rust/.package/Cargo.toml
cargo fmt --check --manifest-path $manifest
# This lints while it builds, where `cargo clippy` would go through the SDK a second time.
RUSTC_WORKSPACE_WRAPPER=clippy-driver cargo build --locked --manifest-path $manifest --target-dir "$target"

# The SDK can hang in native code, where pytest cannot interrupt it.
run_tests() {
    TALLYD_BINARY=$target/debug/tallyd timeout 600 pytest -q -p no:cacheprovider "$@"
}

tests=proto-tests/couchbase
RUST_SDK_BINARY=$target/debug/with-couchbase run_tests $tests
# Again with the items on disk. One byte of memory is too slow for the tests that write in bulk.
bulk='test_scans or test_multi_operations'
TALLYD_MEMORY_LIMIT=1b run_tests $tests -k "not ($bulk or test_cluster or test_transfers)"
TALLYD_MEMORY_LIMIT=64k run_tests $tests -k "$bulk"
