//! Layers and the cache, on images that the tests write byte by byte.

use std::fs;
use std::io::Write;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use proptest::prelude::*;
use ruzstd::encoding::{CompressionLevel, compress_to_vec};
use serde_json::{Value, json};
use tar::EntryType;
use tempfile::TempDir;

use super::root::Confined;
use super::stream::Budget;
use super::{Cache, Digest, architecture, unpack};
use crate::{Error, ImageSource};

/// A layer from lines such as `etc/`, `etc/a=text`, `b->a` (symbolic) and `c=>etc/a` (hard).
fn layer(lines: &[impl AsRef<str>]) -> Vec<u8> {
    let mut builder = tar::Builder::new(Vec::new());
    for line in lines.iter().map(AsRef::as_ref) {
        let kinds =
            [("->", EntryType::Symlink), ("=>", EntryType::Link), ("=", EntryType::Regular)];
        let split = kinds.iter().find_map(|(mark, kind)| Some((line.split_once(mark)?, *kind)));
        let ((path, rest), kind) = split.unwrap_or(((line, ""), EntryType::Directory));
        let (content, target) = if kind.is_file() { (rest, "") } else { ("", rest) };
        let mut header = tar::Header::new_old();
        // Written raw: the builder's own setters refuse the paths that matter here.
        header.as_old_mut().name[..path.len()].copy_from_slice(path.as_bytes());
        header.as_old_mut().linkname[..target.len()].copy_from_slice(target.as_bytes());
        header.set_entry_type(kind);
        header.set_mode(0o4555);
        header.set_size(content.len() as u64);
        header.set_cksum();
        builder.append(&header, content.as_bytes()).unwrap();
    }
    builder.into_inner().unwrap()
}

/// Every path below `root`, with each file's text.
fn listing(root: &Path) -> Vec<String> {
    let (mut lines, mut pending) = (Vec::new(), crate::host::children(root));
    while let Some(path) = pending.pop() {
        let name = path.strip_prefix(root).unwrap().display();
        if let Ok(target) = fs::read_link(&path) {
            lines.push(format!("{name}->{}", target.display()));
        } else if path.is_dir() {
            lines.push(format!("{name}/"));
            pending.extend(crate::host::children(&path));
        } else {
            lines.push(format!("{name}={}", fs::read_to_string(&path).unwrap()));
        }
    }
    lines.sort();
    lines
}

struct Bench(TempDir);

impl Bench {
    fn new() -> Self {
        let bench = Self(TempDir::new().unwrap());
        fs::create_dir_all(bench.path("layout/blobs/sha256")).unwrap();
        bench
    }

    fn path(&self, relative: &str) -> PathBuf {
        self.0.path().join(relative)
    }

    fn blob(&self, bytes: &[u8]) -> Value {
        let digest = Digest::of(bytes);
        fs::write(self.path("layout/blobs/sha256").join(digest.hex()), bytes).unwrap();
        json!({ "digest": digest, "size": bytes.len() })
    }

    /// Writes a layout whose layers are `(archive, as stored)`.
    fn publish(&self, layers: &[(&[u8], &[u8])]) {
        let diff_ids: Vec<_> = layers.iter().map(|(plain, _)| Digest::of(plain)).collect();
        let config = json!({ "os": "linux", "architecture": architecture(), "rootfs": { "diff_ids": diff_ids } });
        let blobs: Vec<_> = layers.iter().map(|(_, stored)| self.blob(stored)).collect();
        let manifest =
            json!({ "config": self.blob(config.to_string().as_bytes()), "layers": blobs });
        let mut foreign = self.blob(b"{}");
        foreign["platform"] = json!({ "os": "linux", "architecture": "mips" });
        let index = json!({ "manifests": [foreign, self.blob(manifest.to_string().as_bytes())] });
        fs::write(self.path("layout/index.json"), index.to_string()).unwrap();
    }

    fn pull(&self) -> Result<PathBuf, Error> {
        let (cache, path) = (Cache::at(&self.path("cache")), self.path("layout"));
        Ok(cache.rootfs(&cache.pull(&ImageSource::Oci { path, name: None })?))
    }

    fn unpack(&self, layers: &[&[&str]]) -> Result<PathBuf, Error> {
        let layers: Vec<_> = layers.iter().map(|lines| layer(lines)).collect();
        self.publish(&layers.iter().map(|layer| (&**layer, &**layer)).collect::<Vec<_>>());
        self.pull()
    }
}

#[test]
fn whiteouts_remove_from_lower_layers_only() {
    let bench = Bench::new();
    let lower = ["gone=1", "tree/a/b=1", "opaque/old=1", "opaque/sub/old=1", "swap/x=1", "stays=1"];
    let upper = [
        ".wh.gone=",
        ".wh.tree=",
        "opaque/sub/new=2",
        "opaque/.wh..wh..opq=",
        "swap=2",
        "own=2",
        ".wh.own=",
    ];
    let root = bench.unpack(&[&lower, &upper]).unwrap();
    assert_eq!(
        listing(&root),
        ["opaque/", "opaque/sub/", "opaque/sub/new=2", "own=2", "stays=1", "swap=2"]
    );
}

#[test]
fn links_resolve_inside_the_image() {
    let bench = Bench::new();
    let root = bench
        .unpack(&[&["usr/bin/", "bin->/usr/bin"], &["bin/a=1", "b=>bin/a"], &["c=>b", "b=2"]])
        .unwrap();
    assert_eq!(listing(&root), ["b=2", "bin->/usr/bin", "c=1", "usr/", "usr/bin/", "usr/bin/a=1"]);
    let file = root.join("c").metadata().unwrap();
    assert_eq!((file.nlink(), file.mode() & 0o7777), (2, 0o555));
}

#[test]
fn gzip_and_zstd_may_come_in_several_frames() {
    let (first, second) = (layer(&["a=1"]), layer(&["b=2"]));
    let gzip = |bytes: &[u8]| {
        let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
        encoder.write_all(bytes).unwrap();
        encoder.finish().unwrap()
    };
    let zstd = |bytes: &[u8]| compress_to_vec(bytes, CompressionLevel::Fastest);
    let skippable = vec![0x50, 0x2a, 0x4d, 0x18, 2, 0, 0, 0, 9, 9];
    let gzipped = [gzip(&first[..300]), gzip(&first[300..])].concat();
    let chunked =
        [zstd(&second[..300]), skippable.clone(), zstd(&second[300..]), skippable].concat();
    let bench = Bench::new();
    bench.publish(&[(&first, &gzipped), (&second, &chunked)]);
    assert_eq!(listing(&bench.pull().unwrap()), ["a=1", "b=2"]);
}

#[test]
fn a_layer_with_another_digest_is_refused_and_nothing_is_kept() {
    let (right, wrong) = (layer(&["a=1"]), layer(&["a=2"]));
    let bench = Bench::new();
    // The manifest vouches for the wrong layer, the configuration does not.
    bench.publish(&[(&right, &wrong)]);
    assert!(bench.pull().unwrap_err().to_string().contains("damaged"));
    // The configuration vouches for it, the manifest does not.
    bench.publish(&[(&wrong, &right)]);
    fs::write(bench.path("layout/blobs/sha256").join(Digest::of(&right).hex()), &wrong).unwrap();
    assert!(bench.pull().unwrap_err().to_string().contains("damaged"));
    assert!(Cache::at(&bench.path("cache")).list().is_empty());
    assert!(listing(&bench.path("cache/v1/partial")).is_empty());
}

#[test]
fn oversized_headers_are_refused() {
    let mut builder = tar::Builder::new(Vec::new());
    builder.append_pax_extensions([("comment", &*vec![b'x'; 2 << 20])]).unwrap();
    let layer = [&builder.get_ref()[..], &layer(&["a=1"])].concat();
    let bench = Bench::new();
    bench.publish(&[(&layer, &layer)]);
    assert!(bench.pull().unwrap_err().to_string().contains("1 MiB of headers"));
}

#[test]
fn an_image_in_use_is_not_pruned() {
    let bench = Bench::new();
    let root = bench.unpack(&[&["a=1"]]).unwrap();
    let pruned = Cache::at(&bench.path("cache")).prune(std::time::SystemTime::now()).unwrap();
    assert_eq!((pruned.removed.len(), pruned.in_use.len()), (0, 1));
    assert_eq!(listing(&root), ["a=1"]);
}

/// Entries that aim at the test's own `outside` folder; `@` stands for its absolute path.
fn hostile_entry() -> impl Strategy<Value = String> {
    let names = [
        "a",
        "a/x",
        "a/new/x",
        "b",
        "b/x",
        "a/.wh.x",
        "a/.wh..wh..opq",
        ".wh...",
        "../outside/x",
        "@/x",
    ];
    let targets = ["@", "@/x", "../outside", "../outside/x", "a", "a/x", "b", ".."];
    let marks = prop::sample::select(vec!["->", "->", "=>", "=", ""]);
    (prop::sample::select(names.to_vec()), marks, prop::sample::select(targets.to_vec())).prop_map(
        |(name, mark, target)| {
            if mark.is_empty() { name.into() } else { format!("{name}{mark}{target}") }
        },
    )
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 400,
        rng_seed: prop::test_runner::RngSeed::Fixed(7),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn a_layer_never_touches_what_lies_outside(entries in prop::collection::vec(hostile_entry(), 2..12)) {
        let base = TempDir::new().unwrap();
        let (root, outside) = (base.path().join("root"), base.path().join("outside"));
        fs::create_dir(&root).unwrap();
        fs::create_dir(&outside).unwrap();
        fs::write(outside.join("x"), "mine").unwrap();
        let state = || [&outside, &outside.join("x")].map(|path| {
            let found = path.metadata().unwrap();
            (found.mode(), found.nlink(), found.mtime())
        });
        let before = state();

        // One layer for each entry, so that a refused entry does not shield those after it.
        for entry in entries {
            let layer = layer(&[entry.replace('@', outside.to_str().unwrap())]);
            let _ = unpack::apply(&*layer, &Confined::to(&root).unwrap(), &Budget::new(1 << 20, ""));
        }
        prop_assert_eq!(listing(&outside), ["x=mine"]);
        prop_assert_eq!(state(), before);
    }
}
