//! Result files and reports.
