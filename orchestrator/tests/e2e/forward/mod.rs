//! Real servers behind a fake name, and live vendors.
