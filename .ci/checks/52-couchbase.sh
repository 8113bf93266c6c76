#!/bin/bash
# Couchbase's own Python SDK, unmodified.
source .ci/lib.sh

apt_install openssl
pip_install -r proto-tests/couchbase/requirements.txt
cargo build --locked

# The SDK can hang in native code, where pytest cannot interrupt it.
TALLYD_BINARY=$target/debug/tallyd timeout 600 pytest -q -p no:cacheprovider proto-tests/couchbase
