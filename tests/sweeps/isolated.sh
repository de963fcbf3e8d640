#!/usr/bin/env bash
# Usage: unshare --net --mount --pid --fork --mount-proc isolated.sh COMMAND ...
# Makes this network namespace the host `head`, beside a second one, `worker`. Neither has a route
# out. The PID namespace ends every process that is started here.
set -euo pipefail
[[ $$ == 1 && -z $(ip route) ]] || { echo "Run this under unshare, as above." >&2; exit 2; }

mount -t tmpfs none /run
ip link set lo up
ip netns add worker
ip link add near type veth peer name far netns worker
ip address add 10.77.0.1/24 dev near && ip link set near up
ip -n worker address add 10.77.0.2/24 dev far
ip -n worker link set far up && ip -n worker link set lo up

# With this file in HOME, Ray does not look for a cloud's metadata service.
export HOME=$PWD/home RAY_USAGE_STATS_ENABLED=0 RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER=0
mkdir -p "$HOME" && echo '{}' >"$HOME/ray_bootstrap_config.yaml"
export RAY_TMPDIR=/run RAY_AUTH_MODE=token
ray get-auth-token --generate >/dev/null  # into that HOME, which both hosts share
# By default Ray waits minutes before it retries the task of a host that has gone silent.
export RAY_grpc_client_keepalive_time_ms=5000 RAY_grpc_client_keepalive_timeout_ms=5000
exec "$@"
