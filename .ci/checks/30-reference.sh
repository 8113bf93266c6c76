#!/bin/bash
# The tests that hold Debian's memcached to the same expectations as tallyd, and those that need openssl.
source .ci/lib.sh

apt_install memcached openssl
cargo test --locked -- --ignored --skip full_disk --skip cluster
