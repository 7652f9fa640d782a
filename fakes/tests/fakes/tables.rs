//! Mistakes in a `[fake.NAME]` table.

use backlot_fakes::{FakeSpec, Key};

#[test]
#[rustfmt::skip]
fn each_mistake_is_reported_at_its_key() {
    for (name, table, path, words) in [
        ("model", "", "", "`model` is not a kind of fake"),
        ("openai", "region = 'x'", "region", "does not apply to a fake of kind `openai`"),
        ("openai", "hosts = ['https://a.test']", "hosts.0", "write a host name"),
        ("openai", "rules = { tool-shema = false }", "rules.tool-shema", "did you mean `tool-schema`?"),
        ("openai", "rules = { first-role = true }", "rules.first-role", "`openai` has no rule"),
        ("openai", "side = ['x']", "side.0", "needs `when`"),
        ("openai", "replies = [{ args = {} }]", "replies.0.args", "needs `tool`"),
        ("openai", "replies = [{ text = 'x', error = 'server' }]", "replies.0.error", "in mid-stream"),
        ("openai", "replies = [{ error = { status = 99 } }]", "replies.0.error", "not an HTTP status"),
        ("vertex", "replies = [{ error = 'invalid_grant' }]", "replies.0.error", "use a fault"),
        ("openai", "replies = [{ times = 'any' }, 'x']", "replies.1", "never reached"),
        ("openai", "replies = [{ events = [{ notify = 'x' }] }]", "replies.0.events.0", "only a stand-in"),
        ("openai", "replies = [{ events = [{ finish = 'stop' }, { text = 'x' }] }]", "replies.0.events.1", "nothing follows"),
        ("http", "", "", "give it `hosts` or `listen`"),
        ("http", "listen = 1\nroutes = [{ body = '', json = 1 }]", "routes.0", "only one of"),
        ("http", "listen = 1\nroutes = [{ path = 'items' }]", "routes.0.path", "starts with `/`"),
        ("http", "listen = 1\nroutes = [{ headers = { 'a b' = 'c' } }]", "routes.0.headers.a b", "cannot carry"),
        ("forward", "listen = 1", "", "needs the server's `port`"),
    ] {
        let problems = toml::from_str::<FakeSpec>(table).unwrap().validate(name);
        let [problem] = &problems[..] else { panic!("{table}: {problems:?}") };
        let keys = problem.path.iter().map(|key| match key {
            Key::Name(name) => name.clone(),
            Key::Index(index) => index.to_string(),
        });
        assert_eq!(keys.collect::<Vec<_>>().join("."), path);
        assert!(problem.message.contains(words), "{table}: {}", problem.message);
    }
}

#[test]
fn a_wrong_value_keeps_its_position() {
    for (table, wrong, words) in [
        ("replies = ['a', { txet = 'b' }]", "txet", "unknown field"),
        ("replies = [{ error = 'ratelimit' }]", "'ratelimit'", "`rate_limit`"),
        ("replies = [{ times = 0 }]", "0", "a number from 1"),
        ("replies = [{ events = [{ pause = '5' }] }]", "'5'", "a number and a unit"),
        ("replies = [{ when = { path = '[' } }]", "'['", "not a valid glob"),
    ] {
        let error = toml::from_str::<FakeSpec>(table).unwrap_err();
        assert_eq!(&table[error.span().unwrap()], wrong);
        assert!(error.message().contains(words), "{error}");
    }
}
