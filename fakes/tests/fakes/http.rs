//! The `http` fake.

use backlot_fakes::{FakeSpec, Observation};
use serde_json::json;

use crate::harness::{Bench, request, with};

fn api(keys: &str) -> Bench {
    Bench::new("http", &format!("hosts = ['api.test']\n{keys}"))
}

#[test]
fn the_first_route_that_is_not_spent_answers() {
    let bench = api(r#"routes = [
        { method = "GET", path = "/items/*", status = 503, times = 1, headers = { retry-after = "1" } },
        { method = "GET", path = "/items/*", json = { id = 7 } },
        { path = "/once", body = "only", times = 1 },
        { path = "/never" },
        { path = "/optional", times = "any" },
    ]"#);
    assert_eq!(bench.get("https://api.test/items/7").is(503, "").headers["retry-after"], "1");
    bench.get("https://api.test/items/7?full").is(200, r#"{"id":7}"#);
    bench.get("https://api.test/items/8").is(200, r#"{"id":7}"#);
    bench.get("https://api.test/once").is(200, "only");
    let unscripted = || {
        bench.seen().iter().filter(|seen| matches!(seen, Observation::Unscripted { .. })).count()
    };
    bench.post("https://api.test/items/7", &json!({})).is(404, "");
    assert_eq!(unscripted(), 0);
    bench.get("https://api.test/once").is(404, "");
    assert_eq!(unscripted(), 1);
    assert_eq!(
        Vec::from_iter(bench.fake.unused().into_iter().map(|unused| unused.summary)),
        ["/never"]
    );
}

#[test]
fn events_are_framed_one_by_one() {
    let bench = api(
        r#"routes = [{ events = ["a\nb", { pause = "1ms" }, { event = "end", data = { n = 1 } }, { text = ": raw\n" }] }]"#,
    );
    let reply = bench.get("https://api.test/");
    assert_eq!(reply.text(), "data: a\ndata: b\n\nevent: end\ndata: {\"n\":1}\n\n: raw\n");
    assert_eq!(reply.frames.len(), 3);
}

#[test]
fn a_credential_is_asked_for_only_when_the_table_names_one() {
    let bench = api("credential = 'token'\nroutes = [{ body = 'in' }]");
    let (key, bare) = (&bench.credential.value, || request("GET", "https://api.test/", ""));
    bench.send(bare()).is(401, "");
    bench.send(with(bare(), "x-key", &format!("{key}x"))).is(401, "");
    bench.send(with(bare(), "authorization", &format!("token {key}"))).is(200, "in");
    bench.send(request("GET", &format!("https://api.test/?key={key}"), "")).is(200, "in");
}

#[test]
fn requests_are_held_to_the_openapi_file() {
    let spec = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fakes/pets.yaml");
    let table = format!("openapi = '{spec}'\nroutes = [{{ body = 'fine' }}]");
    for (method, target, body, status, words) in [
        ("GET", "/v2/pets/7?tags=1,2", "", 200, "fine"),
        ("GET", "/v2/pets/mine", "", 200, "fine"),
        (
            "POST",
            "/v2/pets?code=007",
            r#"{"name":"Rex","age":null,"mother":{"name":"Ada"}}"#,
            200,
            "fine",
        ),
        ("GET", "/pets/7", "", 404, "no path /pets/7"),
        ("PUT", "/v2/pets/7", "", 405, "no PUT"),
        ("GET", "/v2/pets/seven", "", 400, "path parameter `id`"),
        ("GET", "/v2/pets/7?tags=1&tags=x", "", 400, "query parameter `tags`, at /1"),
        ("POST", "/v2/pets", r#"{"name":"Rex"}"#, 400, "`code` is required"),
        ("POST", "/v2/pets?code=1", "", 400, "body is required"),
        ("POST", "/v2/pets?code=1", "{", 400, "not JSON"),
        ("POST", "/v2/pets?code=1", r#"{"name":"Rex","age":0}"#, 400, "at /age"),
        ("POST", "/v2/pets?code=1", r#"{"name":"Rex","mother":{}}"#, 400, "at /mother"),
    ] {
        let bench = api(&table);
        bench.send(request(method, &format!("https://api.test{target}"), body)).is(status, words);
        assert_eq!(bench.violations() == ["openapi"], status != 200, "{target}");
    }
    let as_text =
        with(request("POST", "https://api.test/v2/pets?code=1", "x"), "content-type", "text/plain");
    api(&table).send(as_text).is(415, "application/json");
}

#[test]
fn a_bad_openapi_file_is_refused_before_anything_runs() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("spec.yaml");
    let spec: FakeSpec = toml::from_str(&format!("hosts = ['a']\nopenapi = {path:?}")).unwrap();
    assert!(spec.validate("http")[0].message.contains("cannot read"));
    for (text, words) in [
        ("swagger: '2.0'\npaths: {}", "needs `openapi: 3.x`"),
        ("[1", "is not OpenAPI 3"),
        ("- a list", "is not OpenAPI 3"),
        ("openapi: 3.1.0\npaths: { /a: { $ref: 'other.yaml#/a' } }", "bundle the spec"),
    ] {
        std::fs::write(&path, text).unwrap();
        let problem = &spec.validate("http")[0];
        assert!(
            problem.message.contains(words) && problem.path == ["openapi".into()],
            "{problem:?}"
        );
    }
}
