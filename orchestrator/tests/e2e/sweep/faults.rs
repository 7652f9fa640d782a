//! Faults that last, or come in two parts.

use super::{cells, reproducers, sweep_text};
use crate::storage::with_fuse_once;
use crate::support::Project;

#[test]
fn it_finds_a_writer_that_publishes_a_part_when_the_disk_fills() {
    let scenario = |write: &str| {
        format!(
            r#"files.state = "old"
            sandbox.programs = ["python3"]
            step = [
                {{ run = ["python3", "-Sc", "import os; file = open('new', 'wb'); {write}; os.rename('new', 'state')"] }},
                {{ always = true, run = "cp state copy && grep -qx -e old -e complete copy" }},
            ]"#
        )
    };
    with_fuse_once(|project| {
        let faults = ["--fault", "partial-write,disk-full"];
        let careless = scenario("os.write(file.fileno(), b'complete')");
        let outcome = sweep_text(&project, &careless, &faults);
        let written = reproducers(outcome.exits(1).says("2 showed a defect"));
        project.run(&[written[0].to_str().unwrap()]).fails_with(&["step"]);
        // The invariant writes too, so the disk must have room again by then.
        let careful = scenario("file.write(b'complete'); file.close()");
        sweep_text(&project, &careful, &faults).passes().says("2 failed loudly");
    });
}

#[test]
fn under_an_outage_retries_must_pause_and_end() {
    let scenario = |tries: &str, pause: &str| {
        format!(
            r#"fake.a = {{ kind = "http", hosts = ["a.example"], routes = [{{ body = "ok" }}] }}
            sandbox.programs = ["python3"]
            [[step]]
            run = ["python3", "-Sc", """
import socket, time
peer = socket.create_connection(("a.example", 80))
request = b"HEAD / HTTP/1.1\\r\\nhost: a.example\\r\\n\\r\\n"
for _ in range({tries}):
    peer.send(request)
    if b" 200 " in peer.recv(9999): break
    {pause}
else: raise SystemExit(1)"""]"#
        )
    };
    let project = Project::default();
    let judged = |tries, pause, word| {
        let outcome = sweep_text(&project, &scenario(tries, pause), &["--fault", "outage"]);
        assert!(cells(&outcome).contains(&format!("a request #1 / outage / {word}")), "{outcome}");
        outcome
    };
    judged("4", "pass", "loud").passes();
    judged("22", "time.sleep(1)", "loud").passes();
    // Sent at once, so that a busy machine puts no pauses between them.
    let burst = "_ or peer.sendall(request * 60)";
    for (tries, pause, kind) in [("30", burst, "step"), ("10**9", "time.sleep(200)", "timeout")] {
        let written = reproducers(judged(tries, pause, "retry").exits(1));
        project.run(&[written[0].to_str().unwrap()]).fails_with(&[kind]);
    }
}

#[test]
fn a_token_expires_before_each_call_that_needs_it() {
    let scenario = |script: &str| {
        format!(
            r#"fake.login = {{ kind = "oauth", hosts = ["login.example"] }}
            fake.api = {{ kind = "http", hosts = ["api.example"], credential = "login", routes = [{{ body = "ok" }}] }}
            allow = [{{ kind = "credential-leak" }}]
            [[step]]
            env = {{ REFRESH = "${{{{ credential.login }}}}" }}
            stdout = "ok"
            run = '''
            sign_in() {{
                reply=$(curl -s -d grant_type=refresh_token -d client_id=app -d "refresh_token=$REFRESH" https://login.example/token)
                token=$(echo "$reply" | grep -o '"access_token":"[^"]*' | cut -d'"' -f4)
                REFRESH=$(echo "$reply" | grep -o '"refresh_token":"[^"]*' | cut -d'"' -f4)
            }}
            ask() {{ curl -fs -H "authorization: Bearer $token" https://api.example/; }}
            sign_in; {script}'''"#
        )
    };
    for (script, word) in [("ask || { sign_in; ask; }", "recovered"), ("ask; true", "silent")] {
        let outcome =
            sweep_text(&Project::default(), &scenario(script), &["--fault", "expired-token"]);
        assert_eq!(
            cells(&outcome),
            [format!("api request #1 / expired-token / {word}")].into(),
            "{outcome}"
        );
    }
}
