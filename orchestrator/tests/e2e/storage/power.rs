//! Power loss.

use super::{with_fuse, with_fuse_once};
use crate::support::{Outcome, Project};

const OUTAGE: &str = r#"
[fault.outage]
file = "/workspace"
action = "power-loss"
"#;

#[test]
fn files_keep_synced_data_and_folders_keep_synced_names() {
    let steps = r#"
        [files]
        overwritten = "old\n"
        "tree/deep/deleted" = "old\n"
        "moved/inside" = "old\n"
        "synced/read-only" = { text = "old\n", mode = "0444" }
        [[step]]
        run = """
            set -e
            echo new >overwritten; rm -r tree; mv moved elsewhere; echo new >~/unsynced
            echo new >name-lost; sync name-lost
            cd synced; echo new >data-lost; echo new >kept; sync kept .; echo later >>kept
            rm -f read-only; stat kept ../name-lost ../elsewhere"""
        [[step]]
        inject = "outage"
        [[step]]
        name = "the kernel has forgotten too"
        run = "test ! -e name-lost -a ! -e elsewhere && stat -c %s synced/kept"
        stdout = { equals = "4\n" }
        [[step]]
        run = "find . ~ -type f | sort | xargs grep -c ''; cat overwritten synced/kept; stat -c %a synced/read-only"
        stdout.equals = """
./moved/inside:1
./overwritten:1
./synced/data-lost:0
./synced/kept:1
./synced/read-only:1
./tree/deep/deleted:1
old
new
444
""""#;
    with_fuse(|project| _ = project.scenario(&format!("{OUTAGE}{steps}")).passes());
}

#[test]
fn what_survives_random_operations_is_what_a_separate_model_predicts() {
    let seeds = std::env::var("BACKLOT_TEST_SEEDS").unwrap_or("12".into());
    let scenario = format!(
        r#"timeout = "10m"
        {OUTAGE}
        [sandbox]
        programs = ["python3"]
        [files]
        "model.py" = {{ from = "model.py" }}
        [[step]]
        run = ["python3", "-S", "model.py", "act", "{seeds}"]
        [[step]]
        inject = "outage"
        [[step]]
        run = ["python3", "-S", "model.py", "check", "{seeds}"]"#
    );
    with_fuse_once(|project| {
        _ = project.file("model.py", include_str!("crash_model.py")).scenario(&scenario).passes()
    });
}

#[test]
fn every_process_dies_and_dirty_mapped_pages_are_lost() {
    let mapper = r#"
import mmap, os, signal
pages = mmap.mmap(os.open("mapped", os.O_RDWR), 0)
pages[:3] = b"one"; pages.flush()
pages[:3] = b"two"
print("dirty", flush=True)
signal.pause()
"#;
    let steps = r#"
        [sandbox]
        programs = ["python3"]
        [files]
        "mapper.py" = { from = "mapper.py" }
        mapped = "old"
        [[step]]
        start = "setsid sleep 600 & exec python3 -S mapper.py"
        ready = { output = "dirty" }
        [[step]]
        inject = "outage"
        [[step]]
        processes = "*"
        state = "alive"
        count = 0
        [[step]]
        run = "cat mapped; echo again >mapped"
        stdout = { equals = "one" }
        [[step]]
        inject = "outage"
        [[step]]
        file = "mapped"
        content = { equals = "one" }"#;
    with_fuse(|project| {
        _ = project.file("mapper.py", mapper).scenario(&format!("{OUTAGE}{steps}")).passes()
    });
}

/// Commits three rows, noting each in `/tmp`, with the power failing at each `nth` write.
fn sqlite(project: &Project, pragmas: &str, nth: &[usize]) -> Outcome {
    let scenario = format!(
        r#"
        [matrix]
        nth = {nth:?}
        [sandbox]
        programs = ["sqlite3"]
        watch = ["app.db*"]
        [files]
        "/tmp/committed" = ""
        [fault.outage]
        file = "app.db*"
        action = "power-loss"
        op = "write"
        nth = "${{{{ matrix.nth }}}}"
        [[step]]
        run = "sqlite3 app.db 'create table log(n)' && sync app.db ."
        [[step]]
        inject = "outage"
        [[step]]
        name = "write"
        run = "for n in 1 2 3; do sqlite3 app.db '{pragmas}' \"insert into log values($n)\" \".shell echo $n >>/tmp/committed\"; done"
        exit = [0, "KILL"]
        [[step]]
        heal = "outage"
        [[step]]
        name = "rows survive"
        run = "test $(sqlite3 app.db 'pragma integrity_check') = ok && test $(sqlite3 app.db 'select count(*) from log') -ge $(wc -l </tmp/committed)""#
    );
    project.scenario(&scenario)
}

fn sqlite_at_each_write(project: &Project, pragmas: &str) -> Outcome {
    let undisturbed = sqlite(project, pragmas, &[1_000_000]);
    let changes = undisturbed.fails_with(&["unused"]).events("file-change");
    let writes =
        changes.iter().filter(|change| change["op"] == "write" && change["during"] == 2).count();
    assert!(writes >= 9, "{changes:?}");
    sqlite(project, pragmas, &Vec::from_iter(1..=writes))
}

#[test]
fn sqlite_keeps_committed_rows_with_synchronous_full() {
    with_fuse_once(|project| {
        for mode in ["wal", "truncate"] {
            sqlite_at_each_write(
                &project,
                &format!("pragma journal_mode = {mode}; pragma synchronous = full"),
            )
            .passes();
        }
    });
}

#[test]
fn sqlite_loses_committed_rows_with_synchronous_off() {
    with_fuse_once(|project| {
        let outcome = sqlite_at_each_write(
            &project,
            "pragma journal_mode = truncate; pragma synchronous = off",
        );
        outcome.fails_with(&["step"]);
        assert!(
            outcome.findings().iter().all(|finding| finding["step"] == "rows survive"),
            "{outcome}"
        );
    });
}

#[test]
fn a_mount_too_large_to_copy_is_rolled_back_and_can_be_replaced() {
    let steps = r#"
        [sandbox]
        mounts = [{ from = "large", to = "project" }]
        [fault.swap]
        file = "project/state"
        action = "replace"
        [[step]]
        run = "grep -q '/workspace/project KIND' /proc/mounts && cd project && echo new >state/a && rm -r state/deep"
        [[step]]
        inject = "outage"
        [[step]]
        inject = "swap"
        [[step]]
        run = "test -f project/state"
        [[step]]
        heal = "swap"
        [[step]]
        run = "cat project/state/a project/state/deep/b"
        stdout = { equals = "old\nold\n" }"#
        .replace("KIND", crate::images::old_kernels::kind_of_a_large_mount());
    with_fuse(|project| {
        project.file("large/ballast", vec![1; 9 << 20]);
        project.file("large/state/a", "old\n").file("large/state/deep/b", "old\n");
        project.scenario(&format!("{OUTAGE}{steps}")).passes();
    });
}
