//! Everything observed, as typed events in one order.
