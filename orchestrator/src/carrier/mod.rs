//! Starts this same engine inside a container, a VM or a pod.
