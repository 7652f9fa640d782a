//! `rules` and `strict`, and the parts of a reply that only stand-ins have.

use backlot_fakes::{Kind, RuleDefault};
use serde_json::{Value, json};

use crate::support::{Outcome, Project};

const CODEX: &str = "kind = 'codex-app-server'\nprogram = 'it'";
const MCP: &str = "kind = 'mcp'";

/// Runs the stand-in with these messages on its stdin.
fn converse(table: &str, messages: &[Value], checks: &str) -> Outcome {
    let lines = messages.iter().map(Value::to_string).collect::<Vec<_>>().join("\n");
    Project::default().scenario(&format!(
        "[fake.it]\n{table}\n[[step]]\nrun = 'it app-server'\nstdin = '''{lines}\n'''\n{checks}"
    ))
}

fn request(method: &str, params: Value) -> Value {
    let mut request = json!({ "jsonrpc": "2.0", "id": 1, "method": method });
    request["params"] = params;
    request
}

fn initialize(mut params: Value) -> Value {
    params["clientInfo"] = json!({ "name": "test", "version": "1" });
    request("initialize", params)
}

fn mcp_initialize() -> Value {
    initialize(json!({ "protocolVersion": "2025-11-25", "capabilities": {} }))
}

#[track_caller]
fn breaks(outcome: &Outcome, rule: &str) {
    assert_eq!(outcome.fails_with(&["contract"]).finding("contract")["check"], rule, "{outcome}");
}

#[test]
fn a_rule_that_is_off_lets_the_request_through() {
    let tools = request("thread/start", json!({ "dynamicTools": [] }));
    let cases = [
        (CODEX, "codex.handshake", vec![request("thread/start", json!({}))], "thread/started"),
        (CODEX, "codex.experimental", vec![initialize(json!({})), tools], "thread/started"),
        (MCP, "mcp.handshake", vec![request("tools/list", json!({}))], "\"tools\""),
    ];
    for (table, rule, messages, served) in cases {
        breaks(&converse(table, &messages, &format!("stdout.lacks = '{served}'")), rule);
        let table = format!("{table}\nrules.'{rule}' = false");
        converse(&table, &messages, &format!("stdout = '{served}'")).passes();
    }
}

#[test]
fn what_cannot_be_served_is_refused_without_a_finding_when_its_rule_is_off() {
    let messages = [mcp_initialize(), request("tools/call", json!({ "name": "none" }))];
    let table = format!("{MCP}\nrules.'mcp.tool' = false");
    converse(&table, &messages, "stdout = 'Unknown tool'").passes();
}

#[test]
fn strict_refuses_unknown_members() {
    let confirm = |method| json!({ "jsonrpc": "2.0", "method": method });
    let server = json!({ "name": "a", "command": "a", "args": [], "env": [], "cwd": "/" });
    let session = request("session/new", json!({ "cwd": "/", "mcpServers": [server] }));
    let thread = request("thread/start", json!({ "approval_policy": "never" }));
    let list = request("tools/list", json!({ "_meta": { "own": 1 }, "page": 2 }));
    let cases = [
        (CODEX, vec![initialize(json!({})), confirm("initialized"), thread], "`approvalPolicy`"),
        (MCP, vec![mcp_initialize(), confirm("notifications/initialized"), list], "`params.page`"),
        (
            "kind = 'acp'\nprogram = 'it'",
            vec![initialize(json!({ "protocolVersion": 1 })), session],
            "`params.mcpServers.cwd`",
        ),
    ];
    for (table, messages, named) in cases {
        converse(table, &messages, "").passes();
        let strict = format!("{table}\nstrict = true");
        breaks(converse(&strict, &messages, "").says(named), "strict.member");
    }
    let opencode = Project::default().scenario(
        r#"[fake.opencode-server]
           listen = 4096
           strict = true
           [[step]]
           run = ["curl", "localhost:4096/session", "-d", '{"tittle": "a"}']"#,
    );
    breaks(opencode.says("the nearest is `title`"), "strict.member");
}

#[test]
fn strict_demands_the_initialized_notification() {
    let cases = [
        (CODEX, [initialize(json!({})), request("model/list", json!({}))]),
        (MCP, [mcp_initialize(), request("tools/list", json!({}))]),
    ];
    for (table, messages) in cases {
        breaks(&converse(&format!("{table}\nstrict = true"), &messages, ""), "strict.initialized");
        let lenient = format!("{table}\nstrict = true\nrules.'strict.initialized' = false");
        converse(&lenient, &messages, "").passes();
    }
}

#[test]
fn a_strict_stand_in_that_is_only_asked_its_version_is_unused() {
    let scenario =
        |strict| format!("[fake.it]\n{MCP}\nstrict = {strict}\n[[step]]\nrun = 'it --version'");
    Project::default().scenario(&scenario(false)).passes();
    Project::default().scenario(&scenario(true)).fails_with(&["unused"]).says("nothing started it");
}

#[test]
fn a_star_in_a_method_stands_for_any_rest() {
    let table = format!("{CODEX}\nside = [{{ when.method = 'config/*', json = {{ mine = 1 }} }}]");
    let messages = ["config/read", "skills/list"].map(|method| request(method, json!({})));
    let checks = "stdout = { contains = 'mine', count = 1 }\n\
                  [[step]]\nrequests = 'it'\nwhen.method = '*'\ncount = 3";
    converse(&table, &[&[initialize(json!({}))], &messages[..]].concat(), checks).passes();
}

#[test]
fn a_key_that_could_have_no_effect_is_refused() {
    let cases = [
        ("kind = 'mcp'\nrules.'codex.params' = false", "has no rule `codex.params`"),
        ("kind = 'mcp'\ntransport = 'sse'", "add `hosts` or `listen`"),
        ("kind = 'mcp'\nresources.a = { uri = 'a://b' }", "either `text` or `base64`"),
        ("kind = 'mcp'\nresources.a = { uri = 'a://b{+c}', text = '' }", "a whole segment"),
        ("kind = 'acp'\nreplies = [{ text = 'a', output = 'b' }]", "`output` needs `shell`"),
        ("kind = 'acp'\nside = [{ when.method = '*/new', json = {} }]", "its start and `*`"),
        ("kind = 'openai'\nreplies = [{ shell = 'a', exit = 1 }]", "is for stand-ins"),
        ("kind = 'openai'\nstrict = true", "does not apply"),
    ];
    for (table, remedy) in cases {
        let scenario = format!("[fake.it]\n{table}\n[[step]]\nrun = 'true'");
        Project::default().scenario(&scenario).exits(2).says(remedy);
    }
}

/// These scenarios pin the findings that they must cause.
#[test]
fn replies_and_headers_are_judged_on_the_wire() {
    let project = Project::default();
    project.copy_in("tests/e2e/standins/wire", "wire");
    project.copy_in("../scenarios/standins/hosts/rpc.py", "wire/rpc.py");
    project.run(&["wire"]).passes();
}

#[test]
fn the_manual_says_what_each_rule_rests_on() {
    let manual = include_str!("../../../../docs/rules.md");
    for rule in Kind::ALL.into_iter().flat_map(Kind::protocol_rules) {
        let default = match rule.default {
            RuleDefault::On => "on",
            RuleDefault::Off => "off",
            RuleDefault::Strict => "with `strict`",
        };
        let start = format!("| `{}` |", rule.id);
        let end = format!("| {default} | {} |", rule.source);
        let has_row = manual.lines().any(|row| row.starts_with(&start) && row.ends_with(&end));
        assert!(has_row, "docs/rules.md lacks {start} … {end}");
    }
}
