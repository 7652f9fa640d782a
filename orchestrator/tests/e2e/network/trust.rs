use std::path::Path;

use super::{subjects, with_api};
use crate::support::{Project, each_user, missing, tool};

fn is_installed(program: &str) -> bool {
    let is_there = Path::new("/usr/bin").join(program).exists();
    if !is_there {
        missing(&format!("{program} is not installed; run ci/test"));
    }
    is_there
}

#[test]
fn curl_and_openssl_trust_the_ca_through_each_system_store_alone() {
    each_user(|project| {
        let rest = r#"
[[step]]
run = '''
set -e
env -i curl -sS https://api.example.com/hello
verify() {
  env -i openssl s_client -connect api.example.com:443 -verify_hostname api.example.com \
    -x509_strict -verify_return_error -no-CAstore "$@" < /dev/null
}
verify -no-CAfile -CApath /etc/ssl/certs
verify -no-CApath -CAfile /etc/pki/tls/certs/ca-bundle.crt
verify -no-CApath -CAfile /etc/ssl/cert.pem
'''
"#;
        with_api(&project, rest).passes();
    });
}

#[test]
fn requests_and_httpx_trust_the_ca() {
    let Some(sdks) = tool("sdks/bin") else { return };
    each_user(|project| {
        let rest = r#"
[sandbox]
programs = ["python"]

[[step]]
run = ["python", "-c", """
import httpx, requests
print(requests.get('https://api.example.com/hello').text)
print(httpx.get('https://api.example.com/hello').text)
"""]
stdout = { contains = "hello, world", count = 2 }
"#;
        with_api(&project.on_path(&sdks), rest).passes();
    });
}

const FETCH: &str = r#"
[sandbox]
programs = ["node"]

[[step]]
run = ["node", "-e", """
fetch('https://api.example.com/hello').then(it => it.text()).then(console.log, () => console.log('failed'))
"""]
"#;

#[test]
fn nodes_fetch_trusts_the_ca() {
    if is_installed("node") {
        each_user(|project| {
            with_api(&project, &format!("{FETCH}stdout = 'hello, world'")).passes();
        });
    }
}

#[test]
fn java_trusts_the_ca() {
    if !is_installed("javac") {
        return;
    }
    let source = r#"
class Hello {
    public static void main(String[] arguments) throws Exception {
        java.net.URI.create("https://api.example.com/hello").toURL().openStream().transferTo(System.out);
    }
}"#;
    each_user(|project| {
        let rest = r#"
[sandbox]
programs = ["java"]

[files]
"Hello.java" = { from = "Hello.java" }

[[step]]
run = ["java", "-XX:TieredStopAtLevel=1", "Hello.java"]
stdout = "hello, world"
"#;
        with_api(project.file("Hello.java", source), rest).passes();
    });
}

#[test]
fn a_client_that_refuses_the_ca_with_an_alert_is_named_with_the_host() {
    each_user(|project| {
        let rest = r#"
[files]
"roots.pem" = { from = "scenarios/trust/own-roots/roots.pem" }

[[step]]
run = "curl -s https://api.example.com/hello"

[[step]]
run = "env -i curl -s --cacert roots.pem --capath /nowhere https://api.example.com/hello"
exit = 60
"#;
        let outcome = with_api(project.copy_examples(), rest);
        outcome.fails_with(&["untrusted-ca"]);
        assert_eq!(subjects(&outcome, "untrusted-ca"), ["api.example.com"]);
    });
}

#[test]
fn a_client_that_refuses_the_ca_in_silence_is_named_too() {
    if is_installed("node") {
        let own_roots =
            "env = { NODE_EXTRA_CA_CERTS = '', SSL_CERT_FILE = '/none', SSL_CERT_DIR = '/none' }";
        let outcome =
            with_api(&Project::default(), &format!("{FETCH}{own_roots}\nstdout = 'failed'"));
        outcome.fails_with(&["untrusted-ca"]);
        assert_eq!(subjects(&outcome, "untrusted-ca"), ["api.example.com"]);
    }
}
