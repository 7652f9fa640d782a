use crate::{FakeSpec, Key};

#[test]
fn keys_that_a_protocol_cannot_honour_are_refused() {
    let cases = [
        ("acp", r#"replies = [{ text = "a", signature = "s" }]"#, "signature"),
        ("acp", r#"replies = [{ events = [{ error = "server" }, { text = "a" }] }]"#, "error"),
        ("acp", r#"replies = [{ events = [{ request = "x", wait = false }] }]"#, "wait"),
        ("acp", r#"replies = [{ events = [{ notify = "x", params = 1 }] }]"#, "params"),
        ("codex-app-server", r#"replies = [{ finish = "max_tokens" }]"#, "finish"),
        ("acp", r#"side = [{ when.method = "session/new", text = "a" }]"#, "when"),
        ("codex-app-server", "models = []", "models"),
        ("opencode-server", r#"replies = [{ events = [{ request = "ask" }] }]"#, "request"),
        ("mcp", r#"tools.t.replies = [{ shell = "ls" }]"#, "shell"),
        ("mcp", r#"revisions = ["2020-01-01"]"#, "revisions"),
        ("mcp", "listen = 80\nignore = [\"TERM\"]", "ignore"),
    ];
    for (kind, table, key) in cases {
        let problems = toml::from_str::<FakeSpec>(table).unwrap().validate(kind);
        let keys: Vec<_> = problems.iter().map(|it| it.path.last()).collect();
        assert_eq!(keys, [Some(&Key::from(key))], "{table}");
    }
}
