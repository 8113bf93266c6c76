#!/bin/bash
# Installing from git and from the packaged crate. The dev profile reuses the compiled dependencies.
source .ci/lib.sh

scratch=$(mktemp -d)
trap 'rm -r "$scratch"' EXIT

stores_an_event() {
    export TALLYD_SERVER=127.0.0.1:$SERVER_PORT
    cd "$scratch" &&
        "$TALLYD" ingest --time-field time <<<'{"type": "Boot", "time": "2015-06-22T16:04:00Z"}' &&
        "$TALLYD" last Boot --hour 2015062216 | grep 16:04:00
}

# installs NAME SOURCE...
installs() {
    cargo install --locked --debug --target-dir "$target" --root "$scratch/$1" "${@:2}"
    TALLYD=$scratch/$1/bin/tallyd
    with_server tallyd stores_an_event
}

installs git --git "file://$PWD" --rev "$(git rev-parse HEAD)"

cargo package --locked --allow-dirty --no-verify
tar -xmf "$target/package/tallyd-$(cargo pkgid | sed 's/.*[#@]//').crate" -C "$scratch"
installs crate --path "$scratch"/tallyd-*/

# shellcheck source=/dev/null
source <("$TALLYD" completions bash)
COMP_WORDS=(tallyd --fs) COMP_CWORD=1
_tallyd tallyd --fs tallyd
[[ ${COMPREPLY[*]} == --fsync ]]
