use super::{KEY, assert_leaks, python};
use crate::support::{Project, each_user};

#[test]
fn the_arguments_and_environment_of_the_briefest_child_are_seen() {
    let script = r#"
import shutil, subprocess
subprocess.run(["true", "permitted"])
subprocess.run(["true", "inherits"])
subprocess.run(["true", "clean"], env={})
subprocess.run(["true", "encoded"], env={"OTHER": key.hex()})
os.chmod(shutil.copy("/bin/true", "unreadable"), 0o111)
subprocess.run(["./unreadable"])
subprocess.run(["setsid", "true", key], env={})
"#;
    each_user(|project| {
        let leaks = [
            "environment true inherits",
            "environment true encoded",
            "environment ./unreadable",
            "argv setsid true [credential:key]",
            "argv true [credential:key]",
        ];
        assert_leaks(&python(&project, r#"programs = ["true permitted"]"#, script), &leaks);
    });
}

#[test]
fn what_the_scenario_put_in_place_is_no_leak() {
    let outcome = Project::default().scenario(&format!(
        r#"{KEY}
        [files]
        "config.json" = '{{"key": "${{{{ credential.key }}}}"}}'

        [[step]]
        run = ["timeout", "60", "true", "${{{{ credential.key }}}}"]

        [[step]]
        run = "/bin/true '${{{{ credential.key }}}}' | cat"

        [[step]]
        run = "cat > /dev/null"
        stdin = "${{{{ credential.key }}}}""#
    ));
    assert_leaks(&outcome, &[]);
}

#[test]
fn a_program_that_passes_on_what_it_was_given_leaks_it() {
    let outcome = Project::default().scenario(&format!(
        r#"{KEY}
        [files]
        "pass-on.sh" = '/bin/true --token "$1"; cp config copy; chmod 644 config'
        "config" = {{ text = "${{{{ credential.key }}}}", mode = "0600" }}

        [[step]]
        run = ["sh", "pass-on.sh", "${{{{ credential.key }}}}"]"#
    ));
    let leaks = [
        "argv /bin/true --token [credential:key]",
        "file /workspace/copy",
        "file-mode /workspace/config",
    ];
    assert_leaks(&outcome, &leaks);
}

#[test]
fn output_is_searched_across_writes_and_beyond_what_is_kept() {
    let outcome = Project::default().scenario(&format!(
        r#"{KEY}
        [[step]]
        name = "middle"
        run = 'head -c 3000000 /dev/zero; echo "$KEY" | base64 -w 20; head -c 3000000 /dev/zero'

        [[step]]
        name = "bytewise"
        run = 'echo "$KEY" | dd bs=1 status=none >&2'

        [[step]]
        name = "terminal"
        tty = true
        run = 'echo "$KEY" | base64 -w 20'

        [[step]]
        name = "compressed"
        run = 'echo before; for n in $(seq 50); do echo "$KEY"; done | gzip'"#
    ));
    assert_leaks(
        &outcome,
        &["output middle", "output bytewise", "output terminal", "output compressed"],
    );
}

#[test]
fn an_allow_cannot_hide_the_leaks_that_are_too_many_to_list() {
    let allow = "[[allow]]\nkind = 'credential-leak'\nmatches = '^/workspace/'";
    let script = "for number in range(600): open(f'{number}', 'wb').write(key)";
    let outcome = python(&Project::default(), allow, script);
    outcome.fails_with(&["credential-leak"]).says("more than 500 others");
    assert_eq!(outcome.findings().len(), 501);
}
