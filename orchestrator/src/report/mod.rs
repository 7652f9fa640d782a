//! Shows and stores results.
