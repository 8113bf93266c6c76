#!/bin/bash
# The console: its script and styles are linted, the script's types are checked, and Chromium uses it.
source .ci/lib.sh

assets=src/node/http/console/assets

apt_install chromium chromium-driver python3-selenium python3-pymemcache node-typescript
# Debian has no linter for CSS, so this needs micromamba on PATH.
[[ -x $target/ci-biome/bin/biome ]] ||
    micromamba create --quiet --yes --prefix "$target/ci-biome" --channel conda-forge biome=2.4.8

"$target/ci-biome/bin/biome" ci --config-path .ci/biome.json --error-on-warnings $assets/*.{css,js}
tsc --noEmit --allowJs --checkJs --strict --target es2020 --lib es2020,dom,dom.iterable $assets/console.js

build_server
with_server tallyd /usr/bin/python3 proto-tests/browser/console.py
# Again with most of the items on disk.
TALLYD_MEMORY_LIMIT=4k with_server tallyd /usr/bin/python3 proto-tests/browser/console.py
/usr/bin/python3 proto-tests/browser/cluster.py "$target/debug/tallyd"
