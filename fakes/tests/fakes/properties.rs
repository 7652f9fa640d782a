//! Seeded property tests. `PROPTEST_CASES` and `PROPTEST_RNG_SEED` make them a soak test.

use backlot_fakes::{Api, deltas};
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use crate::harness::{Bench, answer, request, with};
use crate::requests::{ALL, SCRIPT, continuation, edit, kind, opened, opening, streamed, url};

fn config() -> ProptestConfig {
    let mut config = ProptestConfig::default();
    if config.rng_seed == RngSeed::Random {
        config.rng_seed = RngSeed::Fixed(1);
    }
    config.failure_persistence = None;
    config
}

/// Any JSON, with a taste for the words that the parsers look for.
fn any_json() -> impl Strategy<Value = Value> {
    let words = "type role content text parts name id items properties required anyOf array object \
                 user assistant model tool function tool_use tool_result toolUse reasoning call_1 \
                 namespace tools additional_tools item_reference functionCall thinking enabled é";
    let word = select(words.split(' ').collect::<Vec<_>>()).prop_map(String::from);
    let leaf = prop_oneof![
        Just(Value::Null),
        any::<bool>().prop_map(Value::from),
        any::<i64>().prop_map(Value::from),
        any::<f64>().prop_map(Value::from),
        ".{0,8}".prop_map(Value::from),
        word.clone().prop_map(Value::from),
    ];
    leaf.prop_recursive(3, 16, 4, move |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..4).prop_map(Value::from),
            prop::collection::vec((word.clone(), inner), 0..4).prop_map(Value::from_iter),
        ]
    })
}

fn pointers(value: &Value, at: &str, all: &mut Vec<String>) {
    let members =
        value.as_object().into_iter().flatten().map(|(key, member)| (key.clone(), member));
    let items = value.as_array().into_iter().flatten().enumerate();
    for (key, child) in members.chain(items.map(|(index, item)| (index.to_string(), item))) {
        if !key.contains(['/', '~']) {
            let pointer = format!("{at}/{key}");
            pointers(child, &pointer, all);
            all.push(pointer);
        }
    }
}

proptest! {
    #![proptest_config(config())]

    #[test]
    fn a_mutated_request_is_answered_or_refused_under_one_rule(
        api in select(&ALL[..]),
        mutations in prop::collection::vec((any::<Index>(), any_json()), 1..4),
        checks_shape in any::<bool>(),
    ) {
        let (bench, _) = opened(api, &format!("rules = {{ request-shape = {checks_shape} }}"));
        let (url, mut body) = streamed(api, continuation(api));
        for (index, value) in mutations {
            let mut all = Vec::new();
            pointers(&body, "", &mut all);
            if !all.is_empty() {
                edit(&mut body, index.get::<String>(&all), value);
            }
        }
        let reply = bench.post(&url, &body);
        if reply.status == 200 {
            prop_assert!(reply.id.is_some() && bench.violations().is_empty());
        } else {
            prop_assert!((400..500).contains(&reply.status) && reply.id.is_none());
            prop_assert!(!reply.json().is_null());
            prop_assert_eq!(bench.violations().len(), 1);
        }
    }

    #[test]
    fn noise_anywhere_in_a_request_is_no_model_answer(
        api in select(&ALL[..]),
        body in prop::collection::vec(any::<u8>(), 0..64),
        encoding in select(&["identity", "gzip", "zstd", "deflate", "br"][..]),
        tail in "[a-z/:%.?=&]{0,12}",
        authorization in proptest::option::of("(AWS4-HMAC-SHA256 Credential=|Bearer )[ -~]{0,40}"),
    ) {
        let bench = Bench::new(kind(api), SCRIPT);
        let request = with(request("POST", &(url(api) + &tail), body), "content-encoding", encoding);
        let reply = bench.send(match authorization {
            Some(header) => with(request, "authorization", &header),
            None => bench.authorized(request),
        });
        prop_assert!((400..500).contains(&reply.status) && reply.id.is_none());
    }

    #[test]
    fn any_websocket_message_gets_a_typed_answer(message in any_json(), is_create in any::<bool>()) {
        let bench = Bench::new("openai", SCRIPT);
        let upgrade = with(request("GET", &url(Api::Responses), ""), "upgrade", "websocket");
        let socket = bench.send(bench.authorized(upgrade)).session.unwrap();
        let create = json!({ "type": "response.create", "model": "m", "input": message, "stream_id": message });
        let message = if is_create { create } else { message };
        let events = answer(socket.receive(message.to_string().into())).events();
        prop_assert!(["error", "response.completed"].iter().any(|end| events.last().unwrap()["type"] == *end));
    }

    #[test]
    fn any_text_arrives_whole_in_every_format(api in select(&ALL[..]), text in "(?s).{2,40}") {
        let bench = Bench::new(kind(api), &toml::to_string(&json!({ "replies": [text] })).unwrap());
        let (url, body) = streamed(api, opening(api));
        let mut reply = bench.post(&url, &body);
        reply.frames.retain(|frame| frame.is_event);
        let places = ["/choices/0/delta/content", "/delta/text", "/delta", "/candidates/0/content/parts/0/text"];
        let piece = |event: &Value| places.iter().find_map(|place| Some(event.pointer(place)?.as_str()?.to_owned()));
        prop_assert!(reply.frames.len() >= 2);
        prop_assert_eq!(reply.events().iter().filter_map(piece).collect::<String>(), text);
    }

    #[test]
    fn a_long_text_has_few_deltas(text in "[a é]{2,300}") {
        let pieces = deltas(&text);
        prop_assert!((2..=17).contains(&pieces.len()));
        prop_assert_eq!(pieces.concat(), text);
    }
}
