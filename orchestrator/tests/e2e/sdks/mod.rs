//! The vendors' official Python SDKs, unmodified, against the fakes.

mod endpoints;
mod javascript;

use crate::support::{Project, each_user, tool};

fn with_sdks(project: Project) -> Option<Project> {
    Some(project.on_path(tool("sdks/bin")?))
}

/// Runs a script with the SDKs, in a scenario that starts with these tables.
fn python(tables: &str, script: &str, checks: &str) -> Option<crate::support::Outcome> {
    let project = with_sdks(Project::default())?;
    project.file("script.py", script);
    Some(project.scenario(&format!(
        r#"{tables}
           [sandbox]
           programs = ["python3"]
           [files]
           "script.py" = {{ from = "script.py" }}
           [[step]]
           run = ["python3", "script.py"]
           {checks}"#
    )))
}

#[test]
fn openai_streams_a_tool_turn_retries_a_429_and_sees_a_cut() {
    each_user(|project| {
        if let Some(project) = with_sdks(project) {
            project.examples("sdks/openai.scenario.toml").passes();
        }
    });
}

#[test]
fn each_sdk_completes_its_turns_and_accepts_our_responses() {
    if let Some(project) = with_sdks(Project::default()) {
        let outcome = project.examples("sdks/turns.scenario.toml");
        assert_eq!(outcome.passes().scenarios().len(), 13);
    }
}

#[test]
fn each_sdk_raises_its_own_errors() {
    if let Some(project) = with_sdks(Project::default()) {
        let outcome = project.examples("sdks/errors.scenario.toml");
        assert_eq!(outcome.passes().scenarios().len(), 6);
    }
}

#[test]
fn google_genai_sees_blocks_hints_and_a_refused_grant() {
    let tables = r#"
        [fake.gemini]
        replies = [
          { finish = "prompt_blocked" },
          { finish = "recitation" },
          { error = { kind = "rate_limit", retry_after = "1500ms" } },
        ]
        [fake.vertex]
        [fault.revoked]
        fake = "vertex"
        when = { path = "/token" }
        action = "error"
        error = "invalid_grant""#;
    let script = r#"
from google import genai
from google.auth.exceptions import RefreshError
gemini, vertex = genai.Client(vertexai=False), genai.Client(vertexai=True)
ask = lambda client: client.models.generate_content(model="gemini-2.5-flash", contents="Hi")
blocked = ask(gemini)
print(blocked.prompt_feedback.block_reason.name, blocked.candidates)
print(ask(gemini).candidates[0].finish_reason.name)
try: ask(gemini)
except genai.errors.ClientError as error: print(error.details["error"]["details"][0]["retryDelay"])
try: ask(vertex)
except RefreshError as error: print(error.args[1]["error"])
"#;
    let checks = r#"stdout = { equals = "SAFETY None\nRECITATION\n1.5s\ninvalid_grant" }"#;
    if let Some(outcome) = python(tables, script, checks) {
        outcome.passes();
    }
}

#[test]
fn boto3_is_denied_streaming_and_told_why_a_signature_is_wrong() {
    let tables = "[fake.bedrock]\nstreaming = false\nreplies = ['Whole']";
    let script = r#"
import boto3, os
from botocore.exceptions import ClientError
request = {"modelId": "amazon.nova-pro-v1:0", "messages": [{"role": "user", "content": [{"text": "Hi"}]}]}
good = boto3.client("bedrock-runtime")
bad = boto3.client("bedrock-runtime", aws_access_key_id=os.environ["AWS_ACCESS_KEY_ID"], aws_secret_access_key="x")
for call in good.converse_stream, bad.converse, good.converse:
    try: print(call(**request)["output"])
    except ClientError as error: print(error)
"#;
    let checks = r#"stdout.in_order = [
        "AccessDeniedException", "bedrock:InvokeModelWithResponseStream",
        "InvalidSignatureException", "/model/amazon.nova-pro-v1%253A0/converse", "Whole",
    ]"#;
    if let Some(outcome) = python(tables, script, checks) {
        outcome.passes();
    }
}

#[test]
fn boto3_uses_a_bearer_key_and_a_large_body_is_read() {
    let tables =
        "[fake.bedrock]\nauth = 'bearer'\nreplies = [{ when = 'the needle', text = 'Found' }]";
    let script = r#"
import boto3
messages = [{"role": "user", "content": [{"text": "hay " * 5_000_000 + "the needle"}]}]
print(boto3.client("bedrock-runtime").converse(modelId="m", messages=messages)["output"])
"#;
    if let Some(outcome) = python(tables, script, "stdout = 'Found'") {
        outcome.passes();
    }
}

#[test]
fn a_refused_request_fails_the_scenario_under_its_rule() {
    let outcome = Project::default().scenario(
        r#"[fake.anthropic]
           [[step]]
           run = '''curl -s https://api.anthropic.com/v1/messages -H "x-api-key: $ANTHROPIC_API_KEY" \
             -H 'anthropic-version: 2023-06-01' \
             -d '{"model": "m", "max_tokens": 9, "messages": [{"role": "user", "content": " "}]}' '''
           stdout = "must contain non-whitespace text"
           [[allow]]
           kind = "credential-leak""#,
    );
    let finding = outcome.fails_with(&["contract"]).finding("contract");
    assert_eq!(finding["check"], "blank-text");
}

#[test]
fn a_body_past_the_limit_gets_the_vendors_413() {
    Project::default()
        .scenario(
            r#"[fake.anthropic]
               credential = false
               [[step]]
               run = '''head -c 68000000 /dev/zero | curl -s https://api.anthropic.com/v1/messages \
                 --http1.1 -H 'anthropic-version: 2023-06-01' --data-binary @- -w ' %{http_code}' '''
               stdout = ["request_too_large", " 413"]
               [[allow]]
               kind = "limit"
               [[allow]]
               kind = "contract""#,
        )
        .passes();
}
