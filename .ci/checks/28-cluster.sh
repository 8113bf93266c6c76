#!/bin/bash
# The slower tests of a cluster. 35-full-disk.sh runs those that fill a disk.
source .ci/lib.sh

cargo test --locked --test proto-tests -- --ignored --test-threads 3 --skip full_disk cluster
