#!/bin/bash
# Unmodified clients, and the code in the docs. memcached goes first, to check the expectations.
source .ci/lib.sh

clients=proto-tests/clients

apt_install memcached libmemcached-dev zlib1g-dev php-cli php-memcached \
    ruby ruby-dalli ruby-minitest libspymemcached-java
pip_install -r $clients/requirements.txt
build_server

for server in memcached tallyd; do
    with_server $server python $clients/with_bmemcached.py
    with_server $server python $clients/with_pylibmc.py
    with_server $server python $clients/with_pymemcache.py
    with_server $server php $clients/with_php_memcached.php
    with_server $server ruby $clients/with_dalli.rb
    with_server $server java -cp /usr/share/java/spymemcached.jar $clients/WithSpymemcached.java
    with_server $server python $clients/run_page.py docs/key-patterns.md
done

# Again with the items on disk.
TALLYD_MEMORY_LIMIT=1b with_server tallyd python $clients/with_pymemcache.py
TALLYD_MEMORY_LIMIT=1b with_server tallyd python $clients/run_page.py docs/key-patterns.md
