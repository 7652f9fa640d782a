//! The same file as different editors save it.

use crate::support::Project;

const FILE: &str = "description = \"Café ☕\"\n\n[[step]]\n\trun = '''\ntrue\necho ü\n'''\nstdout = { equals = \"ü\" }\n";

fn utf16(text: &str, unit: fn(u16) -> [u8; 2]) -> Vec<u8> {
    format!("\u{feff}{text}").encode_utf16().flat_map(unit).collect()
}

fn spellings() -> [Vec<u8>; 5] {
    let windows = FILE.replace('\n', "\r\n");
    [
        FILE.into(),
        format!("\u{feff}{windows}").into(),
        FILE.replace(" = ", "\t=\t").trim_end().into(),
        utf16(&windows, u16::to_le_bytes),
        utf16(FILE, u16::to_be_bytes),
    ]
}

#[test]
fn byte_order_marks_line_ends_and_tabs_change_nothing() {
    let project = Project::default();
    for bytes in spellings() {
        let outcome = project.file("Mes scénarios/à b.scenario.toml", bytes).backlot(&["list"]);
        assert_eq!(outcome.passes().stdout, "Mes scénarios/à b\tCafé ☕\n");
    }
}

#[test]
fn what_cannot_be_read_names_the_cause() {
    let project = Project::default();
    let check = |bytes: &[u8]| project.file("a.scenario.toml", bytes).backlot(&["check"]);
    check(b"\n# Caf\xe9").exits(2).says("Windows-1252").says("a.scenario.toml:2:6");
    check(&utf16(FILE, u16::to_le_bytes)[2..]).exits(2).says("UTF-16");
    check(FILE.replace('\n', "\r").as_bytes()).exits(2).says("carriage return");
    check("tags =\u{a0}[]".as_bytes()).exits(2).says("U+00A0");
    check(format!("```toml\n{FILE}```").as_bytes()).exits(2).says("Markdown fence");
}

#[test]
fn a_script_saved_on_windows_runs_the_same() {
    let project = Project::default();
    for bytes in spellings() {
        project.file("Mes scénarios/à b.scenario.toml", bytes).run(&[]).passes();
    }
}
