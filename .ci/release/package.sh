#!/bin/bash
# Installing from git, and packaging the crate. The dev profile reuses compiled dependencies.
source .ci/lib.sh

scratch=$(mktemp -d)
trap 'rm -r "$scratch"' EXIT

stores_an_event() {
    export TALLYD_SERVER=127.0.0.1:$SERVER_PORT
    cd "$scratch" &&
        "$TALLYD" ingest --time-field time <<<'{"type": "Boot", "time": "2015-06-22T16:04:00Z"}' &&
        "$TALLYD" last Boot --hour 2015062216 | grep 16:04:00
}

cargo install --locked --debug --target-dir "$target" --root "$scratch" --git "file://$PWD" --rev "$(git rev-parse HEAD)"
TALLYD=$scratch/bin/tallyd
with_server tallyd stores_an_event

# The crate must hold all that was just built.
cargo package --locked --allow-dirty --no-verify
tar -xmf "$target/package/tallyd-$(cargo pkgid | sed 's/.*[#@]//').crate" -C "$scratch"
diff -r src "$scratch"/tallyd-*/src
cargo metadata --locked --no-deps --format-version 1 --manifest-path "$scratch"/tallyd-*/Cargo.toml >/dev/null

# shellcheck source=/dev/null
source <("$TALLYD" completions bash)
COMP_WORDS=(tallyd --fs) COMP_CWORD=1
_tallyd tallyd --fs tallyd
[[ ${COMPREPLY[*]} == --fsync ]]
