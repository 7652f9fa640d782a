//! Scenario files as people write and save them, through `check`, `list` and `schema`.

mod discovery;
mod mistakes;
mod saved;
