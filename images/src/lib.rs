//! Internal to backlot: this crate has no stable interface.
