//! The `oauth` fake, against real OAuth clients. The scenarios are in `fixtures/`.

use crate::support::{Outcome, Project, tool};

/// A project that has the fixtures, and the tools of one folder on its `PATH`.
fn project(tools: &str) -> Option<Project> {
    let project = Project::default().on_path(tool(tools)?);
    project.copy_in("tests/e2e/oauth/fixtures", "fixtures");
    Some(project)
}

/// Each fixture pins the findings that it must cause with `[[known]]`, and any other fails it.
fn fixture(tools: &str, name: &str) -> Option<Outcome> {
    let outcome = project(tools)?.run(&[&format!("fixtures/{name}.scenario.toml")]);
    outcome.passes();
    Some(outcome)
}

#[test]
fn authlib_signs_in_by_every_flow() {
    fixture("oauth/bin", "flows");
}

#[test]
fn each_mistake_of_a_client_is_refused_under_its_rule() {
    fixture("oauth/bin", "mistakes");
}

#[test]
fn tokens_end_by_the_clock_and_by_faults() {
    fixture("oauth/bin", "endings");
}

#[test]
fn each_setting_has_its_effect() {
    Project::default().scenario(include_str!("fixtures/settings.scenario.toml")).passes();
}

#[test]
fn the_mcp_sdk_finds_the_provider_registers_and_signs_in() {
    fixture("protocols/bin", "mcp");
}

#[test]
fn two_refreshes_that_spend_one_token_are_caught_and_a_mended_client_passes() {
    let Some(project) = project("oauth/bin") else { return };
    let outcome = project.examples("oauth/refresh-race");
    let statuses: Vec<_> = outcome.passes().scenarios().iter().map(|it| &it["status"]).collect();
    assert_eq!(statuses, ["known", "passed"]);
    assert_eq!(outcome.finding("contract")["check"], "oauth.refresh-reuse");
}

#[test]
fn an_issued_token_that_leaks_is_found_and_masked() {
    let project = Project::default();
    let outcome = project.scenario(
        r#"[fake.oauth]
           hosts = ["login.test"]
           [[step]]
           run = "curl -fsS -u me:secret -d grant_type=client_credentials https://login.test/token | tee token.json""#,
    );
    outcome.fails_with(&["credential-leak"]).says("token.json");
    for file in outcome.files() {
        let content = std::fs::read(&file).unwrap();
        assert!(!String::from_utf8_lossy(&content).contains("blt_at_"), "{}", file.display());
    }
}

#[test]
fn a_wrong_table_is_refused_with_a_remedy() {
    let cases = [
        ("hosts = ['*.test']", "add `issuer`"),
        ("listen = 80\ncredential = false", "so it needs one"),
        ("listen = 80\nissuer = 'login.test'", "write a URL"),
        ("listen = 80\npaths.token = '/revoke'", "two endpoints are at `/revoke`"),
        ("listen = 80\nscopes = ['a b']", "each scope on its own"),
        ("listen = 80\nclients.a.redirect_uris = ['/done']", "absolute URI"),
        ("listen = 80\nrotation = false\nreuse_grace = '1s'", "ever spent"),
        ("listen = 80\ntoken_lifetime = '1500ms'", "whole seconds"),
        ("listen = 80\nrules.'oauth.pkse' = false", "did you mean `oauth.pkce`"),
    ];
    for (table, remedy) in cases {
        let scenario = format!("[fake.oauth]\n{table}\n[[step]]\nrun = 'true'");
        Project::default().scenario(&scenario).exits(2).says(remedy);
    }
}

fn subscription(program: &str) {
    let Some(project) = project("agents/bin") else { return };
    let file = format!("scenarios/agents/{program}-subscription.scenario.toml");
    project.copy_examples().run(&["--timeout", "4m", &file]).passes();
}

#[test]
fn claude_is_signed_in_by_subscription() {
    subscription("claude");
}

#[test]
fn codex_is_signed_in_by_subscription() {
    subscription("codex");
}
