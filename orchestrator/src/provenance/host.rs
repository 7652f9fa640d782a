//! Facts about what came from the caller's machine: the image, the inputs and the programs.

use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::LazyLock;

use backlot_images::{Entry, ImageSource, RootPlan};

use super::digest::{self, Listing, Outcome};
use super::{Fact, Gap, WhatRan, version};
use crate::scenario::{FileContent, Plan};

/// The first words of the facts that [`describe`] sets.
pub(super) const KINDS: [&str; 3] = ["image", "input", "program"];

pub(super) fn describe(what_ran: &mut WhatRan, plan: &Plan, root: &RootPlan) {
    what_ran.set("image", Fact::configured(plan.sandbox.image.to_string()));
    for file in &plan.files {
        if let FileContent::From(source) = &file.content {
            what_ran.set(
                format!("input.{}", file.path.display()),
                Fact::attempted(digest::of_file(source)),
            );
        }
    }
    let no_digest = || Fact::missing(Gap::NotApplicable, "the root is made of host folders");
    what_ran.set("image.digest", root.image_id.as_ref().map_or_else(no_digest, Fact::observed));
    if plan.sandbox.image == ImageSource::Host {
        static SYSTEM: LazyLock<Outcome> = LazyLock::new(operating_system);
        what_ran.set("image.os", Fact::attempted(SYSTEM.clone()));
    }
    for mount in &plan.sandbox.mounts {
        what_ran.set(
            format!("input.{}", mount.to.display()),
            Fact::attempted(mounted(&mount.to, root)),
        );
    }
    for program in &root.programs {
        let mut set = |part, fact| what_ran.set(format!("program.{}.{part}", program.name), fact);
        set("path", Fact::observed(program.path.to_string_lossy()));
        set("digest", Fact::attempted(digest::of_file(&program.source)));
        set("version", Fact::attempted(version::of(&program.source)));
    }
}

/// Hashes what the sandbox was given at `to`, so that excluded files have no part in it.
fn mounted(to: &Path, root: &RootPlan) -> Outcome {
    let below =
        root.entries.iter().filter_map(|entry| Some((entry.path().strip_prefix(to).ok()?, entry)));
    let mut entries: Vec<_> =
        below.filter(|(relative, _)| !digest::is_bookkeeping(relative)).collect();
    entries.sort_by_key(|(relative, _)| *relative);
    let mut listing = Listing::new();
    for (relative, entry) in entries {
        match entry {
            Entry::Dir { .. } => listing.add(relative, ""),
            Entry::File { content, .. } => listing.add(relative, content),
            Entry::Symlink { target, .. } => listing.add(relative, target.as_os_str().as_bytes()),
            Entry::HostFile { source, .. } => listing.add(relative, digest::of_file(source)?),
            Entry::Overlay { source, hidden, .. } => {
                listing.add(relative, digest::of_folder(source, hidden)?)
            }
        }
    }
    Ok(listing.finish())
}

fn operating_system() -> Outcome {
    let text = fs::read_to_string("/etc/os-release").unwrap_or_default();
    let name = text.lines().find_map(|line| line.strip_prefix("PRETTY_NAME="));
    name.map(|name| name.trim_matches('"').to_owned())
        .ok_or_else(|| "/etc/os-release does not name it".into())
}
