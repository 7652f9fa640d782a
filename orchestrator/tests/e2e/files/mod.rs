//! Reading scenario files, good and bad.
