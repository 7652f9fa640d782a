//! Real servers behind a fake name.
