#!/bin/bash
# Fuzzes one target: run.sh TARGET [SECONDS [OPTION OF CARGO FUZZ...]]
set -euo pipefail
cd "$(dirname "$0")"
target=${1:?name one of: $(basename -s .rs targets/* | xargs)}
corpus=.package/corpus/$target

mkdir -p "$corpus"
case $target in
text)
    # A seed for each block of requests.
    awk -v corpus="$corpus" '
        /^> / { seed = corpus "/seed-" blocks; printf "%s\r\n", substr($0, 3) > seed }
        /^---/ { close(seed); blocks++ }' ../scripts/{text,meta,tallyd}/*
    ;;
query)
    find ../queries/scripts -type f -exec sed -n 's/^> //p' {} + |
        cat statements.sql - | split -l 1 -a 4 - "$corpus/seed-"
    ;;
esac

exec cargo fuzz run --fuzz-dir .package --sanitizer none "${@:3}" "$target" -- \
    -dict="dictionaries/$target.dict" -max_total_time="${2:-60}" -max_len=1024 -timeout=10
