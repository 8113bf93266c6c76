#!/bin/bash
# The real Dockerfile and compose files. Set RUST_IMAGE to use a builder image that you have.
source .ci/lib.sh

project=tallyd-ci-$$
image=$project
scratch=$(mktemp -d)
# Port 0 has Docker choose a free one.
export HOST_DATA_PORT=0 HOST_HTTP_PORT=0

compose() { docker-compose -p "$project" -f docker/compose.yaml "$@"; }
published() { compose port tallyd "$1" | grep -oP '^127\.0\.0\.1:\K\d+'; }

clean_up() {
    docker ps -aq --filter "label=$project" | xargs -r docker rm -fv
    compose down --volumes --rmi local
    docker rmi "$image" "$project-rust" 2>/dev/null || true
    rm -r "$scratch"
}

up() {
    compose up -d --force-recreate
    server=$(compose ps -q tallyd)
    await_health "$server"
}

# serves PATTERN ARGUMENT...: `docker run` gives a healthy server that logs this and stops cleanly.
serves() {
    local container
    echo "--- docker run ${*:2}"
    container=$(docker run -d --label "$project" --health-interval 300ms "${@:2}")
    await_health "$container"
    expect "$1" docker logs "$container"
    expect '^ *11211 ' docker top "$container" -o uid,pid
    docker stop "$container" >/dev/null
    expect '^0$' docker wait "$container"
}

apt_install docker-compose curl openssl
pip_install -r proto-tests/couchbase/requirements.txt
trap 'clean_up >/dev/null' EXIT
if [[ -z ${RUST_IMAGE:-} ]]; then
    export RUST_IMAGE=$project-rust
    bash .ci/rust-image.sh "$RUST_IMAGE"
fi

compose build
up
docker tag "$(docker inspect -f '{{.Image}}' "$server")" "$image"
size=$(docker image inspect -f '{{.Size}}' "$image")
docker cp "$server:/usr/local/bin/tallyd" "$scratch"
binary_size=$(stat -c %s "$scratch/tallyd")
echo "--- the image has $size bytes, and its binary $binary_size"
((size - binary_size < 1000000))
expect '^ *11211 ' docker top "$server" -o uid,pid

echo "--- what was written outlives a killed container"
python proto-tests/clients/round_trip.py write "$(published 11211)"
compose kill
compose rm -f
up
python proto-tests/clients/round_trip.py read "$(published 11211)"
curl -fsS "http://127.0.0.1:$(published 8093)/health"
expect '2,?000' compose exec -T tallyd tallyd counts Boot --day 2015-06-22
expect healthy docker run --rm --network "${project}_default" "$image" tallyd health --server tallyd:11211
compose stop
expect '^0$' docker wait "$server"
expect 'is sound' compose run --rm -T tallyd check

echo "--- a password takes effect"
TALLYD_USER=app TALLYD_PASSWORD=secret up
expect 'requires a login' docker exec -e TALLYD_USER= "$server" tallyd counts Boot --day 2015-06-22
expect '2,?000' docker exec "$server" tallyd counts Boot --day 2015-06-22

echo "--- Couchbase's SDK follows changed ports"
free_port() { python -c 'import socket; print(socket.create_server(("127.0.0.1", 0)).getsockname()[1])'; }
HOST_DATA_PORT=$(free_port) HOST_HTTP_PORT=$(free_port) TALLYD_USER=app TALLYD_PASSWORD=secret up
timeout 60 python proto-tests/couchbase/through_compose.py "$(published 11211)"

echo "--- a full server survives in 256 MiB with its whole reserve in use"
small=$(docker run -d --label "$project" --health-interval 300ms --memory 256m --memory-swap 256m \
    -e TALLYD_NO_AUTH=1 -p 127.0.0.1::11211 -p 127.0.0.1::8093 "$image")
await_health "$small"
expect ' 43.00 MiB' docker logs "$small"
port_of_small() { docker port "$small" "$1" | grep -oP ':\K\d+'; }
python proto-tests/abuse/full_reserve.py "$(port_of_small 11211)" "$(port_of_small 8093)"
docker stop "$small" >/dev/null
expect '^0$' docker wait "$small"

openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=db.example \
    -keyout "$scratch/key.pem" -out "$scratch/cert.pem" 2>/dev/null
chmod -R a+rX "$scratch"
open=(-e TALLYD_NO_AUTH=1)
login=(-e TALLYD_USER=app -e TALLYD_PASSWORD=secret -v "$scratch:/tls:ro")

expect 'refusing to listen' timeout 60 docker run --rm --label "$project" "$image"
serves '0.0.0.0:11211 as a data store.* 278.00 MiB' "${open[@]}" --memory 512m "$image"
serves 'as a data store.* 512.00 MiB' "${open[@]}" "$image" -m 512
serves '127.0.0.1:11300' "$image" tallyd -l localhost -p 11300
serves '11300 as a cache' -e TALLYD_PORT=11300 "$image" --cache
serves 'on /tmp/socket' "$image" -s /tmp/socket
serves '11300 as a data store' "${login[@]}" "$image" -p 11300 --tls-cert /tls/cert.pem --tls-key /tls/key.pem
serves '0.0.0.0:11211 as a cache.* 512.00 MiB' "$image" memcached -m 512 -c 4096 -I 5m
serves '11300 as a cache' --user 0 --entrypoint memcached "$image" -u memcache -p 11300

bash .ci/compose-cluster.sh "$image"
