#!/bin/bash
# Runs docker/compose.cluster.yaml on the image named by $1, and kills a node under load.
# It needs docker-compose, and a `python` that has pymemcache.
source .ci/lib.sh

image=$1
project=tallyd-ci-cluster-$$
services=(secret node1 node2 node3)
# Port 0 has Docker choose a free one.
export HOST_{DATA,HTTP}_PORT{,_2,_3}=0

compose() { docker-compose -p "$project" -f docker/compose.cluster.yaml "$@"; }
container() { echo "${project}_$1_1"; }
port_of() { docker port "$(container "$1")" 11211 | grep -oP '^127\.0\.0\.1:\K\d+'; }
ip_of() { docker inspect -f '{{range .NetworkSettings.Networks}}{{.IPAddress}}{{end}}' "$(container "$1")"; }
cluster() { docker exec "$(container node2)" tallyd cluster "$@"; }
clients() { timeout 120 python proto-tests/clients/through_a_failure.py "$@"; }

clean_up() {
    (($? == 0)) || compose logs --tail 30 >&2
    docker rm -fv "$project-squatter" 2>/dev/null || true
    compose down --volumes --timeout 0
    docker rmi "${services[@]/#/${project}_}"
}

trap 'clean_up >/dev/null' EXIT
for service in "${services[@]}"; do
    docker tag "$image" "${project}_$service"
done

echo "--- three containers found a cluster"
compose up -d --no-build
cluster wait --nodes 3 --within 2m
await_health "$(container node1)"

echo "--- clients of the other two see no error when one is killed"
old_ip=$(ip_of node1)
stored=$(clients write "$(port_of node2),$(port_of node3)" docker kill "$(container node1)")
expect 'node1:7000 +down' cluster status

echo "--- it comes back with another IP address, and catches up on $stored events"
docker rm "$(container node1)"
docker run -d --name "$project-squatter" --network "${project}_default" "$image" --cache
compose up -d --no-build node1
[[ $(ip_of node1) != "$old_ip" ]]
cluster wait --nodes 3 --within 2m

echo "--- with it, the cluster outlives the loss of another"
docker kill "$(container node3)"
clients read "$(port_of node1),$(port_of node2)" "$stored"
