//! `--live` and `--record`, against a vendor of the test's own behind a proxy on loopback.

use std::convert::Infallible;
use std::fs;
use std::sync::Arc;

use backlot_clock::Clock;
use backlot_fakes::{Fake, FakeSpec, Minted, Setup};
use backlot_netns::trust::{Authority, Flaw};
use futures_util::TryStreamExt;
use http::{Request, Response};
use http_body_util::{BodyExt, StreamBody};
use hyper::body::{Frame, Incoming};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::Runtime;
use tokio_rustls::TlsAcceptor;

use crate::support::{Outcome, Project, tool};

const KEY: &str = "real-key-0f8d2c71b6a94e53";
const KEY_ID: &str = "AKIAREALKEYID0000001";

/// Every tunnel leads to one validating fake, which accepts the real key alone.
struct Vendor {
    project: Project,
    /// The first line of each `CONNECT`, and the head of each request.
    seen: Arc<Mutex<Vec<String>>>,
    _runtime: Runtime,
}

impl Vendor {
    fn new(table: &str, flaw: Option<Flaw>) -> Self {
        let spec: FakeSpec = toml::from_str(table).unwrap();
        let real = Minted { value: KEY.into(), identity: Some(KEY_ID.into()), ..Minted::default() };
        let setup = Setup {
            name: "upstream".into(),
            credential: Some(real),
            observer: Arc::new(drop),
            clock: Clock::real(),
        };
        let fake = backlot_fakes::build(&spec, setup).unwrap();
        let (runtime, authority) =
            (Runtime::new().unwrap(), Arc::new(Authority::new(&Clock::real()).unwrap()));
        let listener = runtime.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
        let project = Project::default()
            .env("HTTPS_PROXY", format!("http://{}", listener.local_addr().unwrap()));
        let roots = project.file("ca.pem", authority.pem()).path("ca.pem");
        let project = project
            .env("SSL_CERT_FILE", roots)
            .env("VENDOR_KEY", KEY)
            .env("AWS_ACCESS_KEY_ID", KEY_ID);

        let seen = Arc::<Mutex<Vec<String>>>::default();
        let log = Arc::clone(&seen);
        runtime.spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                tokio::spawn(tunnel(stream, authority.clone(), flaw, fake.clone(), log.clone()));
            }
        });
        Self { project, seen, _runtime: runtime }
    }

    fn run(&self, flags: &[&str], scenario: &str) -> Outcome {
        let project = self.project.file("test.scenario.toml", scenario);
        let outcome = project.run(&[flags, &["test.scenario.toml"]].concat());
        let written = outcome.files().into_iter().map(|it| fs::read(it).unwrap());
        for text in
            written.map(|it| String::from_utf8_lossy(&it).into_owned()).chain([outcome.to_string()])
        {
            assert!(!text.contains(KEY), "the real key is in a result");
        }
        outcome
    }

    fn seen(&self) -> String {
        self.seen.lock().join("\n")
    }
}

async fn tunnel(
    mut stream: TcpStream,
    authority: Arc<Authority>,
    flaw: Option<Flaw>,
    fake: Arc<dyn Fake>,
    seen: Arc<Mutex<Vec<String>>>,
) {
    let mut head = String::new();
    while !head.ends_with("\r\n\r\n") {
        head.push(stream.read_u8().await.unwrap().into());
    }
    seen.lock().push(head.lines().next().unwrap().into());
    stream.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await.unwrap();
    let config = authority.server(head.split([' ', ':']).nth(1).unwrap(), flaw).unwrap();
    let Ok(stream) = TlsAcceptor::from(Arc::new(config)).accept(stream).await else {
        return;
    };

    let answer = async |request: Request<Incoming>| {
        let (head, body) = request.into_parts();
        seen.lock().push(format!("{head:?}"));
        let request = Request::from_parts(head, body.collect().await.unwrap().to_bytes());
        let answer = fake.clone().receive(request).answer().await;
        let mut response =
            Response::new(StreamBody::new(answer.frames.map_ok(|it| Frame::data(it.bytes))));
        (*response.status_mut(), *response.headers_mut()) = (answer.status, answer.headers);
        Ok::<_, Infallible>(response)
    };
    let _ = http1::Builder::new().serve_connection(TokioIo::new(stream), service_fn(answer)).await;
}

const UPSTREAM: &str = "kind = 'openai'\nreplies = [{ text = 'from the vendor', times = 'any' }]";

fn chat(curl_flags: &str, expected: &str) -> String {
    format!(
        r#"
        credential.openai.env = "VENDOR_KEY"
        fake.openai = {{ live = true, hosts = ["vendor.test"], replies = ["from the script"] }}
        [[step]]
        run = '''echo "Authorization: Bearer $VENDOR_KEY" | curl -si -H @- https://vendor.test/v1/chat/completions {curl_flags} \
            --json '{{"model":"m","messages":[{{"role":"user","content":"Hi"}}]}}' '''
        stdout = {expected}
    "#
    )
}

#[test]
fn only_with_the_flag_does_a_connection_leave() {
    let vendor = Vendor::new(UPSTREAM, None);
    vendor.run(&[], &chat("", "'from the script'")).passes();
    assert_eq!(vendor.seen(), "");
    vendor.run(&["--live"], &chat("", "'from the vendor'")).passes();
    assert!(vendor.seen().starts_with("CONNECT vendor.test:443"));
}

#[test]
fn the_key_goes_with_the_throwaway_one_only_and_to_the_fakes_hosts_only() {
    let vendor = Vendor::new(UPSTREAM, None);
    vendor
        .run(&["--live"], &chat("", "' 401'").replace("Bearer $VENDOR_KEY", "Bearer wrong"))
        .passes();
    vendor.run(
        &["--live"],
        &chat("--http1.1 -H 'Host: other.test'", "{ lacks = 'from the vendor' }"),
    );
    assert_eq!(vendor.seen(), "");
}

#[test]
fn a_key_that_the_vendor_echoes_stays_outside() {
    let echo = format!(
        "kind = 'http'\nroutes = [{{ headers.x-key = '{KEY}', events = [{{ text = 'bad key {}' }}, {{ pause = '10ms', text = '{}' }}] }}]",
        &KEY[..12],
        &KEY[12..]
    );
    let vendor = Vendor::new(&echo, None);
    // In upper case, what reached the sandbox would get past the masking of its output.
    let scenario = chat("", "['X-KEY: [ENV:VENDOR_KEY]', 'BAD KEY [ENV:VENDOR_KEY]']");
    vendor.run(&["--live"], &scenario.replace("}' '''", "}' | tr a-z A-Z'''")).passes();
}

#[test]
fn a_certificate_that_does_not_verify_gets_no_request() {
    for flaw in [Flaw::Untrusted, Flaw::WrongHost, Flaw::Expired] {
        let vendor = Vendor::new(UPSTREAM, Some(flaw));
        vendor.run(&["--live"], &chat("", "'from the vendor'")).exits(3).says("certificate");
        assert_eq!(vendor.seen(), "CONNECT vendor.test:443 HTTP/1.1");
    }
}

#[test]
fn the_key_comes_from_a_named_variable_or_a_file_and_is_never_forwarded() {
    let vendor = Vendor::new(UPSTREAM, None);
    let scenario = chat("", "'from the vendor'");
    let elsewhere = scenario.replace("VENDOR_KEY", "OTHER_KEY");
    vendor.run(&["--live"], &elsewhere).exits(4).says("set OTHER_KEY");
    let unnamed = scenario.replace("credential.openai.env", "# ");
    vendor.run(&["--live"], &unnamed).exits(4).says("say which variable");
    let forwarded = format!("sandbox.forward_env = ['COPY']\n{scenario}");
    let vendor = Vendor { project: vendor.project.env("COPY", KEY), ..vendor };
    vendor.run(&["--live"], &forwarded).exits(4).says("remove COPY");
    vendor.project.file("broken.env", format!("OTHER_KEY {KEY}"));
    vendor.run(&["--live", "--env-file=broken.env"], &elsewhere).says("NAME=value");
    assert_eq!(vendor.seen(), "");

    vendor.project.file("keys.env", format!("OTHER_KEY={KEY}\n"));
    vendor.run(&["--live", "--env-file=keys.env"], &elsewhere).passes();
}

#[test]
fn a_reply_that_a_fault_spoiled_is_not_recorded() {
    let vendor = Vendor::new("kind = 'openai'\nreplies = ['spoiled', 'kept']", None);
    let fault = "fault.it = { fake = 'openai', nth = 1, action = 'reset' }";
    let scenario = format!("{fault}\n{}", chat("--retry 1 --retry-all-errors", "'kept'"));
    vendor.run(&["--live", "--record"], &scenario).passes();
    vendor.project.run(&["test.recorded.scenario.toml"]).passes();
}

#[test]
fn each_case_of_a_matrix_has_a_recording_of_its_own() {
    let vendor = Vendor::new(UPSTREAM, None);
    let scenario = format!("matrix.n = [1, 2]\n{}", chat("", "'from the vendor'"));
    vendor.run(&["--live", "--record"], &scenario).passes().says("Recorded test.1.recorded");
    let replay = vendor.project.run(&["test.2.recorded.scenario.toml"]);
    assert_eq!(replay.passes().scenario()["name"], "test.2.recorded[n=2]");
}

/// The vendor checks the key, and for Bedrock the new signature.
#[test]
fn each_format_is_recorded_whole_and_streamed_and_replays_offline() {
    let reply = r#"{ text = "Pay ${{ var.x }} now.", tool = "pay", args = { sum = 3, to = ["é"] }, usage = { input = 11, output = 7 }, times = 2 }"#;
    for (kind, api) in [
        ("openai", "chat"),
        ("openai", "responses"),
        ("anthropic", "messages"),
        ("gemini", "gemini"),
        ("bedrock", "converse"),
    ] {
        let limited = "{ error = 'rate_limit' }, { text = 'Cut', finish = 'max_tokens' }";
        let vendor = Vendor::new(&format!("kind = '{kind}'\nreplies = [{reply}, {limited}]"), None);
        vendor.project.file("call.sh", include_str!("fixtures/call.sh"));
        let scenario = format!(
            r#"
            files."call.sh" = {{ from = "call.sh" }}
            credential.{kind}.env = "VENDOR_KEY"
            fake.{kind} = {{ live = true, hosts = ["vendor.test"] }}
            [[step]]
            run = "for way in whole streamed whole streamed; do sh call.sh {api} $way; done"
            [[step]]
            requests = "{kind}"
            statuses = [200, 200, 429, 200]
            [[allow]]
            kind = "credential-leak"
            matches = "curl"
        "#
        );
        vendor.run(&["--live", "--record"], &scenario).passes();
        let text = fs::read_to_string(vendor.project.path("test.recorded.scenario.toml")).unwrap();
        let replies = &toml::from_str::<serde_json::Value>(&text).unwrap()["fake"][kind]["replies"];
        let expected = serde_json::json!({
            "text": "Pay $${{ var.x }} now.",
            "tools": [{ "tool": "pay", "args": { "sum": 3, "to": ["é"] } }],
            "usage": { "input": 11, "output": 7 },
        });
        assert_eq!([&replies[0], &replies[1]], [&expected, &expected], "{api}");
        assert_eq!(
            (&replies[2]["error"]["status"], &replies[3]["finish"]),
            (&429.into(), &"max_tokens".into()),
            "{api}"
        );

        let before = vendor.seen();
        vendor.project.run(&["--live", "test.recorded.scenario.toml"]).passes();
        assert_eq!(vendor.seen(), before);
    }
}

#[test]
fn for_vertex_the_token_is_issued_inside_and_swapped_outside() {
    let Some(sdks) = tool("sdks/bin") else { return };
    let vendor = Vendor::new("kind = 'http'\nroutes = [{ body = 'from the vendor' }]", None);
    let project = vendor.project.on_path(sdks).env("GOOGLE_OAUTH_ACCESS_TOKEN", KEY);
    let vendor = Vendor { project, ..vendor };
    vendor.run(&["--live"], r#"
        sandbox.programs = ["python"]
        fake.vertex = { live = true, hosts = ["vendor.test", "oauth2.googleapis.com", "iamcredentials.googleapis.com"] }
        [[step]]
        run = ["python", "-c", """if True:
            import google.auth, google.auth.transport.requests as transport
            account, _ = google.auth.default(scopes=["https://www.googleapis.com/auth/cloud-platform"])
            print(transport.AuthorizedSession(account).get("https://vendor.test/v1/models").text)"""]
        stdout = "from the vendor"
    "#).passes();
    let seen = vendor.seen();
    assert!(seen.contains(&format!("Bearer {KEY}")) && !seen.contains("googleapis"), "{seen}");
}
