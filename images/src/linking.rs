//! What a dynamically linked executable needs to start. Files are read, never run.

use std::env;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use elf::abi;
use elf::dynamic::DynamicTable;
use elf::endian::AnyEndian;
use elf::file::{Class, FileHeader, parse_ident};
use elf::segment::{ProgramHeader, SegmentTable};

use crate::Caller;
use crate::error::{During, Error, Result};

/// No table or string that is read here is longer in a real file.
const MAX_READ: u64 = 64 << 10;
const DEFAULT_FOLDERS: [&str; 5] = ["/lib64", "/usr/lib64", "/lib", "/usr/lib", "/usr/local/lib"];

/// An executable and everything that it loads as it starts.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Runtime {
    pub executable: PathBuf,
    /// The path that the executable asks the kernel for. `None` if it is linked statically.
    pub loader: Option<PathBuf>,
    pub libraries: Vec<Library>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Library {
    /// The name that the loader looks for.
    pub name: String,
    /// Where the host has it; often a link.
    pub path: PathBuf,
}

/// What backlot itself needs to start in any root file system.
pub fn own_runtime() -> Result<Runtime> {
    let executable = env::current_exe().during("find", "/proc/self/exe")?;
    let (runtime, missing) = Runtime::of(&executable, &Caller::current().library_path);
    match missing.into_iter().next() {
        Some(name) => Err(Error::NoLibrary { program: executable, name }),
        None => Ok(runtime),
    }
}

impl Runtime {
    /// Also returns the names that were not found. Only a dynamic executable needs anything.
    pub(crate) fn of(executable: &Path, search: &[PathBuf]) -> (Self, Vec<String>) {
        let mut missing = Vec::new();
        let mut runtime =
            Self { executable: executable.to_owned(), loader: None, libraries: Vec::new() };
        let Some(main) = Object::read(executable) else {
            return (runtime, missing);
        };
        runtime.loader.clone_from(&main.loader);
        let inherited = [search, &main.search].concat();
        let mut pending = vec![main];
        while let Some(object) = pending.pop() {
            for name in &object.needed {
                if runtime.has(name) {
                    continue;
                }
                let name = name.clone();
                match object.find(&name, &inherited) {
                    Some((path, library)) => {
                        runtime.libraries.push(Library { name, path });
                        pending.push(library);
                    }
                    None => missing.push(name),
                }
            }
        }
        (runtime, missing)
    }

    fn has(&self, name: &str) -> bool {
        // musl's loader is also its C library.
        let loader = self.loader.as_deref().and_then(Path::file_name);
        let is_musl = loader.is_some_and(|name| name.as_bytes().starts_with(b"ld-musl"));
        loader == Some(OsStr::new(name))
            || is_musl && name.starts_with("libc.")
            || self.libraries.iter().any(|library| library.name == name)
    }
}

/// The linking instructions of one ELF file.
struct Object {
    machine: (Class, u16),
    loader: Option<PathBuf>,
    needed: Vec<String>,
    search: Vec<PathBuf>,
}

impl Object {
    fn read(path: &Path) -> Option<Self> {
        let file = File::open(path).ok()?;
        let start = read_at(&file, 0, 64)?;
        let (ident, tail) = start.split_at_checked(abi::EI_NIDENT)?;
        let header = FileHeader::parse_tail(parse_ident::<AnyEndian>(ident).ok()?, tail).ok()?;
        let length = u64::from(header.e_phnum) * u64::from(header.e_phentsize);
        let table = read_at(&file, header.e_phoff, length)?;
        let segments = SegmentTable::new(header.endianness, header.class, &table);
        let segment = |kind| segments.iter().find(|segment| segment.p_type == kind);

        let dynamic = segment(abi::PT_DYNAMIC)?;
        let dynamic = read_at(&file, dynamic.p_offset, dynamic.p_filesz)?;
        let dynamic = DynamicTable::new(header.endianness, header.class, &dynamic);
        let values = |tag| {
            let matching = dynamic.iter().filter(move |entry| entry.d_tag == tag);
            matching.map(|entry| entry.d_val())
        };
        let address = values(abi::DT_STRTAB).next()?;
        let strings = segments.iter().find_map(|load| offset_in(&load, address))?;
        let string = |index: u64| string_at(&file, strings.checked_add(index)?);

        let origin = fs::canonicalize(path).ok()?.parent()?.to_string_lossy().into_owned();
        let lists = values(abi::DT_RUNPATH).chain(values(abi::DT_RPATH)).filter_map(string);
        let lists: Vec<_> = lists
            .map(|list| list.replace("${ORIGIN}", &origin).replace("$ORIGIN", &origin))
            .collect();
        Some(Self {
            machine: (header.class, header.e_machine),
            loader: segment(abi::PT_INTERP)
                .and_then(|interpreter| string_at(&file, interpreter.p_offset))
                .map(PathBuf::from),
            needed: values(abi::DT_NEEDED).filter_map(string).collect(),
            search: lists.iter().flat_map(env::split_paths).collect(),
        })
    }

    /// Looks where the loader would, and skips libraries that are for another processor.
    fn find(&self, name: &str, inherited: &[PathBuf]) -> Option<(PathBuf, Self)> {
        let own = self.search.iter().chain(inherited).map(|folder| folder.join(name));
        let cached = loader_cache().filter(|path| path.ends_with(name)).map(Path::to_owned);
        let default = DEFAULT_FOLDERS.iter().map(|folder| Path::new(folder).join(name));
        let candidates = own.chain(cached).chain(default);
        candidates.filter(|path| path.is_absolute()).find_map(|path| {
            let library = Self::read(&path).filter(|library| library.machine == self.machine)?;
            Some((path, library))
        })
    }
}

/// The libraries that `ldconfig` found, but for variants that need a particular processor.
fn loader_cache() -> impl Iterator<Item = &'static Path> {
    static CACHE: LazyLock<Vec<u8>> =
        LazyLock::new(|| fs::read("/etc/ld.so.cache").unwrap_or_default());
    let strings = CACHE.split(|&byte| byte == 0);
    let paths = strings.filter(|string| string.starts_with(b"/"));
    paths
        .map(|string| Path::new(OsStr::from_bytes(string)))
        .filter(|path| path.iter().all(|part| part != "glibc-hwcaps"))
}

fn offset_in(segment: &ProgramHeader, address: u64) -> Option<u64> {
    let distance = address.checked_sub(segment.p_vaddr)?;
    let holds = segment.p_type == abi::PT_LOAD && distance < segment.p_filesz;
    segment.p_offset.checked_add(distance).filter(|_| holds)
}

fn read_at(file: &File, offset: u64, length: u64) -> Option<Vec<u8>> {
    let mut bytes = vec![0; usize::try_from(length.min(MAX_READ)).ok()?];
    let count = file.read_at(&mut bytes, offset).ok()?;
    bytes.truncate(count);
    Some(bytes)
}

fn string_at(file: &File, offset: u64) -> Option<String> {
    let bytes = read_at(file, offset, 8 << 10)?;
    let string = bytes.split(|&byte| byte == 0).next()?;
    String::from_utf8(string.to_vec()).ok()
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use super::*;

    #[test]
    fn the_runtime_is_what_the_loader_really_loads() {
        let runtime = own_runtime().unwrap();
        let Some(loader) = &runtime.loader else {
            return assert_eq!(runtime.libraries, []);
        };
        let listing = Command::new(loader).arg("--list").arg(&runtime.executable).output();
        let listing = String::from_utf8(listing.unwrap().stdout).unwrap();
        assert_eq!(listing.matches(" => ").count(), runtime.libraries.len(), "{listing}");
        for Library { name, path } in &runtime.libraries {
            assert!(listing.contains(&format!("{name} => {}", path.display())), "{listing}");
        }
    }
}
