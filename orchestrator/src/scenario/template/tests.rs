//! Quoting is judged by the real readers: `sh`, `bash`, SQLite, and the regex and glob engines.

use std::path::Path;
use std::process::Command;

use proptest::prelude::*;

use crate::model::{Check, Verb};
use crate::scenario::tests::seeded;
use crate::scenario::{Bindings, Plan, Problem, Scenario};

/// The verb of a step that has `keys`, with `var.x` captured as `value`.
fn bind(keys: toml::Table, value: &str) -> Result<Verb, Problem> {
    let text =
        format!("[[step]]\nrun = 'true'\ncapture = {{ x = '(.*)' }}\n[[step]]\n{}", inline(keys));
    let scenario = Scenario::from_text("test", &text, Path::new("/")).unwrap();
    let mut bindings = Bindings::new("id");
    bindings.set_var("x", value);
    scenario.bind(&bindings).map(|mut plan: Plan| plan.steps.remove(1).verb)
}

fn inline(keys: toml::Table) -> String {
    keys.iter().map(|(key, value)| format!("{key} = {value}\n")).collect()
}

fn script(template: &str, value: &str) -> Result<String, Problem> {
    let template = template.replace('%', "${{ var.x }}").replace("print", "printf %s");
    let verb = bind(toml::toml! { run = template }, value)?;
    Ok(verb.launch().unwrap().argv[2].clone())
}

fn awkward_text() -> impl Strategy<Value = String> {
    const PIECES: &[&str] = &[
        "a",
        "2",
        " ",
        "'",
        "\"",
        "`",
        "\\",
        "$",
        "$x",
        "$(echo no)",
        "*",
        "?",
        "[",
        "]",
        "{",
        "}",
        ",",
        "(",
        ")",
        ";",
        "#",
        "\n",
        "\t",
        "-",
        "é",
        "~",
        ".",
        "|",
        "&",
        "${{ var.x }}",
        "--",
        "/*",
    ];
    prop::collection::vec(prop::sample::select(PIECES), 0..6).prop_map(|pieces| pieces.concat())
}

#[test]
fn a_value_stays_text_in_a_shell_whatever_surrounds_it() {
    // Each line prints the value between angle brackets.
    const LINES: &[&str] = &[
        "print \\<%\\>",
        "print \"<%>\"",
        "print '<%>'",
        "print \"it's\" >/dev/null; print '<'%'>'",
        "print \"$(print '<%>')\"",
        "print \"$(print \"<%>\")\"",
        "print \"$( (print \\<%\\>) )\"",
        "v=`print \\<%\\>`; print \"$v\"",
        "v=%; print \"<$v>\"",
        "v=; print \"<$v%>\"",
        "print \"<${unset:-%}>\"",
        "# it's % in a comment\nprint \\<%\\>",
        ": $((1 << 2)); print '<%>'",
        "v=$(cat <<END\n'\"<%>\nEND\n); print \"${v#??}\"",
        "v=$(cat <<-'END'\n\t<%>\n\tEND\n); print \"$v\" >/dev/null; print '<%>'",
    ];
    let template = LINES.join("\n");
    seeded(40, awkward_text(), |value| {
        let script = script(&template, &value).unwrap();
        for shell in ["sh", "bash"] {
            let output = Command::new(shell).args(["-c", &script]).output().unwrap();
            let printed = String::from_utf8_lossy(&output.stdout);
            assert_eq!(printed, format!("<{value}>").repeat(LINES.len()), "{shell}: {script}");
        }
    });
}

#[test]
fn plain_words_leave_a_script_readable() {
    assert_eq!(script("curl localhost:%/a", "8080").unwrap(), "curl localhost:8080/a");
}

#[test]
fn a_number_before_a_redirection_is_not_a_descriptor() {
    let script = script("echo %>&1", "2").unwrap();
    assert_eq!(Command::new("sh").args(["-c", &script]).output().unwrap().stdout, b"2\n");
}

#[test]
fn what_cannot_stay_text_is_refused() {
    assert_eq!(script("cat <<'END'\n%\nEND", "$a").unwrap(), "cat <<'END'\n$a\nEND");
    let ends_early = script("cat <<'END'\n%\nEND", "a\nEND\nreboot").unwrap_err();
    assert!(ends_early.message.contains("here-document"), "{ends_early}");
    let evaluated = script("echo $((% + 1))", "a[$(id)]").unwrap_err();
    assert!(evaluated.message.contains("not a number"), "{evaluated}");
}

#[test]
fn a_value_stays_text_in_sql() {
    let query =
        "select ${{ var.x }} /* it's ${{ var.x }} */, '<${{ var.x }}''>' -- ${{ var.x }}\n, 3";
    let database = rusqlite::Connection::open_in_memory().unwrap();
    seeded(200, awkward_text(), |value| {
        let verb = bind(toml::toml! { sql = query  db = "a"  rows = [] }, &value).unwrap();
        let Verb::Check { check: Check::Sql(check), .. } = verb else { panic!("{verb:?}") };
        let row = database.query_row(&check.query, [], |row| row.try_into()).unwrap();
        assert_eq!((value.clone(), format!("<{value}'>"), 3), row);
    });
}

#[test]
fn a_value_stays_text_in_globs_regexes_and_json_paths() {
    seeded(100, awkward_text(), |value| {
        let keys = toml::toml! {
            processes = "{a,<${{ var.x }}>}*"
            env = { matches = "^.<${{ var.x }}>$" }
        };
        let Verb::Check { check: Check::Processes(check), .. } = bind(keys, &value).unwrap() else {
            panic!("another verb")
        };
        assert!(check.command.is_match(&format!("<{value}> --flag")));
        assert!(!check.command.is_match(&format!("<{value}z> --flag")));

        let matcher = check.env.unwrap();
        assert_eq!(matcher.check(&format!("-<{value}>")), Ok(()));
        assert!(matcher.check(&format!("-<{value}z>")).is_err());

        let keys = toml::toml! { file = "a"  content = { json = { "$['${{ var.x }}']" = 1 } } };
        let Verb::Check { check: Check::File(check), .. } = bind(keys, &value).unwrap() else {
            panic!("another verb")
        };
        assert_eq!(check.content.unwrap().check_json(&serde_json::json!({ &value: 1 })), Ok(()));
    });
}
