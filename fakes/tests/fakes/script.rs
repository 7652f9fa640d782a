//! Which reply is served, and what every format makes of it.

use std::io::Write;

use backlot_fakes::{Api, BODY_LIMIT, Class, ErrorKind, Observation};
use serde_json::{Value, json};

use crate::harness::{Bench, Reply, read, request, with};
use crate::requests::{ALL, kind, opening, streamed, url};

fn ask(bench: &Bench, text: &str) -> Reply {
    bench.post(&url(Api::Chat), &question(text))
}

fn question(text: &str) -> Value {
    json!({ "model": "m", "messages": [{ "role": "user", "content": text }] })
}

#[test]
fn side_replies_come_first_then_selected_ones_then_the_order() {
    let bench = Bench::new(
        "openai",
        r#"replies = ["first", { text = "picked", when = "pick" }, { text = "twice", times = 2 }]
           side = [{ text = "a title", when = "title" }]"#,
    );
    for (asked, answered) in [
        ("pick a title", "a title"),
        ("pick", "picked"),
        ("pick", "first"),
        ("title", "a title"),
        ("x", "twice"),
        ("x", "twice"),
    ] {
        ask(&bench, asked).is(200, answered);
    }
    assert_eq!(bench.fake.unused(), []);
    ask(&bench, "x").is(400, "no reply for this call");
    assert!(matches!(bench.seen().last(), Some(Observation::Unscripted { .. })));
}

#[test]
fn a_call_is_classed_and_failed_without_using_anything_up() {
    let bench = Bench::new("openai", "replies = ['one']\nside = [{ text = 't', when = 'title' }]");
    let receive = |url: &str, text| {
        bench.fake.clone().receive(request("POST", url, question(text).to_string()))
    };
    assert_eq!(receive(&url(Api::Chat), "title").class(), Class::Side);
    assert_eq!(receive("https://api.openai.com/v2/chat/completions", "x").class(), Class::Other);
    let call = receive(&url(Api::Chat), "x");
    assert_eq!(call.class(), Class::Model);
    read(call.fail(&ErrorKind::RateLimit.into())).is(429, "rate_limit_exceeded");
    assert_eq!(bench.fake.unused().len(), 1);
    assert_eq!(bench.seen(), []);
}

#[test]
fn a_spoiled_reply_counts_as_used_and_is_served_again() {
    let bench = Bench::new("openai", "replies = ['one', { text = 'two', times = 2 }]");
    bench.fake.serve_again(&ask(&bench, "x").id.unwrap());
    assert_eq!(bench.fake.unused().len(), 1);
    ask(&bench, "x").is(200, "one");
    ask(&bench, "x").is(200, "two");
    let unused = &bench.fake.unused()[0];
    assert_eq!((unused.summary.as_str(), unused.served, unused.expected), ("two", 1, 2));
}

#[test]
fn rebinding_changes_the_text_and_keeps_the_position() {
    let bench = Bench::new("openai", "replies = ['one', 'draft']");
    ask(&bench, "x");
    bench.fake.rebind(&toml::from_str("replies = ['one', 'bound']").unwrap());
    ask(&bench, "x").is(200, "bound");
}

#[test]
fn a_shell_reply_goes_through_the_tool_that_was_declared() {
    let string = json!({ "type": "string" });
    for (name, properties, required, expected) in [
        ("exec_command", json!({ "cmd": string }), json!([]), json!({ "cmd": "ls 'a b'" })),
        (
            "shell",
            json!({ "command": { "type": "array", "items": string } }),
            json!([]),
            json!({ "command": ["sh", "-c", "ls 'a b'"] }),
        ),
        (
            "Bash",
            json!({ "command": string, "why": string }),
            json!(["command", "why"]),
            json!({ "command": "ls 'a b'", "why": "Run a command" }),
        ),
    ] {
        let bench = Bench::new("openai", r#"replies = [{ shell = "ls 'a b'" }]"#);
        let mut body = question("x");
        let parameters = json!({ "properties": properties, "required": required });
        body["tools"] =
            json!([{ "type": "function", "function": { "name": name, "parameters": parameters } }]);
        let answer = bench.post(&url(Api::Chat), &body).json();
        let function = &answer["choices"][0]["message"]["tool_calls"][0]["function"];
        assert_eq!(*function, json!({ "name": name, "arguments": expected.to_string() }));
        assert!(
            bench
                .seen()
                .iter()
                .any(|seen| matches!(seen, Observation::ShellIssued { tool, .. } if tool == name))
        );
    }
}

#[test]
fn a_tool_that_was_not_declared_is_reported() {
    for api in ALL {
        let bench = Bench::new(
            kind(api),
            "replies = [{ tools = [{ tool = 'add' }, { tool = 'drop' }, { shell = 'ls' }] }]",
        );
        bench.post(&url(api), &opening(api)).is(200, "drop");
        let undeclared = bench.seen().into_iter().filter_map(|seen| match seen {
            Observation::UndeclaredTool { tool, declared, .. } if declared == ["add"] => Some(tool),
            _ => None,
        });
        assert_eq!(undeclared.collect::<Vec<_>>(), ["drop", "shell"], "{api:?}");
    }
}

#[test]
fn only_content_deltas_count_as_events() {
    for api in ALL {
        let bench =
            Bench::new(kind(api), "replies = [{ reasoning = 'Hm', text = 'One two three' }]");
        let (url, body) = streamed(api, opening(api));
        let frames = bench.post(&url, &body).frames;
        assert_eq!(frames.iter().filter(|frame| frame.is_event).count(), 5, "{api:?}");
        assert!(!frames.last().unwrap().is_event, "a cut after the last delta must lose the end");
    }
}

#[test]
fn an_error_among_the_events_breaks_a_stream_or_is_the_whole_answer() {
    let table = "replies = [{ events = [{ text = 'Par' }, { pause = '1ms' }, { error = { kind = 'server', message = 'Boom' } }], times = 2 }]";
    for api in ALL {
        let bench = Bench::new(kind(api), table);
        assert!(bench.post(&url(api), &opening(api)).is(500, "Boom").id.is_some());
        let (url, body) = streamed(api, opening(api));
        let events = bench.post(&url, &body).is(200, "Par").events();
        assert!(events.last().unwrap().to_string().contains("Boom"), "{api:?}");
    }
}

#[test]
fn a_gemini_stream_without_sse_is_one_array() {
    let bench = Bench::new("gemini", "replies = ['One two']");
    let url = url(Api::Gemini).replace(":generate", ":streamGenerate");
    let chunks = bench.post(&url, &opening(Api::Gemini)).json();
    assert_eq!(chunks[1]["candidates"][0]["content"]["parts"][0]["text"], " two");
    assert_eq!(chunks[2]["candidates"][0]["finishReason"], "STOP");
}

#[test]
fn a_compatible_vendor_has_the_endpoints_below_its_own_prefix() {
    let bench =
        Bench::new("router", "kind = 'openai'\nhosts = ['openrouter.ai']\nreplies = ['Hi']");
    bench.get("https://openrouter.ai/api/v1/models").is(200, "gpt-4.1");
    bench.post("https://openrouter.ai/api/v1/chat/completions", &question("x")).is(200, "Hi");
}

#[test]
fn compressed_bodies_are_read() {
    let plain = question("the needle").to_string();
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    gzip.write_all(plain.as_bytes()).unwrap();
    let zstd = ruzstd::encoding::compress_to_vec(
        plain.as_bytes(),
        ruzstd::encoding::CompressionLevel::Fastest,
    );
    let bench = Bench::new("openai", "replies = [{ text = 'Found', when = 'needle', times = 2 }]");
    let send = |encoding, body: Vec<u8>| {
        bench.send(bench.authorized(with(
            request("POST", &url(Api::Chat), body),
            "content-encoding",
            encoding,
        )))
    };
    send("gzip", gzip.finish().unwrap()).is(200, "Found");
    send("zstd", zstd).is(200, "Found");
    send("gzip", plain.into()).is(400, "could not parse");
}

#[test]
fn a_body_past_the_limit_gets_a_413() {
    let body = bytes::Bytes::from(vec![0; BODY_LIMIT + 1]);
    for api in ALL {
        let bench = Bench::new(kind(api), "replies = ['unused']");
        let request = bench.authorized(request("POST", &url(api), "")).map(|_| body.clone());
        bench.send(request).is(413, "");
        assert_eq!(bench.violations(), ["request-shape"]);
    }
}

#[test]
fn too_many_values_get_a_413_and_as_many_commas_in_text_do_not() {
    let bench = Bench::new("openai", "replies = ['Read']");
    let zeros = "0,".repeat(2_000_001);
    let flood = request("POST", &url(Api::Chat), format!("[{zeros}0]"));
    bench.send(bench.authorized(flood)).is(413, "");
    ask(&bench, &format!("\"{zeros}")).is(200, "Read");
}
