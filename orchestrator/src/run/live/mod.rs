//! Relays to real vendors, and records them.
