#!/bin/bash
# Rust's formatter and linter.
source .ci/lib.sh

cargo fmt --check
cargo clippy --locked --all-targets -- -D warnings
