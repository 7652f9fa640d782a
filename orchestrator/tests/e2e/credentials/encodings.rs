//! What real encoders make of a key.

use std::collections::BTreeSet;
use std::path::Path;

use super::{KEY, assert_leaks, python};
use crate::support::{Outcome, Project, each_user, missing};

/// The names in `encoders.py`.
pub const SEEN: [&str; 24] = [
    "base64",
    "base64url",
    "mime",
    "hex",
    "json",
    "form",
    "repr",
    "yaml",
    "ldif",
    "literals",
    "continued",
    "xxd",
    "xxd -i",
    "hexdump",
    "hexdump -C",
    "od",
    "gzip",
    "zlib",
    "bzip2",
    "xz",
    "zstd",
    "zip",
    "zip-bzip2",
    "tar.xz",
];
pub const SEEN_IN_TEXT: [&str; 5] = ["plain", "url", "quoted-printable", "header", "fold"];
pub const CLOSED: [&str; 5] = ["lz4", "lzma", "zip-lzma", "zip-encrypted", "damaged"];

pub fn has_encoders() -> bool {
    let mut tools = ["brotli", "hexdump", "lz4", "xxd", "zip", "zstd"].into_iter();
    let absent = tools.find(|tool| !Path::new("/usr/bin").join(tool).exists());
    absent.inspect(|tool| missing(&format!("{tool} is not installed; run ci/test"))).is_none()
}

fn with_encoders(project: &Project, settings: &str, script: &str) -> Outcome {
    python(project, settings, &format!("{}\n{script}", include_str!("encoders.py")))
}

fn unscanned(outcome: &Outcome) -> BTreeSet<String> {
    let limits = outcome.findings().into_iter().filter(|finding| finding["check"] == "scan");
    limits.map(|finding| finding["subject"].as_str().unwrap().into()).collect()
}

#[test]
fn each_encoding_is_read_and_what_cannot_be_opened_is_a_limit() {
    if !has_encoders() {
        return;
    }
    let script = r#"
import struct
for name in SEEN | SEEN_IN_TEXT | CLOSED:
    open(name, "wb").write(encode(key, [name]))
for name in SEEN | SEEN_IN_TEXT:
    open("clean " + name, "wb").write(encode(key[::-1], [name]))
open("lz4 in tar", "wb").write(encode(key, ["lz4", "tar.xz"]))
open("page.br", "wb").write(tool("brotli")(encode(key, [])))
open("breton.br", "w").write("Demat")
open("7z", "wb").write(b"7z\xbc\xaf\x27\x1c\0\4" + struct.pack("<I", zlib.crc32(bytes(20))) + bytes(20))
open("rar", "wb").write(b"Rar!\x1a\x07\0\xcf\x90\x73\0\0\x0d\0" + bytes(6))
"#;
    let path = |name: &str| format!("/workspace/{name}");
    let seen = SEEN.into_iter().chain(SEEN_IN_TEXT).chain(["page.br"]);
    let leaks: Vec<_> = seen.map(|name| format!("file {}", path(name))).collect();
    let closed = CLOSED.into_iter().chain(["lz4 in tar", "7z", "rar"]).map(path);
    each_user(|project| {
        let outcome = with_encoders(&project, "", script);
        assert_leaks(&outcome, &leaks.iter().map(String::as_str).collect::<Vec<_>>());
        assert_eq!(unscanned(&outcome), closed.clone().collect(), "{outcome}");
    });
}

#[test]
fn a_body_is_read_through_its_content_encodings_and_masked() {
    if !has_encoders() {
        return;
    }
    let script = r#"
import http.client
def post(host, codings, body):
    connection = http.client.HTTPSConnection(host + ".example")
    connection.request("POST", "/", body, {"content-encoding": codings})
    connection.getresponse().read()

text, br = encode(key, []), tool("brotli")
post("br", "br", br(text))
post("stacked", "br, gzip", gzip.compress(br(text)))
packed = gzip.compress(text)
chunks = [packed[:40], packed[40:], b""]
post("s3", "gzip,aws-chunked", b"".join(b"%x\r\n%s\r\n" % (len(it), it) for it in chunks))
post("clean", "br", br(b"nothing"))
post("cut", "br", br(text)[:9])
post("unknown", "snappy", b"nothing")
"#;
    let fake = "[fake.api]\nkind = 'http'\nhosts = ['*.example']\nroutes = [{ path = '/', times = 'any' }]";
    let project = Project::default();
    let outcome = with_encoders(&project, fake, script);
    assert_leaks(&outcome, &["host br.example", "host stacked.example", "host s3.example"]);
    assert_eq!(unscanned(&outcome), ["cut.example", "unknown.example"].map(String::from).into());
    let mut contents = outcome.files().into_iter().map(|path| std::fs::read(path).unwrap());
    let label = "[brotli data that holds key]";
    assert!(contents.any(|content| String::from_utf8_lossy(&content).contains(label)));
}

#[test]
fn an_archive_among_the_inputs_is_no_limit_until_a_step_changes_it() {
    let project = Project::default();
    project.file("input/fixture.lz", b"LZIP\x01\x0c made up");
    let run = |script: &str| {
        project.scenario(&format!(
            "sandbox.mounts = [{{ from = 'input', to = '/data' }}]\ncredential.key.env = 'KEY'\n\
             [[step]]\nrun = '{script}'"
        ))
    };
    run("cat /data/fixture.lz >/dev/null").passes();
    run("echo more >> /data/fixture.lz").fails_with(&["limit"]).says("lzip");
}

#[test]
fn nested_encodings_are_masked_in_output() {
    let script = r#"echo "user:$KEY" | base64 -w0 | base64 -w0; echo .
        echo "$KEY" | gzip | base64 -w0; echo .; echo "$KEY" | od -An -tx1"#;
    let project = Project::default();
    let printed = project.backlot(&["exec", "--credential", "KEY", "--", "sh", "-c", script]);
    let stdout = &printed.exits(1).stdout;
    let labels = "[base64 data that holds KEY]";
    assert_eq!(stdout.matches(labels).count(), 2, "{stdout}");
    assert!(!stdout.contains("62 6c 74 5f"), "{stdout}");
}

#[test]
fn a_declared_use_in_a_script_excuses_that_command_alone() {
    let outcome = Project::default().scenario(
        &format!(
            r#"{KEY}
        [[step]]
        run = '''
        cat <<END >/dev/null
        it's a document
        END
        # Don't mind this.
        if A=1 /bin/true -H "x: ${{{{ credential.key }}}}" $NONE \
            ~/one 2>&1 >/dev/null; then /bin/true -H "x: $KEY" ~/two; fi
        /bin/true "$(/bin/echo ${{{{ credential.key }}}} | base64 -w0)" | cat
        timeout 9 sh -c '/bin/true inner ${{{{ credential.key }}}}; /bin/true other $KEY'
        for n in $(seq 70); do env /bin/true $n --key=${{{{ credential.key }}}}; done
        test -n "${{{{ credential.key }}}}" && /bin/true --token "$KEY"
        '''"#
        )
        .replace("\n        ", "\n"),
    );
    let leaks = [
        "argv /bin/true -H x: [credential:key] /home/user/two",
        "argv /bin/true other [credential:key]",
        "argv /bin/true --token [credential:key]",
    ];
    assert_leaks(&outcome, &leaks);
}
