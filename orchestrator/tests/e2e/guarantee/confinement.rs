//! Nothing gets out, and nothing gets in undeclared.

use std::fs::{self, File};
use std::io::{ErrorKind, Read};
use std::net::{TcpListener, UdpSocket};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::os::unix::net::{SocketAddr, UnixListener};
use std::os::unix::process::CommandExt;
use std::path::Path;

use rustix::fs::{CWD, FileType, Mode, OFlags};

use super::{eventually, python, sleeper, unique_duration};
use crate::support::{Outcome, Project, each_user, missing};

/// Larger inputs are mounted, not copied.
const LARGE: usize = 9 << 20;

const HELPERS: &str = r#"
import ctypes, errno, os, socket, subprocess

libc = ctypes.CDLL(None, use_errno=True)

def call(function, *args):
    args = [ctypes.c_long(arg) if isinstance(arg, int) else arg for arg in args]
    if getattr(libc, function)(*args) == -1:
        raise OSError(ctypes.get_errno(), function)

def refused(expected, action, *args):
    try:
        action(*args)
    except OSError as error:
        assert errno.errorcode[error.errno] in expected.split(), (args, error)
    else:
        raise AssertionError(f"{action.__name__}{args} worked")
"#;

/// Runs the script as each user inside the sandbox. It must end without an exception.
fn as_user_and_root(project: &Project, sandbox: &str, script: &str) {
    for user in ["user", "root"] {
        python(project, &format!("user = '{user}'\n{sandbox}"), &format!("{HELPERS}{script}"))
            .passes();
    }
}

fn open_to_all(path: &Path) {
    fs::set_permissions(path, fs::Permissions::from_mode(0o777)).unwrap();
}

/// A folder that is too large to be copied, and so is shown through an overlay.
fn large_mount(project: &Project) -> &'static str {
    project.file("shared/large", vec![b'.'; LARGE]).file("shared/file", "original");
    "mounts = [{ from = 'shared', to = '/shared' }]"
}

#[test]
fn listeners_on_the_host_cannot_be_reached() {
    each_user(|project| {
        let mount = large_mount(&project);
        let tcp = TcpListener::bind("127.0.0.1:0").unwrap();
        let udp = UdpSocket::bind("127.0.0.1:0").unwrap();
        let name = unique_duration();
        let hidden =
            UnixListener::bind_addr(&SocketAddr::from_abstract_name(&name).unwrap()).unwrap();
        let (socket, fifo) = (project.path("shared/socket"), project.path("shared/fifo"));
        let named = UnixListener::bind(&socket).unwrap();
        rustix::fs::mknodat(CWD, &fifo, FileType::Fifo, Mode::empty(), 0).unwrap();
        for path in [&socket, &fifo] {
            open_to_all(path);
            project.own(path);
        }
        let mut reader =
            File::from(rustix::fs::open(&fifo, OFlags::NONBLOCK, Mode::empty()).unwrap());

        let (tcp_port, udp_port) =
            (tcp.local_addr().unwrap().port(), udp.local_addr().unwrap().port());
        let kind = crate::images::old_kernels::kind_of_a_large_mount();
        let script = format!(
            r#"
assert " /shared {kind} " in open("/proc/mounts").read()
refused("ECONNREFUSED", socket.socket().connect, ("127.0.0.1", {tcp_port}))
socket.socket(type=socket.SOCK_DGRAM).sendto(b"out", ("127.0.0.1", {udp_port}))
for address in "\0{name}", "/shared/socket", {socket:?}:
    refused("ECONNREFUSED ENOENT", socket.socket(socket.AF_UNIX).connect, address)
refused("ENXIO ENOENT", os.open, "/shared/fifo", os.O_WRONLY | os.O_NONBLOCK)
"#
        );
        as_user_and_root(&project, mount, &script);

        tcp.set_nonblocking(true).unwrap();
        udp.set_nonblocking(true).unwrap();
        assert_eq!(tcp.accept().unwrap_err().kind(), ErrorKind::WouldBlock);
        assert_eq!(udp.recv(&mut [0; 8]).unwrap_err().kind(), ErrorKind::WouldBlock);
        for listener in [hidden, named] {
            listener.set_nonblocking(true).unwrap();
            assert_eq!(listener.accept().unwrap_err().kind(), ErrorKind::WouldBlock);
        }
        assert_eq!(reader.read(&mut [0; 8]).unwrap(), 0);
    });
}

#[test]
fn no_write_reaches_the_host_and_no_mount_can_be_undone() {
    each_user(|project| {
        large_mount(&project);
        project
            .file("small/file", "original")
            .executable("single", vec![b'.'; LARGE])
            .file("undeclared", "");
        let mounts =
            "mounts = [{ from = 'shared', to = '/shared' }, { from = 'small', to = '/small' }]";
        let script = format!(
            r#"
assert not os.path.exists({undeclared:?})
program = {program:?}
assert os.statvfs(program).f_flag & os.ST_RDONLY
REMOUNT_WRITABLE, DETACH, NEW_USER_AND_MOUNTS = 0x1020, 2, 0x10020000
for nested in False, True:
    if nested:
        call("unshare", NEW_USER_AND_MOUNTS)
    refused("EPERM EINVAL", call, "umount2", b"/shared", DETACH)
    refused("EPERM", call, "mount", None, program.encode(), None, REMOUNT_WRITABLE, None)
    refused("EROFS EACCES", open, program, "w")
    for folder in "/shared", "/small":
        for name in "file", "new":
            with open(f"{{folder}}/{{name}}", "w") as file:
                file.write("changed")
        os.chmod(f"{{folder}}/file", 0o600)
"#,
            undeclared = project.path("undeclared"),
            program = project.path("single")
        );
        as_user_and_root(&project, &format!("{mounts}\nprograms = ['./single']"), &script);

        for folder in ["shared", "small"] {
            let file = project.path(folder).join("file");
            assert_eq!(fs::read_to_string(&file).unwrap(), "original");
            assert_ne!(fs::metadata(file).unwrap().mode() & 0o777, 0o600);
            assert!(!project.path(folder).join("new").exists());
        }
        assert_eq!(fs::metadata(project.path("single")).unwrap().len(), LARGE as u64);
    });
}

#[test]
fn init_cannot_be_read_traced_limited_or_killed() {
    let script = r#"
import resource, signal
assert open("/proc/1/comm").read() == "backlot-init\n"
for name in "mem", "environ", "fd/0", "root", "ns/user":
    refused("EACCES", os.open, f"/proc/1/{name}", os.O_RDONLY)
SEIZE = 0x4206
refused("EPERM", call, "ptrace", SEIZE, 1, 0, 0)
refused("EPERM", resource.prlimit, 1, resource.RLIMIT_NOFILE, (0, 0))
for number in signal.SIGKILL, signal.SIGSTOP, signal.SIGTERM, signal.SIGSEGV:
    os.kill(1, number)
subprocess.run("true", check=True)
"#;
    each_user(|project| as_user_and_root(&project, "", script));
}

#[test]
fn the_filter_refuses_what_namespaces_do_not_divide() {
    let absent = [
        libc::SYS_keyctl,
        libc::SYS_add_key,
        libc::SYS_request_key,
        libc::SYS_io_uring_setup,
        libc::SYS_clone3,
    ];
    let forbidden =
        [libc::SYS_bpf, libc::SYS_perf_event_open, libc::SYS_syslog, libc::SYS_userfaultfd];
    // Every argument is invalid, so that a call which got through would do nothing.
    let script = format!(
        r#"
import fcntl, termios
for number in {absent:?}:
    refused("ENOSYS", call, "syscall", number, -1, -1, -1, -1, -1)
for number in {forbidden:?}:
    refused("EPERM", call, "syscall", number, -1, -1, -1, -1, -1)
UNTRACED_AND_INVALID = 0x00800800
refused("EPERM", call, "syscall", {clone}, UNTRACED_AND_INVALID, 0, 0, 0, 0)
for high_bits in 0, 1 << 32:
    refused("EAFNOSUPPORT", call, "syscall", {socket}, socket.AF_VSOCK | high_bits, socket.SOCK_STREAM, 0)
    refused("EPERM", call, "syscall", {ioctl}, -1, termios.TIOCSTI | high_bits, 0)
"#,
        clone = libc::SYS_clone,
        socket = libc::SYS_socket,
        ioctl = libc::SYS_ioctl,
    );
    each_user(|project| as_user_and_root(&project, "", &script));
}

#[cfg(target_arch = "x86_64")]
#[test]
fn other_system_call_interfaces_do_not_get_round_the_filter() {
    let script = r#"
import mmap, signal
X32_GETPID = 0x40000027
refused("ENOSYS", call, "syscall", X32_GETPID)

I386_GETPID = bytes.fromhex("b814000000 cd80 c3")
page = mmap.mmap(-1, 4096, prot=mmap.PROT_READ | mmap.PROT_WRITE | mmap.PROT_EXEC)
page.write(I386_GETPID)
if os.fork() == 0:
    ctypes.CFUNCTYPE(ctypes.c_int)(ctypes.addressof(ctypes.c_char.from_buffer(page)))()
    os._exit(0)
# A kernel without the interface answers with SIGSEGV.
assert os.WTERMSIG(os.wait()[1]) in (signal.SIGSYS, signal.SIGSEGV)
"#;
    as_user_and_root(&Project::default(), "", script);
}

#[test]
fn no_core_is_dumped_whatever_limit_a_program_sets() {
    let script = format!(
        r#"
import resource
for limit in 0, resource.RLIM_INFINITY:
    resource.setrlimit(resource.RLIMIT_CORE, (limit, limit))
    call("syscall", {}, resource.RLIMIT_CORE, (ctypes.c_long * 2)(limit, limit))
    assert resource.getrlimit(resource.RLIMIT_CORE) == (1, 1)
if os.fork() == 0:
    os.abort()
assert not os.WCOREDUMP(os.wait()[1])
"#,
        libc::SYS_setrlimit
    );
    each_user(|project| as_user_and_root(&project, "", &script));
}

#[test]
fn the_callers_variables_descriptors_and_home_stay_outside() {
    each_user(|project| {
        let project = project.env("CALLERS_OWN", "private-value");
        project.file("stdin", "original").file("held", "original");
        fs::write(project.home().join(".callers-own"), "").unwrap();
        let script = r#"
            env; cat /proc/[0-9]*/environ /proc/[0-9]*/cmdline 2>/dev/null; ls -A ~
            echo descriptors $(ls /proc/self/fd)
            echo changed > /proc/self/fd/0"#;
        let mut shell = project.program("sh");
        shell.args(["-c", r#"exec "$@" <>stdin 7<>held"#, "sh"]).arg(project.binary());
        let outcome =
            Outcome::new(shell.args(["exec", "--", "sh", "-c", script]).output().unwrap(), None);

        // The fourth is the listing's own.
        outcome.says("descriptors 0 1 2 3\n").says("HOME=/home/user");
        assert!(
            !outcome.stdout.contains("private-value") && !outcome.stdout.contains(".callers-own\n"),
            "{outcome}"
        );
        assert_eq!(fs::read_to_string(project.path("stdin")).unwrap(), "original");
    });
}

#[test]
fn the_callers_process_group_and_terminal_are_out_of_reach() {
    // Gives backlot a terminal, and a group with one other member: this script.
    let caller = r#"
import os, pty, signal, subprocess, sys
os.setsid()
_, terminal = pty.openpty()
os.close(os.open(os.ttyname(terminal), os.O_RDWR))
os.close(os.open("/dev/tty", os.O_RDWR))
signal.signal(signal.SIGUSR1, lambda *_: print("the caller was signalled"))
script = f"""trap '' USR1; kill -USR1 0; kill -USR1 {os.getpid()} || echo no such process
(: </dev/tty) || echo no terminal; ls /dev/pts"""
sys.exit(subprocess.run([sys.argv[1], "exec", "--", "sh", "-c", script]).returncode)
"#;
    each_user(|project| {
        let output =
            project.program("python3").args(["-c", caller]).arg(project.binary()).output().unwrap();
        assert_eq!(
            Outcome::new(output, None).passes().stdout,
            "no such process\nno terminal\nptmx\n"
        );
    });
}

#[test]
fn what_root_starts_has_none_of_roots_ids_on_the_host() {
    if !rustix::process::geteuid().is_root() {
        return missing("the tests do not run as root");
    }
    let (project, duration) = (Project::default(), unique_duration());
    project.file(
        "a.scenario.toml",
        format!("sandbox.user = 'root'\nstep = [{{ run = ['sleep', '{duration}'] }}]"),
    );
    let mut setpriv = project.program("setpriv");
    let mut backlot = setpriv
        .args(["--groups", "0,4"])
        .arg(project.binary())
        .arg("run")
        .process_group(0)
        .spawn()
        .unwrap();
    let status = fs::read_to_string(format!(
        "/proc/{}/status",
        eventually("the step runs", || sleeper(&duration))
    ))
    .unwrap();
    backlot.kill().unwrap();
    backlot.wait().unwrap();

    let field = |name: &str| {
        status.lines().find_map(|line| line.strip_prefix(name)).unwrap().split_whitespace()
    };
    assert!(field("Uid:").chain(field("Gid:")).all(|id| id != "0"), "{status}");
    assert_eq!(field("Groups:").count(), 0, "{status}");
    assert!(field("NoNewPrivs:").eq(["1"]), "{status}");
}

#[test]
fn a_nested_bubblewrap_works_and_is_still_watched() {
    if !Path::new("/usr/bin/bwrap").exists() {
        return missing("bubblewrap is not installed; run ci/test");
    }
    let script = r#"
nested = "bwrap --unshare-all --die-with-parent --ro-bind / / --proc /proc --dev /dev --tmpfs /tmp"
assert subprocess.check_output([*nested.split(), "sh", "-c", "echo $$"]) == b"2\n"
"#;
    each_user(|project| {
        as_user_and_root(&project, "", script);
        let outcome = project.scenario(
            r#"credential.key.env = "KEY"
            step = [{ run = ["bwrap", "--unshare-all", "--ro-bind", "/", "/", "sh", "-c", '/bin/true "$KEY"'] }]"#,
        );
        assert_eq!(outcome.finding("credential-leak")["subject"], "/bin/true [credential:key]");
    });
}
