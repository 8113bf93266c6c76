#!/bin/bash
# The usual linter of each language other than Rust.
source .ci/lib.sh

# each PATTERN COMMAND...: runs the command on the repository's files that match.
each() {
    git ls-files -z --cached --others --exclude-standard "$1" | xargs -0 "${@:2}"
}

apt_install shellcheck rubocop php-cli php-codesniffer libspymemcached-java
pip_install ruff==0.17.8

shellcheck .ci/run
each '*.sh' shellcheck --external-sources
each '*.py' ruff check
each '*.py' ruff format --check
each '*.rb' rubocop --config .ci/rubocop.yml --cache false
each '*.php' -n 1 php -l
each '*.php' phpcs --standard=PSR12
each '*.java' javac -Xlint -Werror -cp /usr/share/java/spymemcached.jar -d "$target/ci-classes"
