//! Commands and documents that a new user meets first.
