#!/bin/bash
# Real clients logging in, real clients over TLS, and Prometheus's own check of /metrics.
source .ci/lib.sh

clients=proto-tests/clients
export TALLYD_USER=app TALLYD_PASSWORD=sesame

apt_install libmemcached-dev libsasl2-modules zlib1g-dev ruby ruby-dalli ruby-minitest \
    libspymemcached-java curl openssl prometheus
pip_install -r $clients/requirements.txt
build_server

with_server tallyd python $clients/logging_in.py Pylibmc BinaryMemcached
with_server tallyd env MEMCACHE_USERNAME=$TALLYD_USER MEMCACHE_PASSWORD=$TALLYD_PASSWORD \
    ruby $clients/with_dalli.rb
with_server tallyd java -cp /usr/share/java/spymemcached.jar $clients/WithSpymemcached.java

keys=$(mktemp -d)
trap 'rm -r "$keys"' EXIT
export TALLYD_TLS_CA=$keys/ca.pem TALLYD_TLS_CERT=$keys/cert.pem TALLYD_TLS_KEY=$keys/key.pem
openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=authority \
    -addext keyUsage=keyCertSign -keyout "$keys/ca.key" -out "$TALLYD_TLS_CA" 2>/dev/null
openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=tallyd -CA "$TALLYD_TLS_CA" -CAkey "$keys/ca.key" \
    -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE \
    -keyout "$TALLYD_TLS_KEY" -out "$TALLYD_TLS_CERT" 2>/dev/null

https() {
    curl --silent --show-error --cacert "$TALLYD_TLS_CA" "${@:2}" "https://127.0.0.1:$HTTP_PORT$1"
}

tls_and_metrics() {
    python $clients/logging_in.py OverTls &&
        "$target/debug/tallyd" dump --server "127.0.0.1:$SERVER_PORT" "$keys/dump" &&
        [[ $(https /health --tls-max 1.2) == ok ]] &&
        [[ $(https /metrics --output /dev/null --write-out '%{http_code}') == 401 ]] &&
        https /metrics --fail --user "$TALLYD_USER:$TALLYD_PASSWORD" --output "$keys/metrics" &&
        grep -q '^tallyd_hits_total{operation="get"} [1-9]' "$keys/metrics" &&
        promtool check metrics <"$keys/metrics"
}

with_server tallyd tls_and_metrics
