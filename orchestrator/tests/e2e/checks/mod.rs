//! Checks and pins: each can fail, whatever the spelling.

mod every_key;
mod pins;
mod spellings;

use std::path::Path;

use serde_json::Value;

/// A fake, three requests to it, a file and a database. Its steps come before a case's own.
const WORLD: &str = r#"
[fake.a]
kind = "http"
hosts = ["a.example", "b.example"]
routes = [{ times = "any", body = "ok" }]

[files]
note = { text = '{"id": "n-1"}', mode = "0600" }

[[step]]
name = "idle"
run = "true"

[[step]]
name = "calls"
run = '''
curl -s -H 'X-API-Key: Sesame' -H 'content-type: application/json' -d '{"a":"caf\u00e9","args":"{\"b\":\"\\u00fc\"}"}' https://a.example/v1/x \
  --next -d 'q=two+words%21' 'https://a.example/pages/%5Bid%5D?q=a%20b' \
  --next -d 'q=two+words%21' https://a.example/last
'''
"#;

fn table(name: &str) -> String {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/e2e/checks");
    std::fs::read_to_string(folder.join(name)).unwrap()
}

/// The status, and then `KIND:CHECK` for each finding that counts.
fn result_of(scenario: &Value) -> String {
    let findings = scenario["findings"].as_array().unwrap().iter();
    let failed = findings.filter(|finding| finding["disposition"] == "failed").map(|finding| {
        let text = |key: &str| finding[key].as_str().unwrap_or_default();
        format!(" {}:{}", text("kind"), text("check"))
    });
    format!("{}{}", scenario["status"].as_str().unwrap(), failed.collect::<String>())
}
