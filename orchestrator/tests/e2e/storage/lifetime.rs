//! An operation that is held in the layer keeps nothing alive.

use std::fs;
use std::process::Stdio;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::{Pid, PidfdFlags, pidfd_open};

use super::with_fuse;

const HELD: &str = r#"
[fault.endless]
file = "file"
action = "slow"
op = "write"
duration = "1h"
[[step]]
run = "dd if=/dev/zero of=file count=1"
"#;

fn descendants(pid: u32) -> Vec<u32> {
    let threads = fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten();
    let lists: String =
        threads.flat_map(|thread| fs::read_to_string(thread.path().join("children"))).collect();
    let children = lists.split_whitespace().map(|child| child.parse().unwrap());
    children.flat_map(|child| [vec![child], descendants(child)].concat()).collect()
}

fn is_held_in_write(pid: u32) -> bool {
    let read = |file| fs::read_to_string(format!("/proc/{pid}/{file}")).unwrap_or_default();
    read("comm") == "dd\n" && read("syscall").starts_with(&format!("{} ", libc::SYS_write))
}

#[test]
fn killing_backlot_while_an_operation_is_held_leaves_nothing() {
    with_fuse(|project| {
        project.file("test.scenario.toml", HELD);
        let mut backlot = project.command().arg("run").stdout(Stdio::null()).spawn().unwrap();
        let deadline = Instant::now() + Duration::from_secs(50);
        while !descendants(backlot.id()).into_iter().any(is_held_in_write) {
            assert!(Instant::now() < deadline && backlot.try_wait().unwrap().is_none());
            std::thread::sleep(Duration::from_millis(10));
        }
        let open =
            |pid: u32| pidfd_open(Pid::from_raw(pid.cast_signed()).unwrap(), PidfdFlags::empty());
        let processes: Vec<_> = descendants(backlot.id()).into_iter().flat_map(open).collect();
        assert!(processes.len() >= 2);

        backlot.kill().unwrap();
        backlot.wait().unwrap();
        for process in &processes {
            let patience = Timespec { tv_sec: 30, tv_nsec: 0 };
            assert_eq!(poll(&mut [PollFd::new(process, PollFlags::IN)], Some(&patience)), Ok(1));
        }
    });
}

#[test]
fn a_timeout_ends_a_held_operation() {
    with_fuse(|project| {
        _ = project.scenario(&format!("{HELD}timeout = '1s'")).fails_with(&["timeout"])
    });
}
