//! What would have leaked is named, in a way that explains the bug.

use super::{assert_pairs, python};
use crate::support::{Outcome, each_user};

const GRACE: &str = "grace = '100ms'";

#[track_caller]
fn assert_explains(outcome: &Outcome, subject: &str, phrases: &[&str]) {
    let mut leaks =
        outcome.findings().into_iter().filter(|finding| finding["kind"] == "process-leak");
    let leak = leaks
        .find(|leak| leak["subject"] == subject)
        .unwrap_or_else(|| panic!("no {subject} in {outcome}"));
    for phrase in phrases {
        assert!(leak["message"].as_str().unwrap().contains(phrase), "no {phrase:?} in {leak:#}");
    }
}

#[test]
fn each_example_bug_is_caught_and_its_mended_program_passes() {
    each_user(|project| {
        assert_pairs(&project, "process", 5);
        assert_pairs(&project, "listener", 2);
    });
}

#[test]
fn a_report_gives_ancestry_session_signals_pipes_and_zombies() {
    let script = r#"
import os, signal
from subprocess import DEVNULL, Popen, run

run(["sh", "-c", "sleep 601 >/dev/null & until grep -q ^sleep /proc/$!/comm; do :; done"])
Popen(["sleep", "602"], start_new_session=True, stderr=DEVNULL)
Popen(["sleep", "603"], preexec_fn=os.setpgrp)
Popen(["sleep", "604"], preexec_fn=lambda: signal.signal(signal.SIGTERM, signal.SIG_IGN)).terminate()

def leave_a_zombie():
    os.waitid(os.P_PID, os.posix_spawnp("true", ["true", "job"], {}), os.WEXITED | os.WNOWAIT)
Popen(["sleep", "605"], preexec_fn=leave_a_zombie)
"#;
    each_user(|project| {
        let outcome = python(&project, "grace = '500ms'", script);
        outcome.fails_with(&["process-leak"]);
        assert_eq!(outcome.findings().len(), 5, "{outcome}");
        let ancestry = [
            "started by `sh -c sleep 601",
            "started by `python3 main.py`",
            " old",
            "nothing signalled it",
        ];
        assert_explains(&outcome, "sleep 601", &ancestry);
        assert_explains(&outcome, "sleep 602", &["another session", "stdout"]);
        assert_explains(&outcome, "sleep 603", &["another process group", "stderr", "stdout"]);
        assert_explains(&outcome, "sleep 604", &["sent SIGTERM", "ignores SIGTERM"]);
        assert_explains(&outcome, "sleep 605", &["zombies", "true job"]);
    });
}

#[test]
fn listeners_of_every_kind_are_named_also_in_nested_namespaces() {
    let script = r#"
import ctypes, os, time
from socket import *

libc = ctypes.CDLL(None)

def survivor(prepare, *wanted):
    ready, tell = os.pipe()
    if os.fork() == 0:
        prepare()
        sockets = [socket(family, kind) for family, kind, _ in wanted]
        for each, (_, kind, address) in zip(sockets, wanted):
            each.bind(address)
            if kind == SOCK_STREAM:
                each.listen()
        os.write(tell, b".")
        time.sleep(600)
    os.close(tell)
    assert os.read(ready, 1)

survivor(
    lambda: None,
    (AF_INET, SOCK_STREAM, ("127.0.0.1", 80)),
    (AF_INET6, SOCK_STREAM, ("::", 8006)),
    (AF_INET, SOCK_DGRAM, ("0.0.0.0", 8125)),
    (AF_UNIX, SOCK_STREAM, "/tmp/a socket"),
    (AF_UNIX, SOCK_STREAM, "\0abstract"),
)
NEW_USER_AND_NETWORK, SET_DUMPABLE = 0x50000000, 4
survivor(lambda: libc.unshare(NEW_USER_AND_NETWORK), (AF_INET, SOCK_STREAM, ("0.0.0.0", 8001)))
survivor(lambda: libc.prctl(SET_DUMPABLE, 0), (AF_INET, SOCK_STREAM, ("0.0.0.0", 8002)))
"#;
    let expected = [
        "tcp 0.0.0.0:8001",
        "tcp 0.0.0.0:8002",
        "tcp 127.0.0.1:80",
        "tcp [::]:8006",
        "udp 0.0.0.0:8125",
        "unix /tmp/a socket",
        "unix @abstract",
    ];
    each_user(|project| {
        let outcome = python(&project, GRACE, script);
        let listeners =
            outcome.findings().into_iter().filter(|finding| finding["kind"] == "listener-leak");
        let mut subjects: Vec<_> =
            listeners.map(|finding| finding["subject"].as_str().unwrap()).collect();
        subjects.sort_unstable();
        assert_eq!(subjects, expected, "{outcome}");
        outcome.says("network namespace of its own");
    });
}

#[test]
fn a_survivor_cannot_hide() {
    let hiding_places = [
        // Its first thread has ended, so that /proc shows a zombie.
        "threading.Thread(target=time.sleep, args=[600]).start(); ctypes.CDLL(None).pthread_exit(0)",
        "resource.setrlimit(10, (0, 0)); os.setsid(); os.execve('/bin/sleep', ['sleep', '600'], {})",
        "os.kill(os.getpid(), signal.SIGSTOP)",
        "ctypes.CDLL(None).unshare(0x30000000); os.fork() or time.sleep(600)",
        "while not os.fork(): time.sleep(0.01)",
    ];
    each_user(|project| {
        for (hide, trace) in hiding_places.iter().flat_map(|hide| [(hide, true), (hide, false)]) {
            let script = format!(
                "import ctypes, os, resource, signal, threading, time\nif os.fork() == 0:\n    {hide}"
            );
            let outcome = python(&project, &format!("{GRACE}\ntrace = {trace}"), &script);
            println!("{hide}, trace = {trace}");
            assert_eq!(outcome.finding("process-leak")["step"], "#1");
        }
    });
}
