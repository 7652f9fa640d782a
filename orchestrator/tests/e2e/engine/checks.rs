//! `file`, `sql` and `processes`.

use crate::support::{Outcome, Project, each_user};

fn failed_checks(outcome: &Outcome) -> Vec<&str> {
    outcome
        .fails_with(&["step"])
        .findings()
        .iter()
        .map(|finding| finding["check"].as_str().unwrap())
        .collect()
}

#[test]
fn a_file_is_read_whatever_its_mode_and_a_link_stays_inside() {
    each_user(|project| {
        project.file("on-the-host", "host");
        let host_file = project.path("on-the-host");
        project.scenario(&format!(r#"
            step = [
                {{ run = "mkdir shut; echo hidden >shut/file; chmod 0 shut/file shut; ln -s {} link" }},
                {{ file = "shut/file", mode = "0000", content = "hidden" }},
                {{ file = "link/.", content = "host" }},
            ]
            known = [{{ kind = "step", step = '#3', check = "content" }}]
        "#, host_file.display())).passes();
    });
}

#[test]
fn each_key_of_a_file_check_can_fail() {
    let outcome = Project::default().scenario(
        r#"
        step = [
            { run = "echo text >file; mkfifo pipe; truncate -s 1T huge" },
            { always = true, file = "absent" },
            { always = true, file = "file", exists = false },
            { always = true, file = "file", mode = "0600" },
            { always = true, file = "file", content = "other" },
            { always = true, file = "pipe", content = { lacks = "anything" } },
            { always = true, file = "huge", content = { lacks = "anything" } },
        ]
    "#,
    );
    assert_eq!(
        failed_checks(&outcome),
        ["exists", "exists", "mode", "content", "content", "content"]
    );
}

const FILL_DATABASE: &str = r#"
[[step]]
run = ["python3", "-c", """
import os, sqlite3
db = sqlite3.connect("state.db", isolation_level=None)
db.execute("pragma journal_mode=wal")
db.execute("create table notes (id, text, weight)")
db.execute("insert into notes values (1, 'it''s', 0.5)")
os._exit(0)
"""]
"#;

#[test]
fn sql_sees_rows_that_are_only_in_the_wal_and_changes_nothing() {
    each_user(|project| {
        project
            .scenario(&format!(
                r#"{FILL_DATABASE}
            [[step]]
            run = "cksum state.db* >before"

            [[step]]
            sql = "select * from notes"
            db = "state.db"
            rows = [[1, "it's", 0.5]]

            [[step]]
            run = "cksum state.db* | cmp - before && test -s state.db-wal"
        "#
            ))
            .passes();
    });
}

#[test]
fn sql_fails_on_other_rows_a_bad_query_and_a_missing_database() {
    let check = |db, sql, rows| {
        format!("[[step]]\nalways = true\ndb = \"{db}\"\nsql = \"{sql}\"\nrows = {rows}\n")
    };
    let checks = [
        check("state.db", "select id from notes", "[[2]]"),
        check("state.db", "select id from nowhere", "[]"),
        check("absent.db", "select 1 where 0", "[]"),
    ];
    let outcome = Project::default().scenario(&format!("{FILL_DATABASE}{}", checks.concat()));
    assert_eq!(failed_checks(outcome.says("[[1]]").says("no such table")), ["rows", "sql", "sql"]);
}

#[test]
fn processes_are_found_by_state_and_environment() {
    let outcome = Project::default().scenario(r#"
        step = [
            { run = "env -i MARK=brief /bin/true quick" },
            { start = ["python3", "-c", "import subprocess, signal; child = subprocess.Popen(['echo', 'unreaped']); signal.pause()"] },
            { processes = "echo unreaped", state = "zombie", count = 1, within = "50s" },
            { processes = "echo unreaped", state = "alive", count = 0 },
            { processes = "python3 -c *", state = "alive", count = 1 },
            { processes = "python3 -c *", state = "exited", count = 0 },
            { processes = "/bin/true quick", state = "exited", env = { equals = "MARK=brief\n" } },
            { processes = "/bin/true quick", env = { lacks = "MARK" } },
            { processes = "never-ran", always = true },
        ]
    "#);
    assert_eq!(failed_checks(&outcome), ["env", "processes"]);
}
