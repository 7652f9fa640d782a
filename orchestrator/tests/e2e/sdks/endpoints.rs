//! The endpoints beside the model calls, and requests made from the SDKs' own types.

use std::fs;

use super::with_sdks;
use crate::support::Project;

fn with_fixtures() -> Option<Project> {
    let project = with_sdks(Project::default())?;
    project.copy_in("tests/e2e/sdks/fixtures", "");
    Some(project)
}

fn passes(name: &str) {
    if let Some(project) = with_fixtures() {
        project.run(&["--timeout", "5m", &format!("{name}.scenario.toml")]).passes();
    }
}

#[test]
fn each_vendor_embeds_with_no_script() {
    passes("embeddings");
}

#[test]
fn responses_conversations_and_threads_are_kept() {
    passes("state");
}

#[test]
fn no_request_from_an_sdks_types_is_refused_for_its_shape() {
    passes("generated");
}

#[test]
fn a_member_that_an_sdk_gains_is_noticed() {
    let Some(project) = with_fixtures() else { return };
    let pinned = fs::read_to_string(project.path("members.json")).unwrap();
    project.file("members.json", pinned.replace(" thread ", " "));
    let output = project.program("python3").args(["generated.py", "--members"]).output().unwrap();
    let said = String::from_utf8_lossy(&output.stdout);
    assert_eq!(said, "CHANGED MessageCreateParamsNonStreaming thread\n", "{output:?}");
}

const FILES: &str = r#"
    [fake.openai]
    unknown = "fail"
    routes = [{ method = "POST", path = "/v1/files", json = { id = "file-1" } }]
    [[step]]
    run = "curl -sS -d x https://api.openai.com/v1/PATH"
    stdout = "file-1"
    [[step]]
    requests = "openai"
    count = 0"#;

#[test]
fn a_route_serves_what_a_vendor_does_not_and_any_other_path_can_fail() {
    let project = Project::default();
    project.scenario(&FILES.replace("PATH", "files")).passes();
    let outcome = project.scenario(&FILES.replace("PATH", "uploads"));
    assert_eq!(outcome.exits(1).finding("unscripted")["subject"], "api.openai.com/v1/uploads");
    let lenient = FILES.replace("PATH", "uploads").replace("\"fail\"", "\"record\"");
    let outcome = project.scenario(&lenient.replace("\"file-1\"\n", "\"Invalid URL\"\n"));
    outcome.fails_with(&["unused"]);
}

#[test]
fn a_vendors_routes_send_bytes_and_play_websocket_scripts() {
    passes("routes");
}

#[test]
fn check_refuses_what_could_never_be_served() {
    let project = Project::default();
    for (table, words) in [
        ("[fake.openai]\nroutes = [{ path = '/v1/embeddings' }]", "answers this path itself"),
        ("[fake.gemini]\nroutes = [{ method = 'GET', path = '/v1/models' }]", "this path itself"),
        (
            "[fake.openai]\nroutes = [{ method = 'GET', path = '/v1/responses', messages = [] }]",
            "answers this path itself",
        ),
        ("[fake.openai]\nreplies = [{ when.path = '/v1/files' }]", "replies answer model calls"),
        ("[fake.anthropic]\nside = [{ when.method = 'GET' }]", "replies answer model calls"),
        ("[fake.bedrock]\nside = [{ when = 'a' }]\nreplies = [{ when = 'a' }]", "the same `when`"),
        (
            "[fake.http]\nlisten = 80\nroutes = [{ path = '/a*' }, { path = '/a/b' }]",
            "route 1 takes",
        ),
        ("[fake.azure-openai]\nlive = true", "anyone can rent"),
        ("[fake.vertex]\nexpress = true\nproject = 'p'", "needs a service account"),
    ] {
        project.file("test.scenario.toml", format!("{table}\n[[step]]\nrun = 'true'"));
        project.backlot(&["check", "test.scenario.toml"]).exits(2).says(words);
    }
}
