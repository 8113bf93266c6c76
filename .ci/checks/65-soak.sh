#!/bin/bash
# The types of the soak and the abuse script, and a few seconds of the soak:
# too short to judge growth, but it checks every answer.
source .ci/lib.sh

apt_install procps
pip_install mypy==2.5.0
mypy --strict --cache-dir "$target/mypy" proto-tests/soak proto-tests/abuse
build_server
python proto-tests/soak/soak.py "$target/debug/tallyd" --seconds 6 --rate 500
