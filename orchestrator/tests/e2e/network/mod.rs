//! DNS, TLS, HTTP and trust.
