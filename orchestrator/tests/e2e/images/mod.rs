//! Root file systems, programs and mounts.
