//! The Job as the cluster gets it.

use std::fs;
use std::path::Path;

use k8s_openapi::api::batch::v1::Job;
use serde_json::{Value, json};

use crate::carrier::inside::Role;
use crate::carrier::payload::{EXECUTABLE, LABEL};

pub const CONTAINER: &str = "carrier";

/// These two remove what a killed backlot leaves, pods that never got a node included.
const DEADLINE_SECONDS: u32 = 6 * 60 * 60;
const KEPT_SECONDS: u32 = 60;

pub struct Manifest {
    pub image: String,
    pub job: Job,
}

impl Manifest {
    pub fn new(image: String, pods: usize, template_file: Option<&Path>) -> Result<Self, String> {
        let mut template = json!({
            "metadata": { "labels": { LABEL: "true" } },
            "spec": {
                "restartPolicy": "Never",
                "automountServiceAccountToken": false,
                "enableServiceLinks": false,
                "terminationGracePeriodSeconds": 1,
                "containers": [{
                    "name": CONTAINER,
                    "image": image,
                    "imagePullPolicy": "IfNotPresent",
                    "command": [EXECUTABLE, Role::Pod.argument()],
                    "terminationMessagePolicy": "FallbackToLogsOnError",
                    // Without a request, a pod is the first to be starved and to be evicted.
                    "resources": { "requests": { "cpu": "250m", "memory": "256Mi" } },
                    // Nothing less gives a pod both /dev/fuse and an unmasked /proc.
                    "securityContext": { "privileged": true, "runAsUser": 0 },
                }],
            },
        });
        let bad_template =
            |error: &dyn std::fmt::Display| format!("cannot use --pod-template: {error}");
        if let Some(path) = template_file {
            let text = fs::read_to_string(path).map_err(|error| bad_template(&error))?;
            let changes: Value =
                serde_saphyr::from_str(&text).map_err(|error| bad_template(&error))?;
            let is_known = |key: &String| key == "metadata" || key == "spec";
            if !changes.as_object().is_some_and(|keys| keys.keys().all(is_known)) {
                return Err(bad_template(&"its top-level keys can only be `metadata` and `spec`"));
            }
            merge(&mut template, changes);
        }
        let job = json!({
            "metadata": { "generateName": "backlot-", "labels": { LABEL: "true" } },
            "spec": {
                "completionMode": "Indexed",
                "completions": pods,
                "parallelism": pods,
                "backoffLimit": pods.saturating_mul(3),
                "activeDeadlineSeconds": DEADLINE_SECONDS,
                "ttlSecondsAfterFinished": KEPT_SECONDS,
                "template": template,
            },
        });
        let job = serde_json::from_value(job).map_err(|error| bad_template(&error))?;
        Ok(Self { image, job })
    }
}

/// Tables merge by key and lists by position, so `containers: [{ resources }]` adds to ours.
fn merge(base: &mut Value, changes: Value) {
    match (base, changes) {
        (Value::Object(base), Value::Object(changes)) => {
            for (key, change) in changes {
                merge(base.entry(key).or_insert(Value::Null), change);
            }
        }
        (Value::Array(base), Value::Array(changes)) => {
            base.resize(base.len().max(changes.len()), Value::Null);
            base.iter_mut().zip(changes).for_each(|(base, change)| merge(base, change));
        }
        (base, change) => *base = change,
    }
}
