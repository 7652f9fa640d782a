//! What each fault looks like to the host of a stand-in.

use crate::support::Project;

/// Runs a Codex turn into the fault, and then one more after it was healed.
fn turn_meets(fault: &str, expectations: &str) {
    let project = Project::default();
    project
        .copy_examples()
        .scenario(&format!(
            r#"
        use = ["scenarios/standins/hosts/codex.toml"]
        fake.codex-app-server.replies = [{{ text = "One two three four.", times = "any" }}]
        [fault.it]
        fake = "codex-app-server"
        {fault}
        [[step]]
        run = ["python3", "codex_host.py", "Count"]
        {expectations}
        [[step]]
        heal = "it"
        [[step]]
        run = ["python3", "codex_host.py", "Count"]
        stdout = "One two three four.\ncompleted"
    "#
        ))
        .passes();
}

const CUT_SHORT: &str = "exit = 1\nstdout = { contains = 'One two', lacks = 'three' }";

#[test]
fn a_crash_by_a_signal_is_that_signal() {
    for (signal, status) in [("KILL", -9), ("SEGV", -11)] {
        let fault = format!("action = 'crash'\nafter_events = 2\nsignal = '{signal}'");
        turn_meets(&fault, &format!("{CUT_SHORT}\nstderr = 'status {status}'"));
    }
}

#[test]
fn truncate_is_a_clean_exit() {
    turn_meets(
        "action = 'truncate'\nafter_events = 2",
        &format!("{CUT_SHORT}\nstderr = 'status 0'"),
    );
}

#[test]
fn error_is_a_json_rpc_error() {
    turn_meets(
        "action = 'error'\nerror = 'overloaded'",
        "exit = 1\nstderr = 'Server overloaded; retry later.'",
    );
}

#[test]
fn corrupt_and_a_cut_within_a_message_are_not_json() {
    for fault in ["action = 'corrupt'\nafter_events = 2", "action = 'crash'\nafter_bytes = 20"] {
        turn_meets(fault, "exit = 1\nstderr = 'DecodeError'");
    }
}

#[test]
fn slow_replies_arrive_whole() {
    for fault in [
        "action = 'slice'\nsize = '7B'",
        "action = 'latency'\nduration = '20ms'",
        "action = 'throttle'\nrate = '100KB/s'",
    ] {
        turn_meets(fault, "stdout = 'One two three four.'");
    }
}

#[test]
fn restart_forgets_the_thread() {
    turn_meets("action = 'restart'\nnth = 1", "exit = 1\nstderr = 'thread not found'");
}

#[test]
fn hold_and_stall_keep_the_reply_back_until_healed() {
    for (fault, early) in
        [("action = 'hold'", "has 0 turns"), ("action = 'stall'\nafter_events = 2", "One two")]
    {
        let project = Project::default();
        project
            .copy_examples()
            .scenario(&format!(
                r#"
            use = ["scenarios/standins/hosts/codex.toml"]
            fake.codex-app-server.replies = ["One two three four."]
            [fault.it]
            fake = "codex-app-server"
            {fault}
            [[step]]
            name = "host"
            start = "python3 -u codex_host.py Count | tee said"
            [[step]]
            requests = "codex-app-server"
            within = "30s"
            [[step]]
            file = "said"
            content = {{ contains = "{early}", lacks = "three" }}
            within = "30s"
            [[step]]
            heal = "it"
            [[step]]
            wait = "host"
            stdout = "One two three four."
        "#
            ))
            .passes();
    }
}

#[test]
fn reset_closes_stdout_and_the_process_lives_on_until_its_stdin_ends() {
    let ping = super::executables::PING;
    Project::default()
        .scenario(&format!(
            r#"
        fake.mcp = {{}}
        fault.it = {{ fake = "mcp", when.method = "ping", action = "reset" }}
        [[step]]
        name = "host"
        start = "mkfifo out; (cat out; echo closed) & exec mcp >out"
        [[step]]
        send = "host"
        text = '''{ping}
        '''
        [[step]]
        until = "host"
        output = {{ equals = "closed" }}
        [[step]]
        processes = "mcp"
        state = "alive"
        [[step]]
        send = "host"
        eof = true
        [[step]]
        wait = "host"
    "#
        ))
        .passes();
}

#[test]
fn a_server_crashes_in_the_middle_of_its_event_stream() {
    let project = Project::default();
    project.copy_examples().scenario(r#"
        sandbox.programs = ["python3"]
        files."host.py" = { from = "scenarios/standins/hosts/opencode_host.py" }
        fake.opencode-server.replies = ["One two three four."]
        fault.it = { fake = "opencode-server", when.path = "/event", action = "crash", after_events = 2, stderr = "gone" }
        [[step]]
        run = ["python3", "host.py"]
        exit = 1
        stdout = { equals = "One two" }
        stderr = "gone"
    "#).passes();
}
