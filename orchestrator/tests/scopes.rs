//! Drives the engine by commands alone, with no scenario file.
//!
//! This is a test program of its own because it measures the memory of its process.

#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

use std::sync::Arc;

use backlot::actions::{self, Action, Settings};
use backlot::audit::{Status, Verdict};
use backlot::credential::Credential;
use backlot::engine::{Capabilities, Command, CommandError, Engine, Part, Scope};
use backlot::journal::Journal;
use backlot::model::{
    Arming, CredentialSpec, Effect, Expect, Fault, FindingKind, Launch, NetworkFault, Peer, Step,
    Verb, WORKSPACE,
};
use backlot::sandbox::{Keeper, Starting};
use backlot_fakes::{ErrorKind, FakeSpec};
use backlot_images::{ImageSource, RootSpec};
use parking_lot::Mutex;
use serde_json::{from_value, json};

/// Asks the model `$1` times, and prints the answers. It starts no further process.
const CLIENT: &str = r#"
body='{"model":"gpt-4.1","messages":[{"role":"user","content":"Hi"}]}'
for ((n = 0; n < $1; n++)); do
    exec 3<>/dev/tcp/api.openai.com/80
    printf 'POST /v1/chat/completions HTTP/1.1\r\nHost: api.openai.com\r\nConnection: close\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n%s' ${#body} "$body" >&3
    mapfile -t lines <&3
    echo "${lines[0]% *} ${lines[-1]}"
done
"#;

fn with_engine(test: impl AsyncFnOnce(&Engine)) {
    static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
    let _turn = ONE_AT_A_TIME.lock();
    let _keeper = Keeper::from_executable(env!("CARGO_BIN_EXE_backlot").as_ref()).unwrap();
    let run = async {
        let spec = RootSpec { image: ImageSource::Host, programs: Vec::new(), mounts: Vec::new() };
        let mut capabilities = Capabilities::new(backlot_images::plan_root(&spec).unwrap());
        capabilities.grace = std::time::Duration::from_millis(50);
        let engine = Engine::boot(Starting::now(), capabilities, &Journal::begin()).await.unwrap();
        let spec: FakeSpec = from_value(json!({ "credential": false })).unwrap();
        engine.root().apply(Command::AddFake { name: "openai".into(), spec }).await.unwrap();
        test(&engine).await;
        engine.tear_down(std::future::pending()).await;
        assert_eq!(kinds_so_far(engine.root()), []);
    };
    backlot::runtime::block_on(run).unwrap();
}

fn reply(text: &str) -> Command {
    Command::AddReplies { fake: "openai".into(), replies: from_value(json!([text])).unwrap() }
}

fn rate_limit(nth: u64) -> Command {
    let mut settings = Settings { error: Some(ErrorKind::RateLimit.into()), ..Settings::default() };
    let error = actions::all().find(|action| action.name == "error").unwrap();
    let Ok(Action::Network(action)) = (error.build)(&mut settings) else { unreachable!() };
    Command::AddFault(Fault {
        name: "busy".into(),
        action_name: "error",
        arming: Arming::FromStart,
        nth: vec![nth],
        probability: None,
        effect: Effect::Network(NetworkFault {
            peer: Peer::Fake("openai".into()),
            when: None,
            action,
        }),
    })
}

fn bash(index: usize, script: &str, argument: &str, prints: &str) -> Command {
    let launch = Launch {
        argv: ["bash", "-c", script, "bash", argument].map(String::from).into(),
        stdin: String::new(),
        env: Default::default(),
        cwd: WORKSPACE.into(),
        tty: None,
        timeout: None,
    };
    let stdout = Some(from_value(json!({ "matches": prints })).unwrap());
    let verb = Verb::Run { launch, expect: Expect { stdout, ..Expect::default() } };
    Command::Step {
        step: Step { index, name: format!("#{index}"), always: false, elapsed: None, verb },
        attach: false,
    }
}

async fn apply(scope: &Scope, commands: impl IntoIterator<Item = Command>) {
    for command in commands {
        scope.apply(command).await.unwrap();
    }
}

async fn judge(engine: &Engine, outer: &Arc<Scope>, commands: Vec<Command>) -> Verdict {
    let scope = engine.open_scope(outer).unwrap();
    apply(&scope, commands).await;
    engine.close_scope(&scope).await.unwrap().verdict
}

fn kinds(verdict: &Verdict) -> Vec<FindingKind> {
    verdict.findings.iter().map(|finding| finding.kind).collect()
}

fn kinds_so_far(scope: &Scope) -> Vec<FindingKind> {
    scope.audit().iter().map(|finding| finding.kind).collect()
}

fn heap_kib() -> u64 {
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix("RssAnon:")).unwrap();
    line.trim().trim_end_matches(" kB").parse().unwrap()
}

#[test]
fn five_thousand_scopes_have_their_own_replies_faults_and_verdicts_in_level_memory() {
    with_engine(async |engine| {
        let mut warmed_up = 0;
        for number in 0..5000 {
            // Every seventh fault waits for a call that never comes.
            let (nth, calls, first, expected) = match number % 7 {
                0 => (2, "1", "", &[FindingKind::Unused][..]),
                _ => (1, "2", "HTTP/1.1 429.*\n", &[][..]),
            };
            let answer = format!("answer-{number}-");
            let client = bash(0, CLIENT, calls, &format!("^{first}HTTP/1.1 200.*{answer}"));
            let verdict =
                judge(engine, engine.root(), vec![reply(&answer), rate_limit(nth), client]).await;
            assert_eq!(kinds(&verdict), expected, "scope {number}: {:#?}", verdict.findings);
            assert_eq!(verdict.status == Status::Passed, expected.is_empty(), "{verdict:#?}");
            if number == 1000 {
                warmed_up = heap_kib();
            }
        }
        let at_the_end = heap_kib();
        eprintln!("{warmed_up} KiB after 1,000 scopes, {at_the_end} KiB after 5,000");
        assert!(at_the_end < warmed_up + 1024, "{warmed_up} KiB grew to {at_the_end} KiB");
    });
}

#[test]
fn scopes_that_run_side_by_side_see_only_their_own() {
    with_engine(async |engine| {
        let leak = "exec 3<>/dev/tcp/undeclared.example/80; sleep 600 >/dev/null 2>&1 3>&- &";
        let scopes = (0..8).map(async |number| {
            let answer = format!("answer-{number}-");
            let mut commands = vec![reply(&answer), bash(0, CLIENT, "1", &answer)];
            commands.extend((number == 3).then(|| bash(1, leak, "", "")));
            kinds(&judge(engine, engine.root(), commands).await)
        });
        let mut expected = vec![Vec::new(); 8];
        expected[3] = vec![FindingKind::Egress, FindingKind::ProcessLeak];
        assert_eq!(futures_util::future::join_all(scopes).await, expected);

        let look = bash(0, "cat /proc/[0-9]*/comm | grep -c sleep; true", "", "^0");
        assert_eq!(kinds(&judge(engine, engine.root(), vec![look]).await), []);
    });
}

#[test]
fn an_open_scope_can_be_audited_and_reset() {
    with_engine(async |engine| {
        let scope = engine.open_scope(engine.root()).unwrap();
        let key = CredentialSpec { env: Some(vec!["KEY".into()]), ..CredentialSpec::default() };
        let key = Credential::mint("key", key, []).unwrap();
        let dropped = [
            reply("old"),
            rate_limit(1),
            Command::Reset(Part::Replies),
            Command::Reset(Part::Faults),
        ];
        apply(&scope, dropped).await;
        apply(&scope, [reply("new"), bash(0, CLIENT, "1", "200.*new")]).await;
        assert_eq!(kinds_so_far(&scope), []);

        apply(&scope, [Command::AddCredential(key), bash(1, "echo $KEY", "", "blt_")]).await;
        assert_eq!(kinds_so_far(&scope), [FindingKind::CredentialLeak]);
        let allow = vec![from_value(json!({ "kind": "credential-leak" })).unwrap()];
        apply(&scope, [Command::AddRules { allow, known: Vec::new() }]).await;
        let inner = judge(engine, &scope, vec![bash(0, "echo $KEY", "", "blt_")]).await;
        assert_eq!((inner.status, inner.findings.len()), (Status::Passed, 1));

        let reset = [Command::Reset(Part::Rules), Command::Reset(Part::Credentials)];
        apply(&scope, reset.into_iter().chain([bash(2, "echo ${KEY-unset}", "", "^unset")])).await;
        let verdict = engine.close_scope(&scope).await.unwrap().verdict;
        assert_eq!(
            (verdict.status, kinds(&verdict)),
            (Status::Failed, vec![FindingKind::CredentialLeak])
        );
        assert!(matches!(scope.apply(reply("late")).await, Err(CommandError::Closed)));
    });
}

#[test]
fn a_command_that_needs_more_than_was_booted_is_refused() {
    with_engine(async |engine| {
        let add = |name: &str, spec| Command::AddFake {
            name: name.into(),
            spec: from_value(spec).unwrap(),
        };
        let stand_in = engine.root().apply(add("acp", json!({}))).await;
        assert!(matches!(stand_in, Err(CommandError::NotAtBoot(_))));
        let without_its_key = engine.root().apply(add("anthropic", json!({}))).await;
        assert!(matches!(without_its_key, Err(CommandError::Unknown { kind: "credential", .. })));
        let early = engine.root().apply(bash(1, "true", "", "")).await;
        assert!(matches!(early, Err(CommandError::OutOfTurn(1))));
    });
}
