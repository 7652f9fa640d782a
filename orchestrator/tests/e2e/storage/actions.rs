//! Each action's symptom, and that `heal` ends it.

use super::{with_fuse, with_fuse_once, without_fuse};
use crate::support::Project;

/// Tries one system call on `data/file`, and prints how it went.
const PROBE: &str = r#"
import errno, os, sys
def opened(flags): return os.open("data/file", flags)
calls = {
    "open": lambda: opened(os.O_RDONLY),
    "create": lambda: os.open("data/new", os.O_CREAT | os.O_EXCL),
    "read": lambda: os.read(opened(os.O_RDONLY), 3),
    "write": lambda: os.write(opened(os.O_WRONLY), b"12345678"),
    "close": lambda: os.close(opened(os.O_WRONLY)),
    "fsync": lambda: os.fsync(opened(os.O_WRONLY)),
    "truncate": lambda: os.truncate("data/file", 4),
    "chmod": lambda: os.chmod("data/file", 0o600),
    "rename": lambda: os.rename("outside", "data/inside"),
    "link": lambda: os.link("data/file", "data/link"),
    "symlink": lambda: os.symlink("file", "data/symlink"),
    "unlink": lambda: os.unlink("data/other"),
    "mkdir": lambda: os.mkdir("data/folder"),
    "rmdir": lambda: os.rmdir("data/empty"),
    "readdir": lambda: os.listdir("data"),
    "utime": lambda: os.utime("data/file"),
}
for name in sys.argv[1:] or calls:
    try:
        calls[name]()
        print(name, "ok")
    except OSError as error:
        print(name, errno.errorcode[error.errno])
"#;

const OPS: [&str; 15] = [
    "open", "create", "read", "write", "close", "fsync", "truncate", "chmod", "rename", "link",
    "symlink", "unlink", "mkdir", "rmdir", "readdir",
];

const FILES: &str = r#"
[sandbox]
programs = ["python3"]

[files]
"probe.py" = { from = "probe.py" }
"data/file" = "some text"
"data/other" = ""
"outside" = ""

[[step]]
run = "mkdir data/empty"
"#;

#[test]
fn errno_fails_each_op_until_healed() {
    let mut scenario = FILES.to_owned();
    for op in OPS {
        scenario += &format!(
            r#"
            [fault.{op}]
            file = "data"
            action = "errno"
            op = "{op}"
            errno = "EDQUOT"
            [[step]]
            inject = "{op}"
            [[step]]
            run = ["python3", "-S", "probe.py", "{op}"]
            stdout = {{ equals = "{op} EDQUOT\n" }}
            [[step]]
            heal = "{op}"
            "#
        );
    }
    scenario += r#"
        [[step]]
        run = ["python3", "-S", "probe.py"]
        stdout = { contains = " ok", count = 16 }"#;
    with_fuse_once(|project| _ = project.file("probe.py", PROBE).scenario(&scenario).passes());
}

#[test]
fn read_only_refuses_every_change_and_no_read() {
    let steps = r#"
        [fault.disk]
        file = "data/**"
        action = "read-only"
        [[step]]
        name = "writer"
        start = "exec 3>>data/file; echo open; read -r _; /bin/echo more >&3"
        ready = { output = "open" }
        [[step]]
        inject = "disk"
        [[step]]
        run = ["python3", "-S", "probe.py"]
        stdout = [{ contains = "EROFS", count = 13 }, "open ok", "read ok", "readdir ok"]
        [[step]]
        send = "writer"
        text = "go\n"
        [[step]]
        wait = "writer"
        exit = 1
        stderr = "Read-only file system"
        [[step]]
        heal = "disk"
        [[step]]
        run = ["python3", "-S", "probe.py"]
        stdout = { contains = " ok", count = 16 }"#;
    with_fuse(|project| {
        _ = project.file("probe.py", PROBE).scenario(&format!("{FILES}{steps}")).passes()
    });
}

#[test]
fn nth_counts_system_calls_on_matching_files() {
    let scenario = r#"
        [fault.some]
        file = "*.log"
        action = "errno"
        op = "write"
        errno = "EIO"
        nth = [2, 4]
        [[step]]
        run = "for n in 1 2 3 4 5; do echo $n >>other; head -c 6000 /dev/zero | dd bs=6000 iflag=fullblock status=none >>a.log || echo failed $n; done; wc -c <a.log"
        stdout = { equals = "failed 2\nfailed 4\n18000\n" }"#;
    with_fuse(|project| {
        let outcome = project.scenario(scenario);
        outcome.passes();
        let firings = outcome.events("fault-fired");
        assert_eq!(firings.len(), 2, "{firings:?}");
        assert!(firings[0].to_string().contains("write /workspace/a.log"), "{firings:?}");
    });
}

#[test]
fn a_fault_that_meets_no_operation_is_unused() {
    let scenario = r#"
        [fault.never]
        file = "elsewhere/**"
        action = "errno"
        op = "write"
        errno = "EIO"
        [[step]]
        run = "echo text >file""#;
    with_fuse_once(|project| _ = project.scenario(scenario).fails_with(&["unused"]));
}

#[test]
fn a_short_write_stores_what_it_says() {
    let scenario = r#"
        [sandbox]
        programs = ["python3"]
        [fault.short]
        file = "file"
        action = "short-write"
        [[step]]
        run = ["python3", "-Sc", "print(open('file', 'wb', 0).write(b'12345678'), open('file').read())"]
        stdout = { equals = "4 1234\n" }
        [[step]]
        heal = "short"
        [[step]]
        run = ["python3", "-Sc", "print(open('file', 'wb', 0).write(b'12345678'))"]
        stdout = { equals = "8\n" }"#;
    with_fuse_once(|project| _ = project.scenario(scenario).passes());
}

#[test]
fn a_disk_that_fills_stays_full_for_all_files_and_a_short_write_can_be_followed_by_an_error() {
    let scenario = r#"
        fault.fills = { file = "first", action = "fill", nth = 2 }
        fault.short = { file = "short", action = "short-write", errno = "EIO", nth = 1 }
        step = [
            { run = "printf 1234 >first; env printf 5678 >>first", exit = 1, stderr = "No space" },
            { file = "first", content = { equals = "123456" } },
            { run = "env printf 1 >other", exit = 1, stderr = "No space" },
            { heal = "fills" },
            { run = "env printf 1234 >short", exit = 1, stderr = "Input/output error" },
            { run = "printf 34 >>short; cat short", stdout = { equals = "1234" } },
        ]"#;
    with_fuse_once(|project| _ = project.scenario(scenario).passes());
}

#[test]
fn slow_holds_one_operation_while_others_go_on() {
    let scenario = r#"
        [fault.brief]
        file = "brief"
        action = "slow"
        op = "write"
        duration = "50ms"
        [fault.endless]
        file = "endless"
        action = "slow"
        op = "write"
        duration = "1h"
        [[step]]
        name = "held"
        start = "echo text >endless"
        ready = { file = "endless" }
        [[step]]
        run = "echo late >brief; until grep -qs 'fuse\\|request_wait' /proc/[0-9]*/wchan; do :; done; cat brief; stat -c %s endless"
        stdout = { equals = "late\n0\n" }
        [[step]]
        stop = "held"
        signal = "KILL"
        [[step]]
        heal = "endless"
        [[step]]
        run = "test ! -s endless && echo text >endless""#;
    with_fuse(|project| _ = project.scenario(scenario).passes());
}

#[test]
fn healing_lets_a_slow_operation_go_ahead() {
    let scenario = r#"
        [fault.endless]
        file = "file"
        action = "slow"
        op = "write"
        duration = "1h"
        [[step]]
        name = "held"
        start = "echo text >file; cat file"
        ready = { file = "file" }
        [[step]]
        run = "until grep -qs 'fuse\\|request_wait' /proc/[0-9]*/wchan; do :; done"
        [[step]]
        heal = "endless"
        [[step]]
        wait = "held"
        stdout = "text""#;
    with_fuse(|project| _ = project.scenario(scenario).passes());
}

#[test]
fn kill_strikes_the_caller_before_the_operation() {
    let scenario = r#"
        [files]
        old = "text"
        [fault.crash]
        file = "new"
        action = "kill"
        op = "rename"
        [[step]]
        run = "mv old new; echo status $?; ls"
        stdout = { equals = "status 137\nold\n" }
        [[step]]
        heal = "crash"
        [[step]]
        run = "mv old new""#;
    with_fuse(|project| _ = project.scenario(scenario).passes());
}

fn check_replace(project: &Project, sandbox: &str) {
    let steps = r#"
        [files]
        "state/kept" = "in the folder\n"
        "settings" = "in the file\n"
        [fault.swap]
        file = "s*"
        action = "replace"
        [[step]]
        run = "cat state/kept settings"
        [[step]]
        inject = "swap"
        [[step]]
        run = "cat state/kept settings"
        exit = 1
        stderr = ["state/kept: Not a directory", "settings: Is a directory"]
        [[step]]
        run = "touch settings/litter"
        [[step]]
        heal = "swap"
        [[step]]
        run = "cat state/kept settings; ls -A"
        stdout = { equals = "in the folder\nin the file\nsettings\nstate\n" }"#;
    project.scenario(&format!("{sandbox}{steps}")).passes();
}

#[test]
fn replace_swaps_files_and_folders_until_healed() {
    without_fuse(|project| check_replace(&project, ""));
    with_fuse(|project| check_replace(&project, "sandbox.watch = ['**']"));
}

#[test]
fn replace_follows_no_link_out_of_the_sandbox() {
    with_fuse(|project| {
        project.file("host/state/kept", "text");
        let scenario = format!(
            r#"
            [fault.swap]
            file = "link/state"
            action = "replace"
            [[step]]
            run = ["ln", "-s", "{}", "link"]
            [[step]]
            inject = "swap""#,
            project.path("host").display()
        );
        project.scenario(&scenario).exits(3).says("cannot carry out the fault `swap`");
        assert!(project.path("host/state/kept").is_file());
    });
}

#[test]
fn a_file_operation_arms_a_fault_before_it_returns() {
    let scenario = r#"
        [files]
        "state/kept" = ""
        [fault.disk]
        file = "log"
        action = "full"
        after = { file = "ready", op = "rename" }
        [fault.swap]
        file = "state"
        action = "replace"
        after = { file = "ready", op = "rename" }
        [[step]]
        run = "echo 1 >log && ls state/kept && touch new && mv new ready && ! /bin/echo 2 >>log && ! ls state/kept"
        stderr = ["No space left", "Not a directory"]"#;
    with_fuse(|project| _ = project.scenario(scenario).passes());
}
