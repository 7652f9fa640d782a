use backlot_fakes::{RequestView, Selector};
use backlot_matchers::Matcher;
use serde::Deserialize;

use crate::harness::{request, with};

fn parse<T: for<'a> Deserialize<'a>>(value: &str) -> Result<T, String> {
    #[derive(Deserialize)]
    struct Holder<T> {
        it: T,
    }
    let holder = toml::from_str::<Holder<T>>(&format!("it = {value}"));
    holder.map(|holder| holder.it).map_err(|error| error.message().into())
}

/// Each case is a matcher, and what it expects if it does not hold.
fn check_all(text: &str, cases: &[(&str, Option<&str>)]) {
    for (written, expected) in cases {
        let matcher: Matcher = parse(written).unwrap();
        let shipped: Matcher =
            serde_json::from_value(serde_json::to_value(&matcher).unwrap()).unwrap();
        for matcher in [matcher, shipped] {
            let mismatch = matcher.check(text).err().map(|mismatch| mismatch.expected);
            assert_eq!(mismatch.as_deref(), *expected, "{written}");
        }
    }
}

#[test]
#[rustfmt::skip]
fn conditions_on_text() {
    check_all("one two\none\n", &[
        ("'two'", None),
        ("['two', 'six']", Some(r#"text that contains "six""#)),
        (r#"{ equals = "one two\none" }"#, None),
        ("{ equals = 'one' }", Some(r#"exactly "one""#)),
        ("{ contains = 'one', count = 2 }", None),
        ("{ contains = 'one', count = 1 }", Some(r#"text that contains "one" once (found 2)"#)),
        ("{ contains = 'six', count = 0 }", None),
        ("{ lacks = ['six', 'two'] }", Some(r#"text that lacks "two""#)),
        ("{ matches = '^one$', count = 1 }", None),
        ("{ matches = '^two' }", Some("text that matches /^two/")),
        ("{ in_order = ['one', 'two', 'one'] }", None),
        ("{ in_order = ['two', 'one', 'one'] }", Some(r#"text that has "one" after "one""#)),
    ]);
}

#[test]
#[rustfmt::skip]
fn conditions_on_json() {
    check_all(r#"{"model":"gpt-4o","n":1.0,"list":[{"r":"a"},{"r":"b"}],"args":"{\"x\":2}"}"#, &[
        ("{ json = { '$.model' = 'gpt-4o', '$.n' = 1, '$.list[0]' = { r = 'a' } } }", None),
        ("{ json = { '$.model' = 'gpt-4' } }", Some(r#"$.model to be "gpt-4""#)),
        ("{ json = { '$.model' = { contains = 'gpt-4' } } }", None),
        ("{ json = { '$.gone' = { lacks = 'x' } } }", Some("$.gone to exist")),
        ("{ json = { '$.gone' = { exists = false }, '$.n' = { exists = true } } }", None),
        ("{ json = { '$.n' = { exists = false } } }", Some("$.n to be absent")),
        ("{ json = { '$.list' = { length = 3 } } }", Some("$.list to have length 3")),
        ("{ json = { '$.list[*].r' = ['a', 'b'] } }", None),
        ("{ json = { '$.list[*].r' = 'a' } }", Some(r#"$.list[*].r to be "a""#)),
        (r#"{ json = { '$.list[?@.r == "b"].r' = 'b', '$.list[?@.r == "a"]' = { length = 1 } } }"#, None),
        (r#"{ json = { '$.list[?@.r == "c"]' = { length = 0 } } }"#, None),
        (r#"{ json = { '$.list[?@.r == "c"].r' = 'c' } }"#, Some(r#"$.list[?@.r == "c"].r to exist"#)),
        ("{ json = { '$.args' = { json = { '$.x' = 3 } } } }", Some("at $.args, $.x to be 3")),
    ]);
}

#[test]
fn a_matcher_that_cannot_fail_or_cannot_be_read_is_refused() {
    for (written, words) in [
        ("''", "empty text"),
        ("[]", "checks nothing"),
        ("{}", "checks nothing"),
        ("{ count = 1 }", "`count` needs"),
        ("{ contain = 'x' }", "unknown field `contain`"),
        ("{ matches = '(' }", "invalid regex: unclosed group"),
        ("{ json = { model = 1 } }", "is not a JSONPath"),
        (&format!("{{ json = {{ '$[?{}' = 1 }} }}", "(".repeat(3000)), "16 filters"),
        ("7", "expected text, a list"),
    ] {
        let error = parse::<Matcher>(written).unwrap_err();
        assert!(error.contains(words), "{written}: {error}");
    }
}

#[test]
fn selectors_see_through_encodings() {
    let request =
        request("POST", "https://API.test:8443/m/a%3A0?alt=sse", r#"{"say": "caf\u00e9 \"x\""}"#);
    let view = RequestView::from_http(&with(request, "x-mode", "fast"));
    for (written, holds) in [
        (r#"'café "x"'"#, true),
        (r#"'"say": "caf'"#, true),
        ("{ body = { lacks = 'café' } }", false),
        ("{ method = 'post', host = '*.test', path = '/m/a:0' }", true),
        ("{ path = '*alt=sse' }", true),
        ("{ path = '/m' }", false),
        ("{ method = 'GET' }", false),
        ("{ host = 'test' }", false),
        ("{ headers = 'x-mode: fast' }", true),
        (r#"{ headers = { json = { '$["x-mode"]' = 'slow' } } }"#, false),
    ] {
        assert_eq!(parse::<Selector>(written).unwrap().matches(&view), holds, "{written}");
    }
}

#[test]
fn a_long_text_is_never_cut_inside_a_key() {
    let key = "sk-proj-0123456789abcdefghijklmnopqrstuvwxyz";
    let text = format!("é{key} ").repeat(200);
    let actual = parse::<Matcher>("'absent'").unwrap().check(&text).unwrap_err().actual;
    assert!(actual.len() < 2100);
    assert_eq!(actual.replace(key, "").replace(['é', ' '], ""), "…");
}
