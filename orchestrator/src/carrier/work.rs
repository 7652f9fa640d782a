//! A job, packed for the way to a carrier.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::{fs, io};

use backlot_fakes::FakeSpec;
use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::run::Job;
use crate::scenario::Plan;

#[derive(Serialize, Deserialize)]
pub struct Work {
    /// JSON, since a scenario's tree needs a format that describes itself.
    job: Bytes,
    /// postcard, since it holds whole files.
    root: Bytes,
    /// Host files that the engine reads by their paths.
    files: Vec<(PathBuf, Bytes)>,
    /// A client gives it commands.
    pub is_driven: bool,
}

impl Work {
    pub fn pack(mut job: Job, plan: &Plan, is_driven: bool) -> io::Result<Self> {
        let root = postcard::to_stdvec(&std::mem::take(&mut job.root)).map_err(io::Error::other)?;
        let paths = plan.fakes.values().flat_map(FakeSpec::host_files).collect::<BTreeSet<_>>();
        let files = paths.into_iter().map(|path| Ok((path.clone(), fs::read(path)?.into())));
        Ok(Self {
            job: serde_json::to_vec(&job)?.into(),
            root: root.into(),
            is_driven,
            files: files.collect::<io::Result<_>>()?,
        })
    }

    /// Writes to the file system, so it is only for the inside of a carrier.
    pub fn unpack(self) -> io::Result<Job> {
        for (path, content) in self.files {
            fs::create_dir_all(path.with_file_name(""))?;
            fs::write(path, content)?;
        }
        let root = postcard::from_bytes(&self.root).map_err(io::Error::other)?;
        Ok(Job { root, ..serde_json::from_slice(&self.job)? })
    }
}
