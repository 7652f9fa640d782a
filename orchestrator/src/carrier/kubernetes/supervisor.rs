//! Watches the Job, and opens a link to each of its pods as it starts.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::{Event, Pod};
use kube::api::{AttachParams, DeleteParams, ListParams, PostParams};
use kube::{Api, Client, ResourceExt};
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use super::Offer;
use super::manifest::{CONTAINER, Manifest};
use crate::carrier::inside::Role;
use crate::carrier::link::{Channel, Link, Log};
use crate::carrier::payload::EXECUTABLE;
use crate::carrier::protocol::SILENCE;

const POLL_EVERY: Duration = Duration::from_millis(500);
/// Long enough for a cluster to add a node.
const WITHOUT_A_POD: Duration = Duration::from_mins(10);
const REQUEST_WITHIN: Duration = Duration::from_secs(30);
/// How many Jobs may end, and how many pods may refuse, before the run gives up.
const SETBACKS: usize = 3;
const PIPE_BYTES: usize = 256 << 10;

/// Reasons for a container to wait that waiting does not cure.
const IMAGE_TROUBLE: [&str; 3] = ["ErrImageNeverPull", "ImagePullBackOff", "InvalidImageName"];

pub struct Supervisor {
    client: Client,
    manifest: Manifest,
    build: String,
    offers: mpsc::UnboundedSender<Offer>,
    job: String,
    submitted: usize,
    greeted: HashSet<String>,
    /// One task for each pod, for as long as its link lives.
    links: JoinSet<Result<(), String>>,
    /// Why pods gave no link, since the last one that did.
    refusals: Vec<String>,
    last_trouble: String,
}

impl Supervisor {
    pub fn new(
        client: Client,
        manifest: Manifest,
        build: String,
        offers: mpsc::UnboundedSender<Offer>,
    ) -> Self {
        Self {
            client,
            manifest,
            build,
            offers,
            job: String::new(),
            submitted: 0,
            greeted: HashSet::new(),
            links: JoinSet::new(),
            refusals: Vec::new(),
            last_trouble: "no pod was scheduled".into(),
        }
    }

    pub async fn submit(&mut self) -> Result<(), String> {
        let created = ask(self.jobs().create(&PostParams::default(), &self.manifest.job)).await;
        self.job =
            created.map_err(|error| format!("cannot create a Job: {error}\n{ACCESS}"))?.name_any();
        self.submitted += 1;
        Ok(())
    }

    pub async fn run(mut self, stop: CancellationToken) {
        if let Some(Err(reason)) = stop.run_until_cancelled(self.watch()).await {
            let _ = self.offers.send(Err(reason));
        }
        self.remove_job().await;
    }

    async fn watch(&mut self) -> Result<(), String> {
        let mut had_a_pod = Instant::now();
        loop {
            let ours = ListParams::default().labels(&format!("job-name={}", self.job));
            let pods = match ask(self.pods().list(&ours)).await {
                Ok(list) => list.items,
                Err(error) if self.greeted.is_empty() => {
                    return Err(format!("cannot list pods: {error}\n{ACCESS}"));
                }
                Err(_) => Vec::new(),
            };
            self.greet(&pods);
            if self.links.is_empty() {
                self.find_out_why(&pods).await?;
            } else {
                had_a_pod = Instant::now();
            }
            if had_a_pod.elapsed() > WITHOUT_A_POD {
                return Err(format!("no pod ran for {WITHOUT_A_POD:?}: {}", self.last_trouble));
            }
            tokio::time::sleep(POLL_EVERY).await;
        }
    }

    fn greet(&mut self, pods: &[Pod]) {
        while let Some(ended) = self.links.try_join_next() {
            match ended {
                Ok(Err(reason)) => self.refusals.push(reason),
                _ => self.refusals.clear(),
            }
        }
        let is_running = |pod: &&Pod| {
            pod.status.as_ref().and_then(|status| status.phase.as_deref()) == Some("Running")
        };
        for name in pods.iter().filter(is_running).map(ResourceExt::name_any) {
            if self.greeted.insert(name.clone()) {
                let (pods, build, offers) = (self.pods(), self.build.clone(), self.offers.clone());
                self.links.spawn(async move {
                    let link = open(&pods, &name, &build).await?;
                    let ended = link.ended().clone();
                    let _ = offers.send(Ok(link));
                    ended.cancelled().await;
                    Ok(())
                });
            }
        }
    }

    /// No pod is at work. Fails if none is going to be.
    async fn find_out_why(&mut self, pods: &[Pod]) -> Result<(), String> {
        if let Some(reason) = self.refusals.get(SETBACKS - 1) {
            return Err(reason.clone());
        }
        let containers =
            pods.iter().filter_map(|pod| pod.status.as_ref()?.container_statuses.as_ref()?.first());
        let mut waiting = containers
            .filter_map(|status| status.state.as_ref()?.waiting.as_ref()?.reason.as_deref());
        if waiting.any(|reason| IMAGE_TROUBLE.contains(&reason)) {
            return Err(format!(
                "the cluster cannot get the image {}\n\
                 Write it with `backlot image carrier FILE`, then load it on the nodes, or push it and pass --carrier-image.",
                self.manifest.image
            ));
        }
        if let Some(warning) = self.latest_warning().await {
            if warning.contains("PodSecurity") || warning.contains("denied the request") {
                return Err(format!("the cluster refuses the pods: {warning}\n{ACCESS}"));
            }
            self.last_trouble = warning;
        }
        if self.job_has_ended().await {
            if self.submitted == SETBACKS {
                return Err(format!(
                    "{SETBACKS} Jobs ended with scenarios left: {}",
                    self.last_trouble
                ));
            }
            self.remove_job().await;
            self.submit().await?;
        }
        Ok(())
    }

    /// Of the Job or its pods. Reading events is a permission that the caller may lack.
    async fn latest_warning(&self) -> Option<String> {
        let events: Api<Event> = Api::default_namespaced(self.client.clone());
        let warnings =
            ask(events.list(&ListParams::default().fields("type=Warning"))).await.ok()?;
        let is_ours = |event: &Event| {
            event.involved_object.name.as_ref().is_some_and(|name| name.starts_with(&self.job))
        };
        warnings.into_iter().rfind(is_ours)?.message
    }

    async fn job_has_ended(&self) -> bool {
        let Ok(job) = ask(self.jobs().get_opt(&self.job)).await else {
            return false;
        };
        job.is_none_or(|job| {
            let conditions = job.status.and_then(|status| status.conditions).unwrap_or_default();
            conditions.iter().any(|condition| ["Complete", "Failed"].contains(&&*condition.type_))
        })
    }

    async fn remove_job(&self) {
        // If this fails, the pods still end with their channels, and the Job then expires.
        let _ = ask(self.jobs().delete(&self.job, &DeleteParams::background())).await;
    }

    fn jobs(&self) -> Api<Job> {
        Api::default_namespaced(self.client.clone())
    }

    fn pods(&self) -> Api<Pod> {
        Api::default_namespaced(self.client.clone())
    }
}

const ACCESS: &str = "backlot needs to reach the cluster, to create, get and delete jobs, to list pods, \
                      to get and create pods/exec, and a namespace that admits privileged pods.";

async fn open(pods: &Api<Pod>, name: &str, build: &str) -> Result<Link, String> {
    let streams = AttachParams::default().container(CONTAINER).stdin(true);
    let streams = streams.max_stdin_buf_size(PIPE_BYTES).max_stdout_buf_size(PIPE_BYTES);
    let command = [EXECUTABLE.to_owned(), Role::Relay.argument()];
    let process = ask(pods.exec(name, command, &streams)).await;
    let mut process =
        process.map_err(|error| format!("cannot exec in the pod {name}: {error}\n{ACCESS}"))?;
    let streams = process.stdin().zip(process.stdout()).zip(process.stderr());
    let ((input, output), complaints) = streams.ok_or("the cluster gave no streams")?;
    let channel = Channel {
        input: Box::pin(input),
        output: Box::pin(output),
        log: Log::following(complaints),
        patience: SILENCE,
        remove: Box::pin(async move { drop(process) }),
    };
    Link::open(channel, build).await.map_err(|unfit| unfit.reason)
}

async fn ask<T>(request: impl Future<Output = kube::Result<T>>) -> Result<T, String> {
    match tokio::time::timeout(REQUEST_WITHIN, request).await {
        Ok(Ok(answer)) => Ok(answer),
        Ok(Err(kube::Error::Api(status))) => Err(status.message),
        Ok(Err(error)) => {
            let causes = std::iter::successors(Some(&error as &dyn std::error::Error), |cause| {
                cause.source()
            });
            Err(causes.last().map(ToString::to_string).unwrap_or_default())
        }
        Err(_) => Err("the cluster does not answer".into()),
    }
}
