#!/bin/bash
# The tests that fill a real disk. Each mounts a small tmpfs of its own.
source .ci/lib.sh

cargo test --locked -- --ignored full_disk --test-threads 5
