#!/bin/bash
# The engines that the back ends are tested against. ci/engines starts and stops them.
# shellcheck source=ci/install/common
. "$(dirname "$0")/common"

apt_install busybox-static containernetworking-plugins docker-registry docker.io \
    iproute2 musl-tools openssl podman skopeo tini

# depends_on PACKAGE: its direct dependencies, without alternatives.
depends_on() {
    apt-cache depends --important "$1" | awk '$1 == "Depends:" && $2 !~ /^</ { print $2 }'
}

if [ ! -d "$TOOLS/qemu" ] && command -v apt-get >/dev/null; then
    as_root apt-get -qq -o DPkg::Lock::Timeout=600 update
    mapfile -t libraries < <(depends_on qemu-system-x86 | grep '^lib')
    apt_install "${libraries[@]}"
    unpack_packages "$TOOLS/kernel" "$(depends_on linux-image-cloud-amd64)"
    unpack_packages "$TOOLS/qemu" qemu-system-x86 qemu-system-common qemu-system-data seabios
fi

if [ ! -x "$TOOLS/kubernetes/bin/kubelet" ] && command -v micromamba >/dev/null; then
    echo "installing Kubernetes"
    micromamba create -y -q -p "$TOOLS/kubernetes" -c conda-forge \
        kubernetes-server=1.34 kubernetes-node=1.34 kubernetes-client=1.34 etcd
fi

# A real Debian root with a shell and curl, since no registry can be reached from every CI.
if [ ! -d "$TOOLS/debian-root" ] && command -v apt-get >/dev/null; then
    as_root apt-get -qq -o DPkg::Lock::Timeout=600 update
    mapfile -t packages < <(apt-cache depends --recurse --important base-files coreutils curl dash |
        grep -E '^(lib|zlib)[a-z0-9.+-]*$' | sort -u)
    unpack_packages "$TOOLS/debian-root" base-files coreutils curl dash "${packages[@]}"
fi
