#!/usr/bin/env bash
# What the tests of clients/python need: pytest with its usual plug-ins, real SDKs, uv and Redis.
# shellcheck source=ci/install/common
. "$(dirname "$0")/common"

venv python-client pytest==9.2.0 pytest-xdist==3.9.0 pytest-cov==7.1.0 pytest-asyncio==1.5.0 \
    openai==3.76.1 anthropic==2.25.0 'pydantic-ai-slim[openai,anthropic]==2.82.0' redis==8.2.1 uv==0.13.15 \
    pytest-rerunfailures==16.7

# The package redis-server would start a server. It holds only this link into redis-tools.
apt_install redis-tools
ln -sfn /usr/bin/redis-check-rdb "$TOOLS/python-client/bin/redis-server"
