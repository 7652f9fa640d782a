//! Programs that `ci/test` installs for the tests.

use std::io::Write;
use std::path::PathBuf;

/// The path of an installed tool, such as `sdks/bin`, or `None` after saying that it is missing.
pub fn tool(relative: &str) -> Option<PathBuf> {
    let root = std::env::var_os("BACKLOT_TEST_TOOLS")
        .map_or_else(|| PathBuf::from("/var/tmp/backlot-test-tools"), PathBuf::from);
    let path = root.join(relative);
    if !path.exists() {
        missing(&format!("{} is not installed; run ci/test", path.display()));
        return None;
    }
    Some(path)
}

/// Fails in CI. Elsewhere, says that the calling test is about to check nothing.
pub fn missing(reason: &str) {
    assert!(std::env::var_os("CI").is_none(), "{reason}");
    // Straight to the descriptor, because the harness hides what a passing test prints.
    let test = std::thread::current().name().unwrap_or("a test").to_owned();
    let line = format!("\nSKIPPED {test}: {reason}\n");
    std::io::stderr().write_all(line.as_bytes()).unwrap();
}
