use super::{KEY, assert_leaks, python};
use crate::support::{Project, each_user, missing};

const WRITE: &str = r#"
def write(path, data, mode=0o600):
    with open(os.open(path, os.O_WRONLY | os.O_CREAT, mode), "wb") as file:
        file.write(data)

padded = key[:20] + b" filler" * 50 + key
"#;

#[test]
fn contents_names_links_and_modes_are_searched_everywhere() {
    let script = r#"
import base64, gzip, mmap, zipfile
write("private.key", key)
write("loose.key", key, 0o640)
write("/dev/shm/shared", key)
write("/etc/elsewhere", base64.encodebytes(b"x" * 40 + key))
write("/tmp/log.gz", gzip.compress(padded))
with zipfile.ZipFile("archive.zip", "w", zipfile.ZIP_DEFLATED) as archive:
    archive.writestr("member", padded)
os.mkdir("locked")
write("locked/unreadable", key, 0)
os.chmod("locked", 0)
write(b"named-" + key, b"")
write(b"odd-\xff", key)
os.symlink(key, "link")
with open("mapped", "w+b") as file:
    file.truncate(4096)
    mmap.mmap(file.fileno(), 0)[: len(key)] = key
"#;
    let leaks = [
        "file-mode /workspace/loose.key",
        "file /dev/shm/shared",
        "file /etc/elsewhere",
        "file /tmp/log.gz",
        "file /workspace/archive.zip",
        "file /workspace/locked/unreadable",
        "file-name /workspace/named-[credential:key]",
        "file /workspace/odd-\u{fffd}",
        "file-name /workspace/link",
        "file /workspace/mapped",
    ];
    each_user(|project| {
        assert_leaks(
            &python(&project, r#"files = ["*.key"]"#, &format!("{WRITE}{script}")),
            &leaks,
        );
    });
}

#[test]
fn a_key_spread_over_sqlite_pages_is_found_in_a_database_and_its_log() {
    let script = r#"
import sqlite3
for name, journal in ("plain.db", "DELETE"), ("live.db", "WAL"):
    for lead in range(0, 512, 20):
        db = sqlite3.connect(name)
        db.executescript(f"PRAGMA page_size=512; PRAGMA journal_mode={journal}; CREATE TABLE t(v)")
        db.execute("INSERT INTO t VALUES (?)", [b"." * lead + key + b"." * (2000 - lead)])
        db.commit()
        files = [path for path in os.listdir() if path.startswith(name)]
        if not any(key in open(path, "rb").read() for path in files):
            break
        db.close()
        for path in filter(os.path.exists, files):
            os.remove(path)
os._exit(0 if lead < 500 else 1)
"#;
    each_user(|project| {
        assert_leaks(
            &python(&project, "", script),
            &["file /workspace/plain.db", "file /workspace/live.db-wal"],
        );
    });
}

#[test]
fn zstd_from_the_real_encoder_is_read() {
    if !std::path::Path::new("/usr/bin/zstd").exists() {
        return missing("zstd is not installed; run ci/test");
    }
    let outcome = Project::default().scenario(&format!(
        r#"{KEY}
        [[step]]
        run = '''
        text() {{ seq 50000; echo "$KEY" | cut -c1-20; echo "$KEY"; seq 50000; }}
        text | zstd -q -9 > streamed
        text > text && zstd -q --rm text
        text | zstd -q --long=27 > wide
        {{ seq 50000; head -c 34M /dev/zero; seq 50000; }} | zstd -q --long=27 > far
        '''"#
    ));
    assert_leaks(
        &outcome,
        &["file /workspace/streamed", "file /workspace/text.zst", "file /workspace/wide"],
    );
    assert_eq!(outcome.finding("limit")["subject"], "/workspace/far");
}

#[test]
fn a_deleted_file_that_is_still_open_is_searched_even_if_its_holder_hides() {
    let script = r#"
import ctypes, time
for name, dumpable in ("open", 1), ("hidden", 0):
    ready, tell = os.pipe()
    if os.fork() == 0:
        ctypes.CDLL(None).prctl(4, dumpable)
        os.write(os.open(name, os.O_WRONLY | os.O_CREAT), key)
        os.remove(name)
        os.write(tell, b".")
        time.sleep(600)
    os.read(ready, 1)
"#;
    each_user(|project| {
        let outcome = python(&project, "", script);
        assert_leaks(&outcome, &["file /workspace/open", "file /workspace/hidden"]);
        outcome.says("deleted but still open");
    });
}

#[test]
fn a_file_is_blamed_on_the_step_that_wrote_it_though_a_later_one_deletes_it() {
    let outcome = Project::default().scenario(&format!(
        r#"{KEY}
        [[step]]
        name = "writes"
        run = 'echo "$KEY" > note'

        [[step]]
        run = "true"

        [[step]]
        run = "rm note""#
    ));
    assert_eq!(outcome.findings().len(), 1, "{outcome}");
    assert_eq!(outcome.finding("credential-leak")["step"], "writes");
}

#[test]
fn what_is_written_over_a_large_mount_is_searched() {
    each_user(|project| {
        project.file("input/large", vec![b'.'; 9 << 20]).file("input/folder/old", "old\n");
        let outcome = project.scenario(
            &r#"sandbox.mounts = [{ from = "input", to = "/data" }]
            credential.key.env = "KEY"

            [[step]]
            run = 'echo "$KEY" >> /data/folder/old; grep "/data " /proc/mounts'
            stdout = "KIND""#
                .replace("KIND", crate::images::old_kernels::kind_of_a_large_mount()),
        );
        assert_leaks(&outcome, &["file /data/folder/old"]);
    });
}

#[test]
fn traps_neither_hold_the_search_up_nor_pass_for_clean() {
    let script = r#"
os.mkfifo("fifo")
os.symlink("loop", "loop")
os.symlink("/", "root")
with open("sparse", "wb") as file:
    file.seek(1 << 42)
    file.write(key)
    file.truncate(1 << 44)
for _ in range(300):
    os.mkdir("d")
    os.chdir("d")
"#;
    each_user(|project| {
        let outcome = python(&project, "", script);
        assert_leaks(&outcome, &["file /workspace/sparse"]);
        outcome.says("more than 256 folders deep");
    });
}

#[test]
fn under_watch_a_file_that_lasts_less_than_a_step_is_seen() {
    if std::fs::File::options().write(true).open("/dev/fuse").is_err() {
        return missing("/dev/fuse cannot be opened");
    }
    let outcome = Project::default().scenario(
        r#"sandbox.watch = ["/workspace"]
        credential.key = { env = "KEY", files = ["saved"] }

        [[step]]
        run = 'echo "$KEY" > gone; rm gone; umask 077; echo "$KEY" > new; mv new saved'"#,
    );
    assert_leaks(&outcome, &["file /workspace/gone"]);
}

#[test]
fn a_process_that_is_starting_or_exiting_does_not_fail_the_search() {
    let step = "[[step]]\nstart = 'for n in 1 2 3 4 5 6 7 8; do /bin/true & done; wait'\nname = '{n}'\n[[step]]\nwait = '{n}'\n";
    let steps: String = (0..60).map(|number| step.replace("{n}", &format!("s{number}"))).collect();
    Project::default().scenario(&format!("credential.key.env = 'KEY'\n{steps}")).passes();
}
