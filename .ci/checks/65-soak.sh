#!/bin/bash
# The types of the soak and the abuse script, and a few seconds of the soak, on one node and
# on three: too short to judge growth, but it checks every answer.
source .ci/lib.sh

pip_install mypy==2.5.0
mypy --strict --cache-dir "$target/mypy" proto-tests/soak proto-tests/abuse
build_server
soak=(python proto-tests/soak/soak.py "$target/debug/tallyd" --seconds 5 --rate 120 --memory 2 --keep 0.1)
# Both mostly wait, so they run side by side.
"${soak[@]}" &
status=0
"${soak[@]}" --nodes 3 --groups 2 || status=$?
wait $!
exit "$status"
