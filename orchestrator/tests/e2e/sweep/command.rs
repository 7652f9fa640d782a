//! `backlot sweep -- COMMAND`, and written scenarios that can be committed.

use std::fs;

use super::{cells, sweep};
use crate::support::Project;

const SHOP: &str =
    r#"fake.shop = { kind = "http", hosts = ["shop.example"], routes = [{ body = "teapot" }] }"#;

#[test]
fn a_command_is_swept_and_its_saved_scenario_works_in_another_checkout() {
    let project = Project::default();
    project.file("one/shop.toml", SHOP);
    project.executable("one/buy", "#!/bin/sh\necho \"got $(curl -fs http://shop.example/)\"");
    let mut command = project.command();
    let args =
        ["sweep", "--use", "shop.toml", "--fault", "error", "--save", "tests/found", "--", "./buy"];
    let outcome = crate::support::Outcome::new(
        command.current_dir(project.path("one")).args(args).output().unwrap(),
        None,
    );
    let saved = "tests/found/command-silent-after-error.scenario.toml";
    outcome.exits(1).says("must print `got teapot`").says(saved);

    fs::rename(project.path("one"), project.path("two")).unwrap();
    let saved = format!("two/{saved}");
    project.run(&[&saved]).fails_with(&["step"]);
    project.executable(
        "two/buy",
        "#!/bin/sh\necho \"got $(curl -fs --retry 1 http://shop.example/)\"",
    );
    project.run(&[&saved]).passes();
}

#[test]
fn a_command_says_what_cannot_be_seen_and_why_it_is_not_swept() {
    let project = Project::default();
    project.file("shop.toml", SHOP);
    let swept = |more: &[&str], script| {
        sweep(
            &project,
            &[&["--use", "shop.toml", "--fault", "error"], more, &["--", "sh", "-c", script]]
                .concat(),
        )
    };
    let script = "curl -fs http://shop.example/; date +%N";
    swept(&[], script).exits(4).says("a wrong result cannot be seen");
    assert_eq!(
        cells(&swept(&["--expect", "teapot"], script)),
        ["shop request #1 / error / silent".into()].into()
    );
    swept(&[], "echo no such shop; exit 3").exits(1).says("| no such shop");
    sweep(&project, &["shop.toml", "--fake", "openai"]).exits(2);
}
