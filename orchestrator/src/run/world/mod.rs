//! Joins the sandbox's network to the fakes.
