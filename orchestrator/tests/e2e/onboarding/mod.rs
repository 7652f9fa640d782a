//! A new user's first minutes: the manual's examples, `init`, `doctor`, editors, shells and CI.

mod doctor;
mod init;
mod manual;
mod tooling;
