//! The real agent CLIs, through their presets.

use crate::support::{Outcome, Project, tool};

/// Runs an example of `scenarios/agents/`, if its program is installed.
fn example(program: &str, path: &str) -> Option<Outcome> {
    let program = tool(&format!("agents/bin/{program}"))?;
    let project = Project::default().on_path(program.parent()?);
    let file = format!("scenarios/agents/{path}.scenario.toml");
    // These programs are slow to start on a machine that runs other tests.
    Some(project.copy_examples().run(&["--timeout", "4m", &file]))
}

macro_rules! examples {
    ($($test:ident: $program:literal, $path:literal, $status:literal;)*) => {$(
        #[test]
        fn $test() {
            if let Some(outcome) = example($program, $path) {
                assert_eq!(outcome.passes().scenario()["status"], $status, "{outcome}");
            }
        }
    )*};
}

examples! {
    codex_runs_a_command: "codex", "codex", "passed";
    claude_runs_a_command: "claude", "claude", "passed";
    gemini_runs_a_command: "gemini", "gemini", "passed";
    opencode_runs_a_command: "opencode", "opencode", "passed";
    claude_leaves_its_tool_when_it_is_killed: "claude", "tui/claude/kill", "known";
    claude_leaves_an_mcp_server_behind_npx: "claude", "tui/claude/npx", "known";
    codex_leaves_its_daemon_after_a_hangup: "codex", "tui/codex/hangup", "known";
    gemini_ends_its_tool_at_ctrl_c: "gemini", "tui/gemini/ctrl-c", "passed";
    opencode_ends_its_tool_at_ctrl_c: "opencode", "tui/opencode/ctrl-c", "passed";
    hermes_leaves_its_tool_when_it_is_killed: "hermes", "tui/hermes/kill", "known";
    codex_uses_mcp_and_an_image_compacts_and_resumes: "codex", "session/codex", "passed";
    claude_uses_mcp_and_an_image_compacts_and_resumes: "claude", "session/claude", "passed";
    gemini_uses_mcp_and_an_image_compacts_and_resumes: "gemini", "session/gemini", "passed";
    opencode_uses_mcp_and_an_image_compacts_and_resumes: "opencode", "session/opencode", "passed";
    hermes_uses_mcp_and_an_image_compacts_and_resumes: "hermes", "session/hermes", "passed";
    hermes_runs_a_command_on_openai: "hermes", "hermes/openai", "passed";
    hermes_runs_a_command_on_anthropic: "hermes", "hermes/anthropic", "passed";
    hermes_runs_a_command_on_gemini: "hermes", "hermes/gemini", "passed";
    hermes_runs_a_command_on_vertex: "hermes", "hermes/vertex", "passed";
    hermes_runs_a_command_on_bedrock: "hermes", "hermes/bedrock", "passed";
    hermes_resumes_in_a_new_process: "hermes", "hermes/resume", "passed";
    hermes_compacts_and_stays_valid: "hermes", "hermes/compaction", "passed";
    hermes_retries_a_429: "hermes", "hermes/rate-limit", "passed";
    hermes_renews_an_expired_vertex_token: "hermes", "hermes/expired-token", "passed";
    hermes_keeps_a_token_that_ended_early: "hermes", "hermes/revoked-token", "known";
    hermes_takes_a_cut_bedrock_stream_for_an_answer: "hermes", "hermes/cut-stream", "known";
}

#[test]
fn a_command_that_the_agent_refuses_to_run_fails_the_scenario() {
    let Some(program) = tool("agents/bin/claude") else {
        return;
    };
    // Without `--allowedTools`, claude denies the call, and still exits 0.
    Project::default()
        .on_path(program.parent().unwrap())
        .scenario(
            r#"use = ["preset:claude"]
               [fake.anthropic]
               replies = [{ shell = "touch /tmp/made && chmod 600 /tmp/made" }, "Done."]
               [[step]]
               run = ["claude", "-p", "Make it", "--permission-mode", "dontAsk"]"#,
        )
        .fails_with(&["unused"]);
}

#[test]
fn a_preset_without_its_program_is_not_run() {
    let project = Project::default().env("PATH", "/nonexistent");
    let outcome = project.examples("agents/codex.scenario.toml");
    assert_eq!(outcome.exits(4).scenario()["status"], "not_run");
}
