//! `docker://`, against the reference registry on loopback.

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Child, Stdio};

use super::{prints, roots, sh};
use crate::carriers::suite;
use crate::support::{Project, User, missing};

const PROGRAM: &str = "/usr/bin/docker-registry";
const LOGIN: &str = "tester:open-sesame";
const HTPASSWD: &str = "tester:$2b$04$MsxEodw4hLq2RxceQjB0UOiaQsdeF4MC7yFND6pyw6RRvxVzXV9cC";
const SETTINGS: &str = "
version: 0.1
http: { addr: '127.0.0.1:0' }
storage: { filesystem: { rootdirectory: registry } }
auth: { htpasswd: { realm: test, path: htpasswd } }
";

struct Registry {
    server: Child,
    address: String,
}

impl Registry {
    fn start(project: &Project) -> Self {
        project.file("registry.yml", SETTINGS).file("htpasswd", HTPASSWD);
        let mut command = project.program("setpriv");
        command.args(["--pdeathsig", "KILL", PROGRAM, "serve", "registry.yml"]);
        let mut server = command.stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
        let mut log = BufReader::new(server.stderr.take().unwrap()).lines().map_while(Result::ok);
        let address = log.find_map(|line| {
            Some(line.split_once("listening on ")?.1.split_once('"')?.0.to_owned())
        });
        std::thread::spawn(|| log.count());
        Self { server, address: address.unwrap() }
    }
}

impl Drop for Registry {
    fn drop(&mut self) {
        self.server.kill().unwrap();
        self.server.wait().unwrap();
    }
}

#[test]
fn the_suite_runs_in_debian_pulled_with_a_stored_login() {
    if !Path::new(PROGRAM).exists() || !roots::have_tools() {
        return missing("docker-registry is not installed; run ci/test");
    }
    let project = Project::of(User::Ordinary);
    let Some(debian) = roots::debian(&project) else {
        return;
    };
    let registry = Registry::start(&project);
    let address = registry.address.clone();
    let name = format!("docker://{address}/team/root");
    let push = format!("--dest-tls-verify=false --dest-creds {LOGIN} --digestfile digest {name}:1");
    debian.publish(&push);

    let pull = |suffix: &str| project.backlot(&["image", "pull", &format!("{name}{suffix}")]);
    pull(":1").exits(3).says(&format!("docker login {address}"));
    let login = format!(r#"{{"auths":{{"{address}":{{"auth":"'$(printf {LOGIN} | base64)'"}}}}}}"#);
    sh(&project, &format!("mkdir ~/.docker; echo '{login}' >~/.docker/config.json"));
    pull(":2").exits(2).says("no such image");

    let by_tag = format!("image = '{name}:1'");
    suite::ends_as_expected(&project, &by_tag, &[]).says("layer 1 of 1");
    let by_digest = format!("image = '{name}@{}'", sh(&project, "cat digest"));

    // The tag moves. The cache follows only when told to, and the digest stays what it was.
    roots::one_static_program(&project).publish(&push);
    let which = "[ -e /etc/debian_version ] && echo debian || echo busybox";
    prints(&project, &by_tag, which, "debian\n");
    pull(":1").passes();
    prints(&project, &by_digest, which, "debian\n");
    drop(registry);
    prints(&project, &by_tag, which, "busybox\n");
}
