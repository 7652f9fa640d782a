//! Where this process may create cgroups.
//!
//! They go below the caller's own cgroup, or as near to it as v2 allows, so that the caller's
//! limits still hold. cgroups-rs would put them at the top.

use std::fmt::Display;
use std::fs;
use std::path::{Path, PathBuf};

use cgroups_rs::fs::hierarchies::{self, Mountinfo};
use rustix::fs::{Access, access};

use super::LimitError;

const UNIFIED_MOUNTS: [&str; 2] = ["/sys/fs/cgroup", "/sys/fs/cgroup/unified"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Resource {
    Memory,
    Pids,
    Cpu,
}

impl Resource {
    fn controller(self) -> &'static str {
        match self {
            Self::Memory => "memory",
            Self::Pids => "pids",
            Self::Cpu => "cpu",
        }
    }

    pub(super) fn unenforceable(self, reason: impl Display) -> LimitError {
        let key = if self == Self::Cpu { "cpus" } else { self.controller() };
        LimitError::Unenforceable { key, reason: reason.to_string() }
    }
}

/// A cgroup whose children can limit `resources`.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct Home {
    pub path: PathBuf,
    pub v2: bool,
    pub resources: Vec<Resource>,
}

pub(super) struct Layout {
    /// The text of `/proc/self/cgroup`.
    membership: String,
    v1_mounts: Vec<Mountinfo>,
    v2_mount: Option<PathBuf>,
}

impl Layout {
    pub(super) fn of_this_process() -> Self {
        let mut unified = UNIFIED_MOUNTS.into_iter().map(PathBuf::from);
        Self {
            membership: fs::read_to_string("/proc/self/cgroup").unwrap_or_default(),
            v1_mounts: hierarchies::mountinfo_self(),
            v2_mount: unified.find(|mount| mount.join("cgroup.controllers").exists()),
        }
    }

    /// A controller is on v1 or on v2, and a hybrid host may have some on each.
    pub(super) fn homes(&self, resources: &[Resource]) -> Result<Vec<Home>, LimitError> {
        let mut homes: Vec<Home> = Vec::new();
        let mut on_v2 = Vec::new();
        for &resource in resources {
            match self.own_v1(resource) {
                Some(path) => match homes.iter_mut().find(|home| home.path == path) {
                    Some(shared) => shared.resources.push(resource),
                    None => homes.push(Home { path, v2: false, resources: vec![resource] }),
                },
                None => on_v2.push(resource),
            }
        }
        if let Some(&first) = on_v2.first() {
            let Some(path) = self.own_v2_and_above().find(|path| offers(path, &on_v2)) else {
                let lacking = |&resource: &Resource| {
                    !self.own_v2_and_above().any(|path| offers(&path, &[resource]))
                };
                let resource = on_v2.into_iter().find(lacking).unwrap_or(first);
                return Err(resource.unenforceable(format_args!(
                    "no cgroup that this user may write to offers the {} controller",
                    resource.controller()
                )));
            };
            homes.push(Home { path, v2: true, resources: on_v2 });
        }
        Ok(homes)
    }

    pub(super) fn possible_homes(&self) -> impl Iterator<Item = PathBuf> {
        let resources = [Resource::Memory, Resource::Pids, Resource::Cpu].into_iter();
        resources.filter_map(|resource| self.own_v1(resource)).chain(self.own_v2_and_above())
    }

    fn own_v1(&self, resource: Resource) -> Option<PathBuf> {
        let name = resource.controller();
        let own = self.own(|controllers| controllers.split(',').any(|listed| listed == name))?;
        let mut mounts = self.v1_mounts.iter().filter(|m| m.super_opts.iter().any(|o| o == name));
        mounts.find_map(|mount| {
            Some(mount.mount_point.join(own.strip_prefix(&mount.mount_root).ok()?))
        })
    }

    /// Nearest first. A v2 cgroup that holds processes, as ours does, cannot limit its children.
    fn own_v2_and_above(&self) -> impl Iterator<Item = PathBuf> {
        let own = self.own(str::is_empty).and_then(|own| own.strip_prefix("/").ok());
        let both = self.v2_mount.as_ref().zip(own.filter(|own| !own.starts_with("..")));
        both.into_iter().flat_map(|(mount, own)| own.ancestors().map(|path| mount.join(path)))
    }

    fn own(&self, controllers_fit: impl Fn(&str) -> bool) -> Option<&Path> {
        self.membership.lines().find_map(|line| {
            let (controllers, path) = line.split_once(':')?.1.split_once(':')?;
            controllers_fit(controllers).then_some(Path::new(path))
        })
    }
}

/// Whether we may move processes into children of a v2 cgroup that have these controllers.
fn offers(cgroup: &Path, resources: &[Resource]) -> bool {
    let control = cgroup.join("cgroup.subtree_control");
    let enabled = fs::read_to_string(&control).unwrap_or_default();
    let is_enabled = |name: &str| enabled.split_whitespace().any(|listed| listed == name);
    // Enabling `pids` or `cpu` where processes live would succeed, and make the subtree threaded.
    let may_enable = || {
        let is_top = !cgroup.join("cgroup.type").exists();
        is_top || fs::read(cgroup.join("cgroup.procs")).is_ok_and(|pids| pids.is_empty())
    };
    access(cgroup.join("cgroup.procs"), Access::WRITE_OK).is_ok()
        && resources.iter().map(|resource| resource.controller()).all(|name| {
            is_enabled(name) || may_enable() && fs::write(&control, format!("+{name}")).is_ok()
        })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn v1_mount(root: &str, point: &str, controllers: &str) -> Mountinfo {
        Mountinfo {
            mount_root: root.into(),
            mount_point: point.into(),
            fs_type: ("cgroup".into(), None),
            super_opts: controllers.split(',').map(String::from).collect(),
        }
    }

    #[test]
    fn v1_homes_are_the_callers_own_cgroups_also_in_a_container() {
        let layout = Layout {
            membership: "4:memory:/docker/abc/job\n3:cpuset:/\n2:cpu,pids:/ci\n0::/\n".into(),
            v1_mounts: vec![
                v1_mount("/docker/abc", "/m", "rw,memory"),
                v1_mount("/", "/c", "cpu,pids"),
            ],
            v2_mount: None,
        };
        let homes = layout.homes(&[Resource::Memory, Resource::Pids, Resource::Cpu]).unwrap();
        let homes: Vec<_> =
            homes.iter().map(|h| (h.path.to_str().unwrap(), h.resources.len())).collect();
        assert_eq!(homes, [("/m/job", 1), ("/c/ci", 2)]);
    }

    #[test]
    fn the_v2_home_is_the_nearest_cgroup_without_processes() {
        let mount = tempfile::tempdir().unwrap();
        for (cgroup, enabled, pids) in [("slice", "memory pids", ""), ("slice/scope", "", "42\n")] {
            let path = mount.path().join(cgroup);
            fs::create_dir(&path).unwrap();
            for (file, text) in [("subtree_control", enabled), ("procs", pids), ("type", "domain")]
            {
                fs::write(path.join(format!("cgroup.{file}")), text).unwrap();
            }
        }
        let layout = Layout {
            membership: "0::/slice/scope\n".into(),
            v1_mounts: Vec::new(),
            v2_mount: Some(mount.path().into()),
        };
        let home =
            Home { path: mount.path().join("slice"), v2: true, resources: vec![Resource::Pids] };
        assert_eq!(layout.homes(&[Resource::Pids]).unwrap(), [home]);
    }

    #[test]
    fn a_missing_controller_is_an_error_that_names_the_key() {
        let layout = Layout { membership: String::new(), v1_mounts: Vec::new(), v2_mount: None };
        let error = layout.homes(&[Resource::Cpu]).unwrap_err().to_string();
        assert!(error.starts_with("`cpus` cannot be enforced"), "{error}");
    }
}
