#!/bin/bash
# Couchbase's own Python SDK, unmodified.
source .ci/lib.sh

apt_install openssl
pip_install -r proto-tests/couchbase/requirements.txt
cargo build --locked

# The SDK can hang in native code, where pytest cannot interrupt it.
run_tests() {
    TALLYD_BINARY=$target/debug/tallyd timeout 600 pytest -q -p no:cacheprovider "$@"
}

tests=proto-tests/couchbase
run_tests $tests
# Again with the items on disk. One byte of memory is too slow for the tests that write in bulk.
bulk='test_scans or test_multi_operations'
TALLYD_MEMORY_LIMIT=1b run_tests $tests -k "not ($bulk or test_cluster or test_transfers)"
TALLYD_MEMORY_LIMIT=64k run_tests $tests -k "$bulk"
