//! `BACKLOT_LOG`.

use crate::support::each_user;

const SCENARIO: &str = r#"
    [credential.key]
    env = "KEY"

    [[step]]
    run = 'printf %s "$KEY" | tr a-zA-Z n-za-mN-ZA-M | sed "s/^/turned:/"; /bin/true "<$KEY>"'
"#;

#[test]
fn the_log_shows_the_course_of_a_run_and_no_secret() {
    each_user(|project| {
        let outcome = project.env("BACKLOT_LOG", "trace").scenario(SCENARIO);
        let log = &outcome.stderr;
        for line in ["booted", "add-credential", "process-executed", "tearing down", "torn-down"] {
            assert!(log.contains(line), "no `{line}` in {log}");
        }
        // The step printed the key in ROT13, which the masker does not know.
        let printed = log.split_once(r#""text":"turned:"#).and_then(|(_, it)| it.split_once('"'));
        let key: String = printed.expect(log).0.chars().map(rot13).collect();
        assert!(key.len() > 16 && !log.contains(&key), "{log}");
        assert!(log.contains("/bin/true <[credential:key]>"), "{log}");
        assert!(log.lines().all(|line| !line.contains(" TRACE ") || line.contains(" backlot::")));
    });
}

#[test]
fn a_filter_chooses_areas_and_a_bad_one_is_refused() {
    each_user(|project| {
        let scenario = "[[step]]\nrun = 'true'";
        assert!(!project.scenario(scenario).passes().stderr.contains("backlot::"));
        let project = project.env("BACKLOT_LOG", "trace,journal=off");
        let log = project.scenario(scenario).passes().stderr.clone();
        assert!(log.contains("backlot::engine") && !log.contains("backlot::journal"), "{log}");
        project.env("BACKLOT_LOG", "hyper=trace").scenario(scenario).exits(2).says("BACKLOT_LOG");
    });
}

fn rot13(letter: char) -> char {
    match letter {
        'a'..='m' | 'A'..='M' => (letter as u8 + 13) as char,
        'n'..='z' | 'N'..='Z' => (letter as u8 - 13) as char,
        _ => letter,
    }
}
