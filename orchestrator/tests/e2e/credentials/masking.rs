use std::io::Read;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use crate::support::{Outcome, each_user};

const FORWARDED: &str = "pass/word+Kq7Zt2Lw9Xb4Hn6Rv";

/// Puts both values into everything that a result can hold. The key also comes out backwards,
/// which no masker knows, so that the test learns it.
const SCENARIO: &str = r#"
    evidence = ["notes.txt", "notes.gz"]

    [sandbox]
    programs = ["curl"]
    forward_env = ["FORWARDED"]
    grace = "100ms"

    [credential.key]
    env = "KEY"

    [fake.api]
    kind = "http"
    hosts = ["api.example.com"]
    routes = [{ path = "/**", body = "echo ${{ credential.key }}" }]

    [[step]]
    name = "spread"
    run = '''
    echo "backwards $(echo "$KEY" | rev)"
    for value in "$KEY" "$FORWARDED"; do
        echo "fact $value"; echo "$value" | base64 >&2; echo "$value" | od -An -tx1 | tr -d ' '
        echo "$value" >> notes.txt
        mkdir -p "names/$value" && touch "names/$value/file"
        curl -s -u "user:$value" -H "x-key: $value" --url-query "key=$value" -d "$value" https://api.example.com/
        yes "$value" | head -50 | gzip | curl -s -H 'content-encoding: gzip' --data-binary @- https://other.example.com/
        sh -c 'sleep 600; :' "$value" &
    done
    cat notes.txt notes.txt | gzip > notes.gz
    '''
    facts = { backwards = 'backwards (\S+)', fact = 'fact (\S+)' }
    capture = { value = 'fact (\S+)' }

    [[step]]
    file = "notes.txt"
    content = { equals = "not ${{ var.value }}" }

    [[step]]
    always = true
    requests = "api"
    headers = "something else"
    body = "something else"
"#;

/// Independent of the scanner: any 12 characters of the value, also in hex, base64 or gzip.
fn shows(data: &[u8], value: &str) -> bool {
    let mut expanded = Vec::new();
    let _ = flate2::read::MultiGzDecoder::new(data).read_to_end(&mut expanded);
    let text = String::from_utf8_lossy(&[data, &expanded].concat()).into_owned();
    let mut pieces = value.as_bytes().windows(12);
    pieces.any(|piece| {
        [String::from_utf8_lossy(piece).into(), hex::encode(piece), STANDARD.encode(piece)]
            .iter()
            .any(|spelling| text.contains(spelling))
    })
}

fn assert_hidden(outcome: &Outcome, value: &str) {
    assert!(!shows(outcome.to_string().as_bytes(), value), "{outcome}");
    for path in outcome.files() {
        assert!(!shows(path.as_os_str().as_encoded_bytes(), value), "{path:?}");
        let content = std::fs::read(&path).unwrap();
        assert!(!shows(&content, value), "{path:?}: {}", String::from_utf8_lossy(&content));
    }
}

#[test]
fn no_value_appears_in_anything_printed_or_written() {
    each_user(|project| {
        let project = project.env("FORWARDED", FORWARDED);
        project.file("test.scenario.toml", SCENARIO);
        let outcome = project.run(&["--keep", "--show-output", "--show-credentials"]);
        outcome.exits(1).says("[credential:key]").says("[env:FORWARDED]");

        let backwards = outcome.scenario()["steps"][0]["facts"]["backwards"].as_str().unwrap();
        let key: String = backwards.chars().rev().collect();
        assert!(key.starts_with("blt_"), "{key}");
        assert_hidden(&outcome, &key);
        assert_hidden(&outcome, FORWARDED);

        let notes: Vec<_> =
            outcome.files().into_iter().filter(|path| path.ends_with("notes.txt")).collect();
        assert_eq!(notes.len(), 2, "as evidence and as a kept file");
        for path in notes {
            assert_eq!(
                std::fs::read_to_string(path).unwrap(),
                "[credential:key]\n[env:FORWARDED]\n"
            );
        }
    });
}
