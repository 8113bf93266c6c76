#!/bin/bash
# libmemcached's conformance suite, text and binary.
source .ci/lib.sh

all_54_pass() {
    local report
    report=$(memccapable -h 127.0.0.1 -p "$SERVER_PORT" -t 30 2>&1) || true
    echo "$report"
    [[ $(grep -c '\[pass\]' <<<"$report") == 54 ]]
}

apt_install libmemcached-tools
build_server
with_server tallyd all_54_pass
# Again with the items on disk.
TALLYD_MEMORY_LIMIT=1b with_server tallyd all_54_pass
