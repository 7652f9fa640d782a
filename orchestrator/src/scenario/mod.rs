//! Scenario files: parsing, merging and validation.
