//! `--backend kubernetes`: an Indexed Job whose pods each take one scenario after another.
//!
//! The channel is an `exec` into the pod, because a container's own output goes to the node's
//! logs. Nothing of a scenario is ever in an object of the cluster.

mod manifest;
mod supervisor;

use std::path::PathBuf;

use futures_util::future::BoxFuture;
use kube::config::KubeConfigOptions;
use kube::{Client, Config};
use tokio::sync::{Mutex, mpsc};
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

use super::Carrier;
use super::link::Link;
use super::payload::Payload;
use manifest::Manifest;
use supervisor::Supervisor;

#[derive(clap::Args, Clone, Debug)]
#[group(id = "kubernetes")]
#[command(next_help_heading = "With --backend kubernetes")]
pub struct Options {
    /// The name under which the cluster has the output of `backlot image carrier`
    #[arg(long, value_name = "NAME", env = "BACKLOT_CARRIER_IMAGE")]
    carrier_image: Option<String>,
    /// The kubeconfig's context [default: the current one]
    #[arg(long, value_name = "NAME", env = "BACKLOT_KUBE_CONTEXT")]
    kube_context: Option<String>,
    /// The namespace for the Job [default: the context's]
    #[arg(long, value_name = "NAME", env = "BACKLOT_KUBE_NAMESPACE")]
    kube_namespace: Option<String>,
    /// YAML or JSON to merge into the pods' template, for tolerations, resources and the like
    #[arg(long, value_name = "FILE", env = "BACKLOT_POD_TEMPLATE")]
    pod_template: Option<PathBuf>,
}

/// A pod that is ready for a scenario, or why none will come.
type Offer = Result<Link, String>;

pub struct Pods {
    offers: Mutex<mpsc::UnboundedReceiver<Offer>>,
    returns: mpsc::UnboundedSender<Offer>,
    stop: CancellationToken,
    supervisor: Mutex<JoinHandle<()>>,
}

impl Pods {
    pub async fn connect(
        options: &Options,
        payload: Payload,
        count: usize,
    ) -> Result<Self, String> {
        let image = options.carrier_image.clone().unwrap_or_else(|| payload.image_name());
        let manifest = Manifest::new(image, count, options.pod_template.as_deref())?;
        let (returns, offers) = mpsc::unbounded_channel();
        let mut supervisor =
            Supervisor::new(client(options).await?, manifest, payload.build, returns.clone());
        supervisor.submit().await?;
        let stop = CancellationToken::new();
        let supervisor = Mutex::new(tokio::spawn(supervisor.run(stop.clone())));
        Ok(Self { offers: Mutex::new(offers), returns, stop, supervisor })
    }
}

async fn client(options: &Options) -> Result<Client, String> {
    let unusable = |error: &dyn std::error::Error| {
        format!(
            "cannot find a cluster: {error}\nSet KUBECONFIG, or check that `kubectl get pods` works."
        )
    };
    let mut config = match options.kube_context.clone() {
        None => Config::infer().await.map_err(|error| unusable(&error))?,
        context => {
            Config::from_kubeconfig(&KubeConfigOptions { context, ..KubeConfigOptions::default() })
                .await
                .map_err(|error| unusable(&error))?
        }
    };
    if let Some(namespace) = &options.kube_namespace {
        config.default_namespace.clone_from(namespace);
    }
    Client::try_from(config).map_err(|error| unusable(&error))
}

impl Carrier for Pods {
    fn acquire(&self) -> BoxFuture<'_, Result<Link, String>> {
        Box::pin(async {
            let mut offers = self.offers.lock().await;
            loop {
                match offers.recv().await.ok_or("the Job has been removed")? {
                    Ok(link) if link.ended().is_cancelled() => {}
                    Ok(link) => return Ok(link),
                    Err(reason) => {
                        // The next scenario needs the same answer.
                        let _ = self.returns.send(Err(reason.clone()));
                        return Err(reason);
                    }
                }
            }
        })
    }

    fn release(&self, link: Link) -> BoxFuture<'_, ()> {
        let _ = self.returns.send(Ok(link));
        Box::pin(async {})
    }

    /// Clusters evict and preempt pods as a matter of course.
    fn attempts(&self) -> u32 {
        3
    }

    fn shut_down(&self) -> BoxFuture<'_, ()> {
        Box::pin(async {
            self.offers.lock().await.close();
            self.stop.cancel();
            let _ = (&mut *self.supervisor.lock().await).await;
        })
    }
}
