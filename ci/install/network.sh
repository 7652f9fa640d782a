#!/usr/bin/env bash
# Clients that find their roots and their name server each in a way of their own.
# shellcheck source=ci/install/common
. "$(dirname "$0")/common"

apt_install openssl
[ -x /usr/bin/javac ] || apt_install default-jdk-headless
[ -x /usr/bin/node ] || apt_install nodejs
