//! `programs`: brings each one in with what it needs to run, under the paths that it has on the
//! host, because installations are full of absolute paths.

mod find;
mod install;
mod path;
mod python;
mod script;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

pub use find::find_program;

use crate::error::{During, Error, Result};
use crate::host::{MountTable, Trail, View};
use crate::image::Root;
use crate::linking::Runtime;
use crate::{Caller, Entry, Program, RootPlan};
use script::Interpreter;

pub(crate) struct Importer<'a> {
    caller: &'a Caller,
    view: &'a mut View,
    mounts: &'a MountTable,
    /// `None` for the host's own system.
    image: Option<&'a Root>,
    plan: &'a mut RootPlan,
    /// Programs that others look up on `PATH`, such as the `node` of an npm bin.
    helpers: Vec<Program>,
    seen: BTreeSet<PathBuf>,
}

impl<'a> Importer<'a> {
    pub fn new(
        caller: &'a Caller,
        view: &'a mut View,
        mounts: &'a MountTable,
        image: Option<&'a Root>,
        plan: &'a mut RootPlan,
    ) -> Self {
        Self { caller, view, mounts, image, plan, helpers: Vec::new(), seen: BTreeSet::new() }
    }

    pub fn import(mut self, declared: &[String]) -> Result<()> {
        // Of two programs with one name, the scenario's own comes after those of its `use` files.
        let located: Result<Vec<_>> = declared.iter().map(|text| self.locate(text)).collect();
        for program in located? {
            self.plan.programs.retain(|other| other.name != program.name);
            self.plan.programs.push(program.clone());
            if self.image.is_none_or(|image| !image.holds(&program.source)) {
                self.bring(&program.path)?;
            }
        }
        self.settle_path();
        Ok(())
    }

    /// An image's own program goes before the host's, unless a path says otherwise.
    fn locate(&self, text: &str) -> Result<Program> {
        let in_image = self.image.filter(|_| !text.contains('/')).and_then(|image| {
            let mut candidates = self.plan.path.iter().map(|folder| folder.join(text));
            candidates.find_map(|path| Some((image.resolve(&path)?, path)))
        });
        let (source, path) = match in_image {
            Some(found) => found,
            None => {
                let path = find::find(text, self.caller)?;
                (path.canonicalize().during("read", &path)?, path)
            }
        };
        let name = Path::new(text).file_name().unwrap_or_default();
        let name = name.to_string_lossy().into_owned();
        Ok(Program { name, path, source })
    }

    fn bring(&mut self, program: &Path) -> Result<()> {
        if !self.seen.insert(program.to_owned()) {
            return Ok(());
        }
        let Trail { links, end } = Trail::follow(program).during("read", program)?;
        let is_system = self.image.is_none() && end.starts_with("/usr") && self.view.covers(&end);
        self.show_file(program)?;
        let places = links.iter().map(|(place, _)| place).chain([&end]);
        for place in places.filter(|place| place.is_file()) {
            self.bring_installation(place)?;
        }
        match script::interpreter(&end) {
            Some(interpreter) => self.bring_interpreter(program, &end, interpreter),
            None if is_system => Ok(()),
            None => self.bring_libraries(&end),
        }
    }

    fn bring_interpreter(&mut self, program: &Path, file: &Path, line: Interpreter) -> Result<()> {
        let missing =
            |interpreter: String| Error::NoInterpreter { script: program.to_owned(), interpreter };
        if !self.image_has(&line.path) {
            if !line.path.is_file() || !line.path.is_absolute() {
                return Err(missing(line.path.to_string_lossy().escape_debug().to_string()));
            }
            self.bring(&line.path)?;
        }
        if let Some(name) = &line.looked_up {
            // An installation that is not on the caller's PATH still has its own interpreter.
            let beside = program.with_file_name(name).to_string_lossy().into_owned();
            let is_brought = self.bring_helper(name)? || self.bring_helper(&beside)?;
            if !is_brought {
                return Err(missing(name.escape_debug().to_string()));
            }
        } else if install::node_modules_of(file).is_some() {
            // pnpm and Yarn wrap each bin in a shell script that calls `node`.
            self.bring_helper("node")?;
        }
        if line.name().starts_with("python") {
            self.bring_user_site(file)?;
        }
        Ok(())
    }

    /// Returns whether the program exists.
    fn bring_helper(&mut self, text: &str) -> Result<bool> {
        if self.plan.programs.iter().any(|program| program.name == text) {
            return Ok(true);
        }
        let Ok(helper) = self.locate(text) else {
            return Ok(false);
        };
        self.helpers.push(helper.clone());
        if self.image.is_none_or(|image| !image.holds(&helper.source)) {
            self.bring(&helper.path)?;
        }
        Ok(true)
    }

    fn bring_libraries(&mut self, executable: &Path) -> Result<()> {
        // What is still missing then is left to the loader, which names it when the program starts.
        let (mut runtime, missing) = Runtime::of(executable, &[]);
        let search = &self.caller.library_path;
        if !missing.is_empty() && !search.is_empty() {
            runtime = Runtime::of(executable, search).0;
            let value = std::env::join_paths(search).unwrap_or_default();
            self.plan.env.push(("LD_LIBRARY_PATH".into(), value.to_string_lossy().into_owned()));
        }
        let libraries = runtime.libraries.into_iter().map(|library| library.path);
        for path in runtime.loader.into_iter().chain(libraries) {
            if !self.image_has(&path) {
                self.show_file(&path)?;
            }
        }
        Ok(())
    }

    fn show_file(&mut self, path: &Path) -> Result<()> {
        // A link of the host's, such as `/lib`, must not replace the image's folder of that name.
        let links = Trail::follow(path).during("read", path)?.links;
        let clashes = |image: &Root| links.iter().any(|(place, _)| image.has_folder(place));
        if !self.image.is_some_and(clashes) {
            return self.view.show_whole(path);
        }
        if self.plan.entries.iter().all(|entry| entry.path() != path) {
            self.plan.entries.push(Entry::host_file(path, path)?);
        }
        Ok(())
    }

    fn image_has(&self, path: &Path) -> bool {
        self.image.is_some_and(|image| image.resolve(path).is_some())
    }
}
