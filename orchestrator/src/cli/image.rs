//! `backlot image`: the cache of unpacked images.

use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use backlot_images::{Cache, CachedImage, ImageSource};
use indicatif::{HumanBytes, HumanDuration};

use crate::carrier::Payload;
use crate::exit::{Exit, Failure};

/// List, pull and prune cached images
#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// List the images in the cache
    #[command(visible_alias = "ls")]
    List,
    /// Fetch images now, or update a tag that has moved
    Pull {
        /// As in a scenario: docker://NAME, docker-daemon:NAME, docker-archive:PATH or oci:PATH
        #[arg(required = true, value_name = "IMAGE")]
        images: Vec<String>,
    },
    /// Remove the cached images that no run is using
    Prune {
        /// Keep those that were used in this many days
        #[arg(long, value_name = "DAYS", default_value_t = 0)]
        keep_days: u32,
    },
    /// Write the image that `--backend kubernetes` runs, and print its name
    Carrier {
        /// Becomes a tar file for `docker load`, `ctr images import`, `kind load` or `skopeo copy`
        file: PathBuf,
    },
}

pub fn run(args: Args) -> Result<Exit, Failure> {
    match args.action {
        Action::List => list(&cache()?),
        Action::Pull { images } => pull(&cache()?, &images),
        Action::Prune { keep_days } => prune(&cache()?, keep_days),
        Action::Carrier { file } => write_carrier(&file),
    }?;
    Ok(Exit::Passed)
}

fn cache() -> Result<Cache, Failure> {
    Cache::of_the_user().map_err(failure)
}

fn list(cache: &Cache) -> Result<(), Failure> {
    let mut images = cache.list();
    images.sort_by_key(|image| std::cmp::Reverse(image.last_used));
    say(&format!("{:12}  {:>11}  {:16}  SOURCE", "ID", "SIZE", "LAST USED"))?;
    for image in images {
        let (id, size) = (image.id.short(), HumanBytes(image.bytes).to_string());
        let used = format!("{} ago", HumanDuration(image.last_used.elapsed().unwrap_or_default()));
        say(&format!("{id}  {size:>11}  {used:16}  {}", names(&image)))?;
    }
    Ok(())
}

fn pull(cache: &Cache, images: &[String]) -> Result<(), Failure> {
    let here = std::path::absolute(Path::new(".")).map_err(Failure::engine)?;
    let sources = images.iter().map(|text| ImageSource::parse(text, &here));
    for source in sources.collect::<Result<Vec<_>, _>>().map_err(Failure::usage)? {
        let id = cache.pull(&source).map_err(failure)?;
        say(&format!("{source} is {id}"))?;
    }
    Ok(())
}

fn prune(cache: &Cache, keep_days: u32) -> Result<(), Failure> {
    let kept = Duration::from_hours(24) * keep_days;
    let cutoff = SystemTime::now().checked_sub(kept).unwrap_or(UNIX_EPOCH);
    let pruned = cache.prune(cutoff).map_err(failure)?;
    for (verdict, images) in [("removed", &pruned.removed), ("in use", &pruned.in_use)] {
        for image in images {
            say(&format!("{verdict}: {} {}", image.id.short(), names(image)))?;
        }
    }
    let freed = pruned.removed.iter().map(|image| image.bytes).sum();
    say(&format!("freed {}", HumanBytes(freed)))
}

fn write_carrier(file: &Path) -> Result<(), Failure> {
    let payload = Payload::of_this_build().map_err(Failure::engine)?;
    let written = File::create(file).and_then(|output| payload.write_image(output));
    written
        .map_err(|error| Failure::engine(format!("cannot write {}: {error}", file.display())))?;
    say(&payload.image_name())
}

fn names(image: &CachedImage) -> String {
    image.names.join(", ").replace(char::is_control, "?")
}

fn failure(error: backlot_images::Error) -> Failure {
    if error.is_usage() { Failure::usage(error) } else { Failure::engine(error) }
}

fn say(line: &str) -> Result<(), Failure> {
    match writeln!(io::stdout(), "{line}") {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(Failure::engine(error)),
        _ => Ok(()),
    }
}
