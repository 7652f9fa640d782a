//! The pins that `init` writes cover the bug that it saw, and no other.

use crate::support::Project;

#[test]
fn a_pin_on_one_leaked_key_does_not_cover_another() {
    let project = Project::default();
    let calls = r#"
        curl -s https://api.openai.com/v1/models -H "authorization: Bearer $OPENAI_API_KEY" >/dev/null
        curl -s https://api.anthropic.com/v1/models -H "x-api-key: $ANTHROPIC_API_KEY" -H 'anthropic-version: 2023-06-01' >/dev/null
    "#;
    project.file("app.sh", format!("{calls}echo $OPENAI_API_KEY >log"));
    project.backlot(&["init", "--", "sh", "app.sh"]).passes();

    project.file("app.sh", format!("{calls}echo $OPENAI_API_KEY $ANTHROPIC_API_KEY >log"));
    let outcome = project.run(&["app.scenario.toml"]);
    let findings = outcome.fails_with(&["credential-leak"]).findings();
    let failed = findings.iter().filter(|finding| finding["disposition"] == "failed");
    assert_eq!(failed.map(|finding| &finding["actual"]).collect::<Vec<_>>(), ["anthropic"]);
}
