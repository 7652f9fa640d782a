//! A full disk, which must behave alike with the file layer and without it.

use super::{with_fuse, without_fuse};
use crate::support::Project;

fn both_ways(test: impl Fn(Project) + Sync) {
    with_fuse(&test);
    without_fuse(&test);
}

const DISK: &str = r#"
[files]
"data/settings" = "theme=light\n"
[fault.disk]
file = "data/**"
action = "full"
"#;

#[test]
fn truncating_or_deleting_makes_no_room() {
    let steps = r#"
        [[step]]
        run = "cat data/settings; /bin/echo theme=dark >data/settings; rm data/settings; /bin/echo x >data/new"
        exit = 1
        stdout = "theme=light"
        stderr = { contains = "No space left on device", count = 2 }
        [[step]]
        run = "echo text >elsewhere; stat -f -c %a data"
        stdout = { equals = "0\n" }
        [[step]]
        heal = "disk"
        [[step]]
        run = "head -c 100000 /dev/zero >data/new""#;
    both_ways(|project| _ = project.scenario(&format!("{DISK}{steps}")).passes());
}

#[test]
fn free_bytes_can_be_written_and_no_more() {
    let steps = r#"
        free = "64KiB"
        [[step]]
        run = "head -c 100000 /dev/zero >big; echo text >data/early"
        [[step]]
        inject = "disk"
        [[step]]
        run = "cp big data/big; wc -c <data/big"
        stdout = { equals = "65536\n" }
        stderr = "No space left on device""#;
    both_ways(|project| _ = project.scenario(&format!("{DISK}{steps}")).passes());
}

#[test]
fn it_has_fired_only_once_a_write_was_refused() {
    let steps = r#"
        [[step]]
        run = "touch data/lock; : >data/settings; ! /bin/echo x >/dev/full""#;
    both_ways(|project| _ = project.scenario(&format!("{DISK}{steps}")).fails_with(&["unused"]));
}

#[test]
fn a_folder_that_does_not_exist_yet_can_be_full() {
    let scenario = r#"
        [fault.disk]
        file = "~/.cache/app/*"
        action = "full"
        [[step]]
        run = "mkdir -p ~/.cache && mkdir ~/.cache/app && /bin/echo x >~/.cache/app/entry"
        exit = 1
        stderr = "write error: No space left on device""#;
    both_ways(|project| _ = project.scenario(scenario).passes());
}
