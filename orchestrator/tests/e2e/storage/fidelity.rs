//! With the layer on and no fault firing, programs behave as they do on tmpfs.

use super::{with_fuse, with_fuse_once};

const LAYERED: &str = r#"
[[step]]
run = "stat -f -c %T . /tmp"
stdout = { matches = '^fuse.*\ntmpfs$' }
[sandbox]
watch = ["nothing"]
"#;

#[test]
fn random_operations_give_the_same_results_as_on_tmpfs() {
    let count = std::env::var("BACKLOT_TEST_OPERATIONS").unwrap_or("1500".into());
    let scenario = format!(
        r#"timeout = "10m"
        {LAYERED}
        programs = ["python3"]
        user = "${{{{ matrix.user }}}}"
        [matrix]
        user = ["user", "root"]
        [files]
        "shuffle.py" = {{ from = "shuffle.py" }}
        [[step]]
        run = "for seed in 1 2; do python3 -S shuffle.py $seed {count} /workspace/$seed /tmp/$seed || exit; done""#
    );
    with_fuse(|project| {
        _ = project.file("shuffle.py", include_str!("shuffle.py")).scenario(&scenario).passes()
    });
}

#[test]
fn sqlite_in_wal_mode_takes_several_writers() {
    let writer = r#"
import sqlite3, sys
db = sqlite3.connect("app.db", timeout=50, isolation_level=None)
db.execute("pragma mmap_size = 1000000")
for n in range(50):
    db.execute("begin immediate")
    db.execute("insert into log select count(*), randomblob(3000) from log")
    db.execute("commit")
    db.execute("pragma wal_checkpoint" if n % 10 == 0 else "select 1").fetchall()
"#;
    let rest = r#"
        programs = ["python3"]
        [files]
        "writer.py" = { from = "writer.py" }
        [[step]]
        run = ["python3", "-Sc", "import sqlite3; sqlite3.connect('app.db').executescript('pragma journal_mode = wal; create table log(n, padding)')"]
        [[step]]
        run = "seq 4 | xargs -P4 -n1 python3 -S writer.py"
        [[step]]
        sql = "select count(distinct n), max(n), (select * from pragma_integrity_check) from log"
        db = "app.db"
        rows = [[200, 199, "ok"]]"#;
    with_fuse_once(|project| {
        _ = project.file("writer.py", writer).scenario(&format!("{LAYERED}{rest}")).passes()
    });
}

#[test]
fn git_makes_the_same_history() {
    let script = r#"
set -eu
git init -q -b main "$1"; cd "$1"
mkdir -p src/deep; seq 5000 >src/deep/numbers; ln -s src link; echo true >run; chmod +x run
git add .; git commit -qm first
git switch -qc topic; git mv src lib; git commit -qm second
git switch -q main; echo more >>run; git commit -qam third
git merge -q --no-edit topic; git gc -q; git fsck --strict
git clone -q . copy; test -z "$(git -C copy status --short)"
git -C copy rev-parse HEAD
"#;
    let rest = r#"
        programs = ["git"]
        [env]
        GIT_AUTHOR_DATE = "2020-01-01T00:00:00Z"
        GIT_COMMITTER_DATE = "2020-01-01T00:00:00Z"
        [files]
        "history.sh" = { from = "history.sh" }
        "~/.gitconfig" = "[user]\nname = Test\nemail = test@example.com\n[maintenance]\nauto = false\n"
        [[step]]
        run = "sh history.sh repo >/tmp/layered && sh history.sh /tmp/repo >/tmp/plain && cmp /tmp/layered /tmp/plain""#;
    with_fuse_once(|project| {
        _ = project.file("history.sh", script).scenario(&format!("{LAYERED}{rest}")).passes()
    });
}

#[test]
fn programs_sockets_fifos_locks_and_nameless_files_work() {
    let script = r#"
import errno, fcntl, os, socket, subprocess
subprocess.run("cp /bin/echo . && chmod 111 echo && ./echo ran && mkfifo fifo && (echo piped >fifo & cat fifo)", shell=True, check=True)

server = socket.socket(socket.AF_UNIX); server.bind("socket"); server.listen()
socket.socket(socket.AF_UNIX).connect("socket")

lock = open("lock", "w"); fcntl.lockf(lock, fcntl.LOCK_EX)
if os.fork() == 0:
    try: fcntl.lockf(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError: print("locked", flush=True)
    os._exit(0)
os.wait()

try:
    nameless = os.open(".", os.O_TMPFILE | os.O_WRONLY, 0o600)
except OSError as error:
    assert error.errno == errno.EOPNOTSUPP, "FUSE has it since Linux 6.1"
else:
    os.write(nameless, b"text")
    os.link(str(nameless), "named", src_dir_fd=os.open("/proc/self/fd", os.O_RDONLY))
    assert open("named").read() == "text"
"#;
    let rest = r#"
        programs = ["python3"]
        [files]
        "all.py" = { from = "all.py" }
        [[step]]
        run = ["python3", "-S", "all.py"]
        stdout = { equals = "ran\npiped\nlocked\n" }"#;
    with_fuse(|project| {
        _ = project.file("all.py", script).scenario(&format!("{LAYERED}{rest}")).passes()
    });
}

#[test]
fn links_lead_only_to_what_the_sandbox_has() {
    with_fuse(|project| {
        project.file("host-only", "text");
        let rest = format!(
            r#"
            [[step]]
            run = "ln -s {} link && ! cat link && ! chmod 0 link && ! echo x >link && touch -h -d 2001-01-01 link""#,
            project.path("host-only").display()
        );
        let modified = || project.path("host-only").metadata().unwrap().modified().unwrap();
        let before = modified();
        project.scenario(&format!("{LAYERED}{rest}")).passes();
        assert_eq!(modified(), before);
    });
}

#[test]
fn more_files_than_backlot_has_descriptors_can_be_open_listed_and_removed() {
    let script = r#"
import os, resource
resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256))
os.mkdir("many")
for batch in range(3):
    files = [open(f"many/{batch}-{n}", "w") for n in range(200)]
    for file in files: file.write("text"); file.close()
print(len(os.listdir("many")))
for entry in os.scandir("many"): os.unlink(entry)
os.rmdir("many")
"#;
    let rest = r#"
        programs = ["python3"]
        [files]
        "many.py" = { from = "many.py" }
        [[step]]
        run = ["python3", "-S", "many.py"]
        stdout = { equals = "600\n" }"#;
    with_fuse_once(|project| {
        project.file("many.py", script).file("test.scenario.toml", format!("{LAYERED}{rest}"));
        let mut limited = project.program("sh");
        limited.args(["-c", r#"ulimit -n 256 && exec "$0" run"#]).arg(project.binary());
        crate::support::Outcome::new(limited.output().unwrap(), None).passes();
    });
}
