//! Findings and the verdict, as pure functions of a scenario and its journal.
