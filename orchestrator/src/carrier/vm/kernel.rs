//! Finds a kernel and the modules that a guest needs.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

/// One that is not found is taken to be built in; the guest says so if it is not.
const MODULES: [&str; 14] = [
    "drivers/virtio/virtio_ring",
    "drivers/virtio/virtio",
    "drivers/virtio/virtio_pci_modern_dev",
    "drivers/virtio/virtio_pci_legacy_dev",
    "drivers/virtio/virtio_pci",
    "drivers/char/virtio_console",
    "drivers/net/veth",
    "fs/binfmt_script",
    "fs/fuse/fuse",
    "fs/overlayfs/overlay",
    "lib/crc-ccitt",
    "net/unix/unix",
    "net/ipv6/ipv6",
    "net/packet/af_packet",
];

pub struct Kernel {
    pub image: PathBuf,
    pub modules: Vec<PathBuf>,
}

impl Kernel {
    pub fn find(image: Option<&Path>, modules: Option<&Path>) -> Result<Self, String> {
        let image = image.map_or_else(running, Path::to_owned);
        let image = File::open(&image).and_then(|_| fs::canonicalize(&image)).map_err(|error| {
            format!(
                "cannot read the kernel {}: {error}\nName a readable one with --vm-kernel.",
                image.display()
            )
        })?;
        if let Some(folder) = modules.filter(|folder| !folder.join("kernel").is_dir()) {
            return Err(format!(
                "{} holds no modules; name a folder such as /lib/modules/VERSION",
                folder.display()
            ));
        }
        let folder = modules.map(Path::to_owned).or_else(|| modules_beside(&image));
        let modules = MODULES.iter().filter_map(|module| {
            let stem = folder.as_ref()?.join("kernel").join(module);
            let files =
                ["ko", "ko.zst", "ko.xz", "ko.gz"].map(|ending| stem.with_extension(ending));
            files.into_iter().find(|file| file.exists())
        });
        Ok(Self { modules: modules.collect(), image })
    }
}

fn running() -> PathBuf {
    let release = rustix::system::uname().release().to_string_lossy().into_owned();
    let with_modules = PathBuf::from(format!("/usr/lib/modules/{release}/vmlinuz"));
    if with_modules.exists() { with_modules } else { format!("/boot/vmlinuz-{release}").into() }
}

/// Covers an installed kernel, an unpacked package, and a copy of the host's kept elsewhere.
fn modules_beside(image: &Path) -> Option<PathBuf> {
    let folder = image.parent()?;
    let name = image.file_name()?.to_str()?;
    let version = name.split_once('-').map_or("", |(_, version)| version);
    let roots =
        [folder.join("../lib/modules"), folder.join("../usr/lib/modules"), "/lib/modules".into()];
    let mut candidates =
        roots.into_iter().map(|root| root.join(version)).chain([folder.to_owned()]);
    candidates.find(|candidate| candidate.join("kernel").is_dir())
}
