#!/usr/bin/env bash
# The vendors' official Python SDKs, and the HTTP clients that they build on.
# shellcheck source=ci/install/common
source "$(dirname "$0")/common"

venv sdks 'openai[realtime]==3.76.1' anthropic==2.25.0 google-genai==3.12.0 google-auth==2.63.7 \
    boto3==1.45.8 requests httpx
