use std::collections::BTreeSet;
use std::fs;
use std::path::PathBuf;
use std::process::Command;

use rustix::process::Signal;

use super::engine::Engine;
use super::midway::{Midway, SECRETS, soon_none};
use super::{output_of, suite};
use crate::support::{Project, User, tool};

const KUBERNETES: [&str; 2] = ["--backend", "kubernetes"];

struct Cluster {
    engine: Engine,
    kubectl: PathBuf,
}

impl Cluster {
    fn kubectl(&self, args: &str) -> String {
        let mut command = Command::new(&self.kubectl);
        command
            .env("HOME", self.engine.path(""))
            .env("KUBECONFIG", self.engine.path("admin.kubeconfig"));
        output_of(command.args(args.split(' ')))
    }

    fn running_pods(&self) -> String {
        self.kubectl("get pods --field-selector status.phase=Running --output name")
    }

    fn load_carrier_image(&self, project: &Project) {
        project
            .backlot(&["image", "carrier", "carrier.tar"])
            .passes()
            .says("backlot.invalid/carrier:");
        let mut ctr = Command::new("ctr");
        ctr.arg("--address").arg(self.engine.path("engine.sock"));
        output_of(
            ctr.args(["--namespace", "k8s.io", "images", "import"])
                .arg(project.path("carrier.tar")),
        );
    }
}

/// One test, because a cluster takes long to start.
#[test]
fn a_cluster_carries_scenarios() {
    let Some(kubectl) = tool("kubernetes/bin/kubectl") else {
        return;
    };
    let Some(engine) = Engine::start("kubernetes", "/usr/bin/containerd".as_ref()) else {
        return;
    };
    let cluster = Cluster { engine, kubectl };
    let project =
        Project::of(User::Ordinary).env("KUBECONFIG", cluster.engine.path("user.kubeconfig"));
    cluster.engine.beside(|| {
        refusals_are_exit_3_with_the_remedy(&project);
        cluster.load_carrier_image(&project);
        suite::ends_as_expected(&project, "", &KUBERNETES);
        suite::a_sweep_finds_the_defect(&project, &KUBERNETES);
        output_of(crate::protocol::check(&project, "a_carrier_is_driven").arg("kubernetes"));
        assert_eq!(cluster.kubectl("get jobs --output name"), "");
        soon_none(|| cluster.running_pods());
        a_deleted_pod_costs_a_retry(&cluster, &project);
        soon_none(|| cluster.running_pods());
        a_killed_backlot_leaves_no_pod(&cluster, &project);
    });
}

fn refusals_are_exit_3_with_the_remedy(project: &Project) {
    project.file("a.scenario.toml", "[[step]]\nrun = 'true'");
    project.file("never-pull.yaml", "spec:\n  containers:\n    - imagePullPolicy: Never\n");
    let run = |flag| project.run(&["a.scenario.toml", "--backend=kubernetes", flag]);
    run("--pod-template=never-pull.yaml").exits(3).says("backlot image carrier");
    run("--kube-namespace=kube-system").exits(3).says("forbidden").says("pods/exec");
}

const MANY: &str = r#"
timeout = "10m"
[sandbox]
mounts = [{ from = "inputs", to = "/inputs" }]
[[step]]
run = "[ ${{ matrix.n }} != 20 ] || . /inputs/script"
[matrix]
"#;

fn a_deleted_pod_costs_a_retry(cluster: &Cluster, project: &Project) {
    // The first try of one scenario waits for ever. The next try will find another script.
    suite::make_large(project, "inputs");
    project.file("inputs/script", "sleep 601");
    project.file("many.scenario.toml", format!("{MANY}n = {:?}", Vec::from_iter(1..=200)));
    let mut run = Midway::start(project, &["many.scenario.toml", "--backend=kubernetes", "-j4"]);
    let pod = loop {
        match pod_that_waits(cluster) {
            Some(pod) => break pod,
            None if run.backlot.try_wait().unwrap().is_some() => panic!("{}", run.outcome()),
            None => std::thread::sleep(std::time::Duration::from_millis(100)),
        }
    };
    let shape = cluster.kubectl("get jobs --output jsonpath={..completionMode},{..parallelism}");
    assert_eq!(shape, "Indexed,4");
    project.file("inputs/script", "true");
    cluster.kubectl(&format!("delete pod --wait=false {pod}"));

    let outcome = run.outcome();
    let scenarios = outcome.passes().scenarios();
    let names: BTreeSet<_> = scenarios.iter().map(|scenario| scenario["name"].as_str()).collect();
    assert_eq!((names.len(), scenarios.len()), (200, 200));
}

/// The pod in whose cgroup the waiting step is.
fn pod_that_waits(cluster: &Cluster) -> Option<String> {
    let read = |path: PathBuf| fs::read_to_string(path).unwrap_or_default();
    let mut processes = fs::read_dir("/proc").unwrap().flatten().map(|entry| entry.path());
    let sleeper = processes.find(|process| read(process.join("cmdline")) == "sleep\x00601\0")?;
    let cgroups = read(sleeper.join("cgroup"));
    let pods =
        cluster.kubectl("get pods --output custom-columns=UID:.metadata.uid,NAME:.metadata.name");
    let mut pods = pods.lines().filter_map(|line| line.split_once(' '));
    pods.find(|(uid, _)| cgroups.contains(uid)).map(|(_, name)| name.trim().to_owned())
}

fn a_killed_backlot_leaves_no_pod(cluster: &Cluster, project: &Project) {
    let run = Midway::endless(project, &KUBERNETES);
    assert_ne!(cluster.running_pods(), "");
    run.signal(Signal::KILL);
    soon_none(|| cluster.running_pods());
    assert_eq!(cluster.kubectl("get jobs --output jsonpath={..ttlSecondsAfterFinished}"), "60");
    cluster.engine.assert_never_stored(&SECRETS);
}

#[test]
fn a_missing_cluster_is_exit_3_with_the_remedy() {
    let project = Project::default();
    project.file("a.scenario.toml", "[[step]]\nrun = 'true'");
    project.run(&KUBERNETES).exits(3).says("KUBECONFIG");
}
