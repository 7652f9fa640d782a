//! Docker, Podman, QEMU and Kubernetes.
