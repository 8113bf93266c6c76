#!/bin/bash
# The tests that hold Debian's memcached to the same expectations as tallyd.
source .ci/lib.sh

apt_install memcached
cargo test --locked -- --ignored --skip full_disk
