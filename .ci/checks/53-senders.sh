#!/bin/bash
# Real senders of logs, with the configurations in docs/senders.md.
source .ci/lib.sh

apt_install syslog-ng-core syslog-ng-mod-http
# The exporter's protobuf must not be forced on the other checks' packages.
venv=$target/ci-senders-venv
pip_install -r proto-tests/senders/requirements.txt
build_server

TALLYD_USER=app TALLYD_PASSWORD=secret with_server tallyd python proto-tests/senders/real_senders.py
