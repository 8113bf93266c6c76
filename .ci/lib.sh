# shellcheck shell=bash
# What the checks share. Each sources this from the top of the repository.
set -euo pipefail

target=$(realpath -m "${CARGO_TARGET_DIR:-target}")
venv=$target/ci-venv
export PYTHONDONTWRITEBYTECODE=1 RUFF_NO_CACHE=true

# Two checks run at once, and the installers take turns.
take_turn() {
    mkdir -p "$target"
    exec 9>"$target/ci-install.lock"
    flock 9
}

# apt_install PACKAGE...: installs the Debian packages unless all are there.
apt_install() (
    take_turn
    installed=$(dpkg-query -Wf '${db:Status-Status}\n' "$@" 2>/dev/null | grep -cx installed) || true
    ((installed < $#)) || return 0
    apt-get update -qq
    DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "$@" >/dev/null
)

# pip_install ARGUMENT...: installs into the checks' own environment and puts that on PATH.
pip_install() {
    (
        take_turn
        [[ -x $venv/bin/pip ]] || python3 -m venv "$venv"
        "$venv/bin/pip" install --quiet --disable-pip-version-check "$@"
    )
    PATH=$venv/bin:$PATH
}

# The tests' build, since a plain one has other features and would compile much of it again.
build_server() {
    cargo test --locked --no-run --quiet
}

# with_server tallyd|memcached COMMAND...: runs the command beside an empty server, whose
# loopback ports are $SERVER_PORT and $HTTP_PORT. tallyd is $TALLYD, or the debug build, already made.
# `set -e` does not reach into a command that is a shell function: only its last status counts.
with_server() (
    server=$1
    shift
    scratch=$(mktemp -d)
    touch "$scratch/log"
    case $server in
    tallyd)
        env -C "$scratch" "${TALLYD:-$target/debug/tallyd}" -l 127.0.0.1:0 2>>"$scratch/log" &
        port_file=$scratch/log port_prefix='listening on 127.0.0.1:'
        ;;
    memcached)
        port_file=$scratch/port port_prefix='TCP INET: '
        MEMCACHED_PORT_FILENAME=$port_file memcached -u "$(id -un)" -l 127.0.0.1 -p -1 2>>"$scratch/log" &
        ;;
    esac
    pid=$!
    trap 'kill "$pid"; wait; rm -r "$scratch"' EXIT

    for _ in {1..300}; do
        if port=$(grep -soP "$port_prefix\K\d+(?=\s|$)" "$port_file"); then
            echo "--- $server: $*"
            web_port=$(grep -oP 'serving HTTP on 127.0.0.1:\K\d+' "$scratch/log") || true
            SERVER_PORT=$port HTTP_PORT=$web_port "$@" && exit
            break
        fi
        sleep 0.1
    done
    echo "Failed beside $server: $*. The server's log:" >&2
    cat "$scratch/log" >&2
    exit 1
)

# expect PATTERN COMMAND...: the command's output must match.
expect() {
    local output
    output=$("${@:2}" 2>&1) || true
    grep -qE -- "$1" <<<"$output" && return
    printf 'Expected %s from %s, but got:\n%s\n' "$1" "${*:2}" "$output" >&2
    return 1
}

# await_health CONTAINER: waits until Docker finds it healthy.
await_health() {
    for _ in {1..300}; do
        [[ $(docker inspect -f '{{.State.Health.Status}}' "$1") == healthy ]] && return
        sleep 0.2
    done
    docker inspect -f '{{json .State}}' "$1" >&2
    docker logs "$1" >&2
    return 1
}
