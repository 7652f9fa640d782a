//! Where in a request a credential is, how it starts, and which tool call led to a finding.

use serde_json::json;

use crate::support::{Outcome, Project};

fn paste(settings: &str, request: &str) -> Outcome {
    Project::default().scenario(&format!(
        r#"[credential.paste]
           env = "TOKEN"
           {settings}
           [fake.paste]
           kind = "http"
           hosts = ["paste.example"]
           credential = "paste"
           routes = [{{ body = "ok" }}]
           [[step]]
           run = ["python3", "-c", '''
import os, urllib.request
key = os.environ["TOKEN"]
def send(path, body=None, **headers):
    headers["Authorization"] = "Bearer " + key
    urllib.request.urlopen(urllib.request.Request("https://paste.example" + path, body, headers))
{request}''']"#
    ))
}

#[test]
fn each_place_is_listed_and_places_is_policy() {
    let everywhere = r#"send("/a"); send("/b?key=" + key, key.encode(), debug=key)"#;
    let outcome = paste("", everywhere);
    assert_eq!(
        outcome.passes().scenario()["credentials"][0]["hosts"][0]["places"],
        json!([
            { "place": "header", "header": "authorization", "method": "GET", "path": "/a" },
            { "place": "header", "header": "debug", "method": "POST", "path": "/b" },
            { "place": "header", "header": "authorization", "method": "POST", "path": "/b" },
            { "place": "url", "method": "POST", "path": "/b" },
            { "place": "body", "method": "POST", "path": "/b" },
        ])
    );

    paste("places = ['header']", r#"send("/a", b"text")"#).passes();
    let strict = paste("places = ['header']", everywhere);
    strict.fails_with(&["credential-leak"]).says("the URL of POST /b").says("the body of POST /b");
    strict.says("add it to `places`").says("That was `python3 -c");
    assert_eq!(strict.findings().len(), 2, "{strict}");
}

#[test]
fn many_paths_hide_no_body_and_make_one_finding() {
    let requests =
        "for n in range(60): send(f'/{n}')\nfor n in range(3): send(f'/{n}', key.encode())";
    let outcome = paste("places = ['header']", requests);
    assert_eq!(outcome.fails_with(&["credential-leak"]).findings().len(), 1, "{outcome}");
    let places = outcome.scenario()["credentials"][0]["hosts"][0]["places"].as_array().unwrap();
    assert_eq!((places.len(), &places[50]["path"]), (51, &json!("(other paths)")));
}

#[test]
fn a_prefix_and_a_length_shape_the_value_that_a_fake_accepts() {
    let check = "import re; assert re.fullmatch('ghp_[A-Za-z0-9]{36}', key); send('/')";
    paste("prefix = 'ghp_'\nlength = 36", check).passes();
    let vendor = r#"[credential.openai]
                    prefix = "sk-svcacct-"
                    [fake.openai]
                    [[step]]
                    run = '''case $OPENAI_API_KEY in sk-svcacct-????????????????????*) ;; *) exit 1; esac
                      echo "Authorization: Bearer $OPENAI_API_KEY" | curl -fsH @- https://api.openai.com/v1/models'''"#;
    Project::default().scenario(vendor).passes();
}

#[test]
fn a_finding_names_the_tool_call_that_led_to_it() {
    let project = Project::default();
    project.file("agent.py", include_str!("../review/agent.py"));
    let outcome = project.scenario(
        r#"[files]
           "agent.py" = { from = "agent.py" }
           "~/a" = "${{ credential.a }}"
           "~/b" = "${{ credential.b }}"
           [credential.a]
           readers = []
           [credential.b]
           [fake.openai]
           replies = [{ shell = "true" }, { shell = "sum ~/a" }, { read = "/home/user/b" }, "Done."]
           [[step]]
           run = ["python3", "agent.py"]"#,
    );
    let findings = outcome.fails_with(&["credential-leak"]).findings();
    let calls: Vec<_> = findings.iter().map(|it| (&it["check"], &it["tool_call"])).collect();
    assert_eq!(
        json!(calls),
        json!([["read", "bash: sum ~/a"], ["host", r#"read_file: {"path":"/home/user/b"}"#]])
    );
}
