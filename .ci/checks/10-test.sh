#!/bin/bash
# The tests that need only Rust.
source .ci/lib.sh

cargo test --locked
