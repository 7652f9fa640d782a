//! `--backend docker`: one container for each scenario, on Docker or Podman.

use std::collections::HashMap;
use std::io;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use backlot_images::{connect_to_docker, explain_docker_error};
use bollard::Docker;
use bollard::container::LogOutput;
use bollard::models::{ContainerCreateBody, DeviceMapping, HostConfig, HostConfigLogConfig};
use bollard::query_parameters::{
    AttachContainerOptionsBuilder, ImportImageOptionsBuilder, ListContainersOptionsBuilder,
    RemoveContainerOptionsBuilder, WaitContainerOptionsBuilder,
};
use bytes::Bytes;
use futures_util::future::BoxFuture;
use futures_util::{FutureExt, StreamExt, TryStreamExt};
use tokio_util::io::StreamReader;

use super::Carrier;
use super::inside::Role;
use super::link::{Channel, Link, Log};
use super::payload::{LABEL, Payload};
use super::protocol::SILENCE;

/// Only for becoming `nobody`, which the carrier does before it reads a scenario.
const CAPABILITIES: [&str; 2] = ["SETUID", "SETGID"];
/// For hosts that keep user namespaces from ordinary users.
const MORE_CAPABILITIES: [&str; 2] = ["SYS_ADMIN", "SYS_CHROOT"];
/// No live run takes this long from creating a container to starting it.
const ABANDONED_AFTER: Duration = Duration::from_mins(10);

pub struct Containers {
    docker: Docker,
    image: String,
    build: String,
    is_podman: bool,
    needs_privilege: AtomicBool,
}

impl Containers {
    pub async fn connect(payload: Payload) -> Result<Self, String> {
        let docker = connect_to_docker().await?;
        let components = docker.version().await.map_err(failed("name its version"))?.components;
        let containers = Self {
            is_podman: components.iter().flatten().any(|part| part.name.starts_with("Podman")),
            image: payload.image_name(),
            build: payload.build.clone(),
            needs_privilege: AtomicBool::new(false),
            docker,
        };
        if containers.docker.inspect_image(&containers.image).await.is_err() {
            containers.load_image(payload).await?;
        }
        containers.remove_abandoned().await;
        Ok(containers)
    }

    async fn load_image(&self, payload: Payload) -> Result<(), String> {
        let build = move || {
            let mut image = Vec::new();
            payload.write_image(&mut image).map(|()| image)
        };
        let built = async { tokio::task::spawn_blocking(build).await? };
        let image =
            built.await.map_err(|error| format!("cannot build the carrier image: {error}"))?;
        let options = ImportImageOptionsBuilder::new().quiet(true).build();
        let progress = self.docker.import_image(options, bollard::body_full(image.into()), None);
        progress.try_for_each(async |_| Ok(())).await.map_err(failed("load the carrier image"))
    }

    /// An engine removes a container when it exits, but keeps one that was never started.
    async fn remove_abandoned(&self) {
        let filters = HashMap::from([("label", vec![LABEL]), ("status", vec!["created"])]);
        let options = ListContainersOptionsBuilder::new().all(true).filters(&filters).build();
        let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
        let cutoff = now.saturating_sub(ABANDONED_AFTER).as_secs().cast_signed();
        for container in self.docker.list_containers(Some(options)).await.unwrap_or_default() {
            if let Some(id) = container.id.filter(|_| container.created < Some(cutoff)) {
                remove(self.docker.clone(), id).await;
            }
        }
    }

    fn specification(&self, is_privileged: bool) -> ContainerCreateBody {
        let strings =
            |words: &[&str]| words.iter().map(|&word| word.to_owned()).collect::<Vec<_>>();
        let more: &[&str] = if is_privileged { &MORE_CAPABILITIES } else { &[] };
        // The default profiles forbid namespaces and mounts, and a fresh /proc can be mounted
        // only while nothing in the container's own is masked.
        let mut security = strings(&[
            "no-new-privileges",
            "seccomp=unconfined",
            "apparmor=unconfined",
            "label=disable",
        ]);
        security.extend(self.is_podman.then(|| "unmask=ALL".to_owned()));
        let host_config = HostConfig {
            auto_remove: Some(true),
            network_mode: Some("none".into()),
            readonly_rootfs: Some(true),
            cap_drop: Some(strings(&["ALL"])),
            cap_add: Some(strings(&[&CAPABILITIES, more].concat())),
            security_opt: Some(security),
            masked_paths: Some(Vec::new()),
            readonly_paths: Some(Vec::new()),
            devices: Some(vec![DeviceMapping {
                path_on_host: Some("/dev/fuse".into()),
                path_in_container: Some("/dev/fuse".into()),
                cgroup_permissions: Some("rw".into()),
            }]),
            // The channel is the container's stdout.
            log_config: Some(HostConfigLogConfig { typ: Some("none".into()), config: None }),
            // The carrier has to be process 1, whatever the engine's default.
            init: Some(false),
            ..HostConfig::default()
        };
        ContainerCreateBody {
            image: Some(self.image.clone()),
            cmd: Some(vec![Role::Container.argument()]),
            labels: Some(HashMap::from([(LABEL.to_owned(), self.build.clone())])),
            attach_stdin: Some(true),
            attach_stdout: Some(true),
            attach_stderr: Some(true),
            open_stdin: Some(true),
            // So that stdin ends when backlot does, however that happens.
            stdin_once: Some(true),
            host_config: Some(host_config),
            ..ContainerCreateBody::default()
        }
    }

    async fn start(&self, is_privileged: bool) -> Result<Channel, String> {
        let created = self.docker.create_container(None, self.specification(is_privileged)).await;
        let id = created.map_err(failed("create a container"))?.id;
        let remove = remove(self.docker.clone(), id.clone()).boxed();
        let streams =
            AttachContainerOptionsBuilder::new().stream(true).stdin(true).stdout(true).stderr(true);
        let started = async {
            let attached = self.docker.attach_container(&id, Some(streams.build())).await?;
            self.docker.start_container(&id, None).await.map(|()| attached)
        };
        let attached = match started.await {
            Ok(attached) => attached,
            Err(error) => {
                remove.await;
                return Err(failed("start a container")(error));
            }
        };
        let log = Log::default();
        let complaints = log.clone();
        let output = attached.output.map_err(io::Error::other).map_ok(move |piece| match piece {
            LogOutput::StdOut { message } => message,
            other => {
                complaints.push(other.as_ref());
                Bytes::new()
            }
        });
        let output = Box::pin(StreamReader::new(output));
        Ok(Channel { input: attached.input, output, log, patience: SILENCE, remove })
    }
}

impl Carrier for Containers {
    fn acquire(&self) -> BoxFuture<'_, Result<Link, String>> {
        Box::pin(async {
            loop {
                let is_privileged = self.needs_privilege.load(Ordering::Relaxed);
                match Link::open(self.start(is_privileged).await?, &self.build).await {
                    Err(unfit) if unfit.needs_privilege && !is_privileged => {
                        self.needs_privilege.store(true, Ordering::Relaxed);
                    }
                    opened => return opened.map_err(|unfit| unfit.reason),
                }
            }
        })
    }
}

async fn remove(docker: Docker, id: String) {
    let options = RemoveContainerOptionsBuilder::new().force(true).build();
    if docker.remove_container(&id, Some(options)).await.is_err() {
        // The engine is already at it, or done.
        let options = WaitContainerOptionsBuilder::new().condition("removed").build();
        let mut removal = docker.wait_container(&id, Some(options));
        let _ = tokio::time::timeout(Duration::from_secs(10), removal.next()).await;
    }
}

fn failed(action: &str) -> impl Fn(bollard::errors::Error) -> String {
    move |error| format!("the container engine cannot {action}: {}", explain_docker_error(&error))
}
