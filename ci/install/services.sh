#!/usr/bin/env bash
# Real clients and servers for `forward`: gRPC, WebSocket, and moto with the AWS CLI.
# shellcheck source=ci/install/common
source "$(dirname "$0")/common"

venv services grpcio==1.85.1 websockets==17.4 awscli==1.46.2 'moto[s3]==5.2.5' flask==3.1.3 flask-cors==6.0.5
