//! Links the executable at a fixed address.
//!
//! Relocating its tens of thousands of pointers at each start takes a
//! fifth of a boot. Its heap, stacks and shared libraries are still placed at random.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    // A static link needs other start files for this, which only rustc can choose: see `ci/package`.
    let features = std::env::var("CARGO_CFG_TARGET_FEATURE").unwrap_or_default();
    let is_gnu = std::env::var("CARGO_CFG_TARGET_ENV").is_ok_and(|env| env == "gnu");
    if is_gnu && !features.contains("crt-static") {
        println!("cargo::rustc-link-arg-bins=-no-pie");
    }
}
