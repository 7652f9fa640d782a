//! What a file means. What a bad file says is tested through the binary, in `tests/e2e/files`.

mod bound;

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use nix::errno::Errno;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::{Config, RngSeed, TestRunner};

use super::*;
use crate::model::{
    Arming, Effect, Ending, ExpectedExit, Ready, ReadyWhen, StorageAction, Trigger, Verb,
};

const EVERY_KEY: &str = include_str!("every-key.toml");

/// Runs `test` on the same `cases` values every time.
pub(super) fn seeded<S: Strategy>(cases: u32, values: S, test: impl Fn(S::Value)) {
    let config = Config {
        cases,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    };
    let outcome = TestRunner::new(config).run(&values, |value| {
        test(value);
        Ok(())
    });
    outcome.unwrap();
}

fn every_key() -> Scenario {
    Scenario::from_text("test", EVERY_KEY, Path::new("/")).unwrap()
}

fn bindings() -> Bindings {
    let mut bindings = Bindings::new("id");
    bindings.set_credential("openai", "sk-1");
    bindings
}

/// Writes the files, and loads the first.
fn load_files(files: &[(&str, &str)]) -> (tempfile::TempDir, Vec<Scenario>) {
    let folder = tempfile::tempdir().unwrap();
    for (name, text) in files {
        let path = folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }
    let scenarios =
        load(&[folder.path().join(files[0].0)]).unwrap_or_else(|problems| panic!("{problems}"));
    (folder, scenarios)
}

#[test]
fn defaults_units_and_paths_are_applied() {
    let plan = every_key().bind(&bindings()).unwrap();
    assert_eq!(plan.timeout, Duration::from_secs(120));
    assert_eq!(plan.evidence, ["/home/user/state.db", "/workspace/log"].map(PathBuf::from));
    assert_eq!((plan.sandbox.memory, plan.sandbox.disk), (Some(3 << 19), Some(2000)));
    assert_eq!(plan.sandbox.programs, ["sh", "/bin/sh"]);
    assert_eq!(plan.sandbox.grace, Duration::from_secs(1));
    let targets: Vec<_> =
        plan.sandbox.mounts.iter().map(|mount| mount.to.to_str().unwrap()).collect();
    assert_eq!(targets, ["/workspace", "/workspace/bin", "/home/user/tools"]);
    assert_eq!(plan.env.values().collect::<Vec<_>>(), ["8080", "3.10", "sk-1 ${{ kept }}"]);
    assert_eq!(plan.files[1].mode, Some(0o755));
    assert!(plan.credentials["openai"].files[0].is_match("/home/user/.keys/a"));
    assert!(!plan.credentials["openai"].files[0].is_match("/home/user/.keys/a/b"));
}

#[test]
fn faults_know_what_arms_them() {
    let plan = every_key().draft().unwrap();
    let [drop, disk, hangup] = &plan.faults[..] else { panic!("{:?}", plan.faults) };
    assert!(matches!(drop.arming, Arming::FromStart));
    assert_eq!(drop.nth, [1, 3]);
    assert!(matches!(disk.arming, Arming::After(Trigger { nth: 2, .. })));
    let Effect::Storage(storage) = &disk.effect else { panic!("{disk:?}") };
    assert_eq!(storage.action, StorageAction::Errno(Errno::ENOSPC));
    assert_eq!(storage.path.literal_prefix(), Path::new("/workspace/state"));
    assert!(matches!(hangup.arming, Arming::Injected));
}

#[test]
fn a_substitution_can_stand_for_a_list_or_a_number() {
    let mut bindings = bindings();
    bindings.set_var("port", "4321");
    let plan = every_key().bind(&bindings).unwrap();
    let Verb::Run { launch, expect } = &plan.steps[1].verb else { panic!("{plan:?}") };
    assert_eq!((launch.argv[0].as_str(), launch.argv[1].len()), ("echo", 16));
    assert_eq!(expect.exit, Some(ExpectedExit::OneOf(vec![Ending::Code(3), Ending::Signal(9)])));
    assert_eq!(expect.stdout.as_ref().unwrap().check("3"), Ok(()));
    assert_eq!(plan.fakes["api"].http.routes[0].json, Some(serde_json::json!({ "code": 3 })));
    let ready = |verb: &Verb| {
        matches!(verb, Verb::Start { ready: Some(Ready { when: ReadyWhen::Port(4321), .. }), .. })
    };
    assert!(ready(&plan.steps[2].verb));
}

#[test]
fn nonces_hold_for_one_run_only() {
    let nonce = |bindings: &Bindings| {
        let plan = every_key().bind(bindings).unwrap();
        plan.steps[1].verb.launch().unwrap().argv[1].clone()
    };
    let first = bindings();
    assert_eq!(nonce(&first), nonce(&first));
    assert_ne!(nonce(&first), nonce(&bindings()));
}

#[test]
fn a_scenario_survives_being_shipped_or_written_out() {
    let (scenario, bindings) = (every_key(), bindings());
    let meaning = |scenario: &Scenario| {
        let plan = scenario.bind(&bindings).unwrap();
        let fakes = serde_json::json!(plan.fakes);
        format!("{:?} {fakes}", (plan.sandbox, plan.env, plan.files, plan.faults, plan.steps))
    };
    let shipped = postcard::from_bytes(&postcard::to_stdvec(&scenario).unwrap()).unwrap();
    assert_eq!(meaning(&shipped), meaning(&scenario));
    let text = scenario.to_toml().unwrap().to_string();
    let written = Scenario::from_text("again", &text, Path::new("/elsewhere")).unwrap();
    assert_eq!(meaning(&written), meaning(&scenario));
}

#[test]
fn used_files_merge_below_the_scenario() {
    let own = "use = ['lib/${{ matrix.with }}.toml']\ntags = ['b', 'a']\nmatrix.with = ['common']\n\
               env.B = 'own'\nfiles.x = { text = 'own' }\ncredential.key.programs = []\n\
               fake.openai = { replies = ['own'], side = [{ when = 'a', text = 'own' }] }\n\
               [[allow]]\nkind = 'limit'\n[[step]]\nrun = 'true'";
    let common = "use = 'base.toml'\ntags = ['a']\nenv = { A = 'used', B = 'used' }\n\
                  files = { x = { from = 'base.toml' }, y = { from = 'base.toml' } }\n\
                  credential.key = { env = 'KEY', programs = ['*'] }\n\
                  fake.openai = { replies = ['used'], side = [{ when = 'a', text = 'used' }] }";
    let base = "matrix.n = [1, 2]\n[[allow]]\nkind = 'egress'";
    let (folder, scenarios) = load_files(&[
        ("a.scenario.toml", own),
        ("lib/common.toml", common),
        ("lib/base.toml", base),
    ]);

    let names: Vec<_> =
        scenarios.iter().map(|scenario| scenario.name().rsplit('/').next().unwrap()).collect();
    assert_eq!(names, ["a[with=common,n=1]", "a[with=common,n=2]"]);
    let plan = scenarios[0].draft().unwrap();
    assert_eq!(plan.tags, ["a", "b"]);
    assert_eq!(plan.env.values().collect::<Vec<_>>(), ["used", "own"]);
    assert_eq!(
        plan.allow.iter().map(|rule| rule.kind.as_str()).collect::<Vec<_>>(),
        ["egress", "limit"]
    );
    assert!(matches!(&plan.files[0].content, FileContent::Text(text) if text == "own"));
    let beside_common = folder.path().canonicalize().unwrap().join("lib/base.toml");
    assert!(matches!(&plan.files[1].content, FileContent::From(path) if *path == beside_common));
    assert_eq!(plan.credentials["key"].programs.as_ref().map(Vec::len), Some(0));
    let fake = &plan.fakes["openai"];
    let texts: Vec<_> =
        fake.replies.iter().chain(&fake.side).flat_map(|reply| &reply.text).collect();
    assert_eq!(texts, ["own", "own", "used"]);

    let location = scenarios[0].locate(&["env", "A"]);
    assert!(location.file.ends_with("lib/common.toml"), "{location:?}");
    assert_eq!((location.line, location.column, location.end_column), (3, 9, 19));
    assert_eq!(scenarios[0].locate(&["step", "0", "stdout"]).text, "[[step]]");
}

#[test]
fn a_key_from_the_matrix_merges_with_a_used_one() {
    let own = "use = 'used.toml'\nmatrix.v = ['openai']\nfake.'${{ matrix.v }}'.replies = ['own']\nstep = [{ run = ':' }]";
    let used = "fake.openai = { replies = ['used'], models = ['used'] }";
    let (_folder, scenarios) = load_files(&[("a.scenario.toml", own), ("used.toml", used)]);
    let fake = &scenarios[0].draft().unwrap().fakes["openai"];
    assert_eq!(fake.replies[0].text.as_deref(), Some("own"));
    assert_eq!(fake.models, Some(vec!["used".to_owned()]));
}

#[test]
fn every_preset_is_built_in_and_valid() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("presets");
    assert_eq!(fs::read_dir(folder).map_or(0, Iterator::count), PRESETS.len());
    for (name, _) in PRESETS {
        let loaded = Scenario::from_text(name, &format!("use = ['preset:{name}']"), Path::new("/"));
        loaded.unwrap_or_else(|problems| panic!("{problems}"));
    }
}

#[test]
fn no_input_panics() {
    const INSERTS: &[&str] = &[
        "",
        "\"",
        "'",
        "[",
        "]",
        "{",
        "}",
        "é",
        "\\",
        "\r",
        "\0",
        "\u{feff}",
        "${{",
        "}}",
        "*",
        "..",
        "-",
        "0",
        "\n",
        "99999999999999999999",
        "${{ matrix.case }}",
        "${{ var.port }}",
        "$((",
        "<<",
        "`",
    ];
    const VALUES: &[&str] = &[
        "0",
        "-1",
        "9223372036854775807",
        "nan",
        "inf",
        "true",
        "''",
        "[]",
        "{}",
        "[[]]",
        "['']",
        "'é'",
        "'~'",
        "'/'",
        "1979-05-27",
        "'${{ matrix.case }}'",
        "'${{ var.port }}'",
        "'1e99GiB'",
        "'0.0.0.0/0'",
    ];
    let change = (any::<Index>(), 0..4_usize, select(INSERTS), prop::option::of(select(VALUES)));
    seeded(1500, prop::collection::vec(change, 1..3), |changes| {
        let mut text = EVERY_KEY.to_owned();
        for (place, removed, insert, value) in changes {
            let start = text.floor_char_boundary(place.index(text.len()));
            let equals = text[start..].find(" = ").map(|offset| start + offset + 3);
            match value.zip(equals) {
                Some((value, start)) => {
                    let end = text[start..].find('\n').map_or(text.len(), |offset| start + offset);
                    text.replace_range(start..end, value);
                }
                None => text.replace_range(start..text.ceil_char_boundary(start + removed), insert),
            }
        }
        match Scenario::from_text("test", &text, Path::new("/")) {
            Ok(scenario) => assert!(scenario.draft().is_ok(), "what loads also binds"),
            Err(problems) => assert!(problems.to_string().starts_with("error: ")),
        }
    });
    seeded(
        500,
        prop::collection::vec(select(&b"\xff\xfe\xd8\0\n\ra=\"\xc3"[..]), 0..12),
        |bytes| {
            let decoded = Source::decode("test", Path::new("/"), &bytes);
            assert!(decoded.err().is_none_or(|problem| problem.to_string().contains("UTF-8")));
        },
    );
}
