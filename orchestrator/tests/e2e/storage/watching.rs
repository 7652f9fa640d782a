//! What only the file layer can see.

use super::{with_fuse, with_fuse_once};

const KEY: &str = r#"
[credential.api]
env = "API_KEY"
files = ["~/key"]
"#;

#[test]
fn a_secret_that_is_written_and_deleted_is_found() {
    let step = r#"
        [[step]]
        run = '{ echo "$API_KEY" | fold -w 5 | while read -r part; do printf %s "$part"; done; } >scratch; rm scratch'"#;
    with_fuse(|project| {
        project.scenario(&format!("{KEY}{step}")).passes();
        let watched = project.scenario(&format!("sandbox.watch = ['**']{KEY}{step}"));
        let subject =
            &watched.fails_with(&["credential-leak"]).finding("credential-leak")["subject"];
        assert!(subject.as_str().unwrap().contains("/workspace/scratch"), "{watched}");
    });
}

#[test]
fn a_private_temporary_file_renamed_to_a_permitted_path_is_no_leak() {
    let step = r#"
        [[step]]
        run = 'umask 077; echo "$API_KEY" >~/key.new; mv ~/key.new ~/key'
        [[step]]
        file = "~/key"
        created_mode = "0600""#;
    with_fuse_once(|project| _ = project.scenario(&format!("{KEY}{step}")).passes());
}

#[test]
fn a_file_that_no_step_created_has_no_created_mode() {
    let scenario = r#"
        [files]
        key = { text = "", mode = "0600" }
        [[step]]
        file = "key"
        created_mode = "0600""#;
    with_fuse_once(|project| _ = project.scenario(scenario).fails_with(&["step"]));
}

#[test]
fn watch_journals_changes_to_matching_paths() {
    let scenario = r#"
        sandbox.watch = ["data"]
        [[step]]
        run = "mkdir data; echo text >data/a; echo text >b; cat data/a; mv b data/c""#;
    with_fuse_once(|project| {
        let outcome = project.scenario(scenario);
        let changes = outcome.passes().events("file-change");
        let changes: Vec<_> = changes
            .iter()
            .map(|it| format!("{} {}", it["op"], it["path"]).replace('"', ""))
            .collect();
        assert_eq!(
            changes,
            [
                "mkdir /workspace/data",
                "create /workspace/data/a",
                "write /workspace/data/a",
                "rename /workspace/b"
            ]
        );
    });
}
