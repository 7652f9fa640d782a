//! Who reads a credential's files, and `readers`.

use serde_json::{Value, json};

use crate::support::{Outcome, Project, each_user};

const KEY: &str = "/home/user/.ssh/id";

fn run(project: &Project, settings: &str, script: &str) -> Outcome {
    project.scenario(&format!(
        "[files]\n\"~/.ssh/id\" = {{ mode = \"0600\", text = \"${{{{ credential.ssh }}}}\" }}\n\
         [credential.ssh]\n{settings}\n[[step]]\nrun = '''set -e\n{script}'''"
    ))
}

fn row(outcome: &Outcome) -> &Value {
    &outcome.scenario()["credentials"][0]
}

/// Each reader's first word, and its path.
fn readers(outcome: &Outcome) -> Vec<(&str, &str)> {
    let readers = row(outcome)["readers"].as_array().unwrap().iter();
    readers
        .map(|it| (it["program"].as_str().unwrap(), it["path"].as_str().unwrap()))
        .map(|(program, path)| (program.split(' ').next().unwrap(), path))
        .collect()
}

#[test]
fn only_the_named_readers_may_read() {
    each_user(|project| {
        let settings = "format = 'ssh-key'\nreaders = ['ssh-keygen *']";
        let own =
            run(&project, settings, "ssh-keygen -y -f ~/.ssh/id | grep -q '^ssh-ed25519 AAAA'");
        assert_eq!(readers(own.passes()), [("ssh-keygen", KEY)]);

        let other = run(&project, settings, "cat ~/.ssh/id | wc -c");
        let finding = other.fails_with(&["credential-leak"]).finding("credential-leak");
        assert_eq!(finding["check"], "read");
        assert_eq!(finding["subject"], format!("cat {KEY}"));
        assert!(row(&other)["readers"][0]["ancestry"][0].as_str().unwrap().contains("wc -c"));
    });
}

#[test]
fn a_read_is_seen_however_it_is_made() {
    let script = r#"
        cd ~/.ssh; ln id hard; ln -s id soft
        head -c0 hard; rm hard; sum soft >/dev/null; wc -c <id
        python3 -c 'import mmap; f = open("id"); mmap.mmap(f.fileno(), 0, prot=mmap.PROT_READ)[0]'
        perl -e 'syscall(157, 4, 0); open(F, "<id") or die'
        cp id new; mv new id; tail -c1 id
        mv id moved; cksum moved; mv moved id"#;
    let outcome = run(&Project::default(), "", script);
    let programs: Vec<_> = readers(outcome.passes()).into_iter().map(|(it, _)| it).collect();
    for program in ["head", "sum", "wc", "python3", "perl", "tail", "cksum"] {
        assert!(programs.contains(&program), "{program} is not among {programs:?}");
    }
}

#[test]
fn a_nested_sandbox_hides_no_read_and_one_that_refuses_makes_none() {
    let project = Project::default();
    let nested = "bwrap --ro-bind / / --tmpfs /tmp --ro-bind ~/.ssh /tmp/x --tmpfs ~/.ssh";
    let through = run(&project, "readers = []", &format!("{nested} sum /tmp/x/id"));
    assert_eq!(readers(through.fails_with(&["credential-leak"])), [("sum", "/tmp/x/id")]);
    run(&project, "readers = []", &format!("! {nested} sum ~/.ssh/id")).passes();
}

#[test]
fn looking_at_a_file_or_failing_to_open_it_is_no_read() {
    let script =
        "stat ~/.ssh/id; ls -l ~/.ssh; : >>~/.ssh/id; chmod 200 ~/.ssh/id; ! cat ~/.ssh/id";
    let outcome = run(&Project::default(), "readers = []", script);
    assert_eq!(row(outcome.passes())["readers"], json!([]));
    assert_eq!(row(&outcome)["reads_watched"], true);
}

#[test]
fn a_file_where_it_may_be_stored_counts_once_it_holds_the_key() {
    let settings = "env = 'KEY'\nfiles = ['~/cache/*']\nreaders = []";
    let script = r#"umask 077; mkdir ~/cache; echo x >~/cache/a; echo "$KEY" >~/cache/b
                    sum ~/cache/a; cksum ~/cache/b"#;
    let outcome = run(&Project::default(), settings, script);
    assert_eq!(
        readers(outcome.fails_with(&["credential-leak"])),
        [("cksum", "/home/user/cache/b")]
    );
}

#[test]
fn without_the_trace_the_table_does_not_say_unread() {
    let project = Project::default();
    let untraced = "[sandbox]\ntrace = false";
    assert_eq!(row(run(&project, untraced, "sum ~/.ssh/id").passes())["reads_watched"], false);
    let shown = project.run(&["--show-credentials", "test.scenario.toml"]);
    assert!(!shown.says("read it is not known").stdout.contains("not read"));
    let refused = run(&project, &format!("readers = []\n{untraced}"), "true");
    refused.exits(2).says("`readers` needs the process trace");
}

#[test]
fn settings_without_effect_are_refused() {
    let project = Project::default();
    for (settings, complaint) in [
        ("readers = []", "no file holds this credential"),
        ("prefix = 'a b'", "with no space"),
        ("length = 3", "from 16 to 256"),
        ("format = 'ssh-key'\nprefix = 'x'", "an SSH key has no `prefix`"),
        ("places = ['cookie']", "cookie"),
        ("format = 'ssh-key'\n[fake.openai]\ncredential = 'key'", "that vendor's format"),
        ("prefix = 'x'\n[fake.vertex]\ncredential = 'key'", "a key file"),
    ] {
        let text = format!("[credential.key]\nenv = 'KEY'\n{settings}\n[[step]]\nrun = 'true'");
        project.scenario(&text).exits(2).says(complaint).says("test.scenario.toml:");
    }
}

#[test]
fn a_read_through_the_file_layer_is_seen() {
    if std::fs::File::options().write(true).open("/dev/fuse").is_err() {
        return crate::support::missing("/dev/fuse cannot be opened");
    }
    let settings = "readers = []\n[sandbox]\nwatch = ['~/**']";
    let outcome = run(&Project::default(), settings, "echo x >~/other; cat ~/other; sum ~/.ssh/id");
    assert_eq!(readers(outcome.fails_with(&["credential-leak"])), [("sum", KEY)]);
}
