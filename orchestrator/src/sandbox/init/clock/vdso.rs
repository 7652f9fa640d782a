//! Makes a process read sandbox time, at no more cost than real time.
//!
//! Programs read the clock through the vDSO, a small library that the kernel maps into each of them.
//! At `exec`, init writes wrappers into the spare bytes at its end, and points its symbols at them.
//! They add an offset from a table, which init rewrites at each jump. A fork inherits all that.

use std::fs::{File, OpenOptions};
use std::os::unix::fs::FileExt;

use nix::unistd::Pid;

use crate::sandbox::init::waits::registers::Registers;
use crate::sandbox::init::waits::time::{KernelClock, Offsets, read_words};
use crate::sandbox::sys::tracee::{read_memory, write_memory};

const PAGE: usize = 4096;
const LONGEST: usize = 16 * PAGE;
const CLOCKS: u64 = 12;

/// The patch is the table of offsets by clock id, a `timespec` in the year 2242, and [`CODE`].
const FAR_DEADLINE_AT: usize = 0x60;
const FAR_DEADLINE: [u64; 2] = [1 << 33, 0];
const CODE_AT: usize = 0x70;
/// Where the distance to the kernel's own `clock_gettime` goes.
const DISTANCE_AT: usize = 0x74;
const ENTRIES: [(&str, usize); 3] =
    [("clock_gettime", 0x70), ("gettimeofday", 0xc2), ("time", 0xec)];

const CODE: &[&[u8]] = &[
    // 0x70, clock_gettime(rdi: clock, rsi: timespec)
    b"\x57\x56\x56",                 // push rdi; push rsi; push rsi
    b"\xe8\0\0\0\0",                 // call the kernel's
    b"\x5e\x5e\x5f",                 // pop rsi; pop rsi; pop rdi
    b"\x85\xc0\x75\x30",             // test eax, eax; jnz return
    b"\x83\xff\x0c\x73\x2b",         // cmp edi, 12; jae return
    b"\x89\xff",                     // mov edi, edi
    b"\x48\x8d\x15\x73\xff\xff\xff", // lea rdx, [table]
    b"\xb9\x00\xca\x9a\x3b",         // mov ecx, 1000000000
    b"\x48\x8b\x06\x48\x0f\xaf\xc1", // mov rax, [rsi]; imul rax, rcx
    b"\x48\x03\x46\x08",             // add rax, [rsi + 8]
    b"\x48\x03\x04\xfa",             // add rax, [rdx + rdi * 8]
    b"\x31\xd2\x48\xf7\xf1",         // xor edx, edx; div rcx
    b"\x48\x89\x06\x48\x89\x56\x08", // mov [rsi], rax; mov [rsi + 8], rdx
    b"\x31\xc0\xc3",                 // xor eax, eax; return: ret
    // 0xb0, date() -> (rax: seconds, rdx: nanoseconds)
    b"\x48\x83\xec\x18",     // sub rsp, 24
    b"\x31\xff\x48\x89\xe6", // xor edi, edi; mov rsi, rsp
    b"\xe8\xb2\xff\xff\xff", // call clock_gettime
    b"\x58\x5a\x59\xc3",     // pop rax; pop rdx; pop rcx; ret
    // 0xc2, gettimeofday(rdi: timeval, rsi: timezone)
    b"\x48\x85\xf6\x74\x04",         // test rsi, rsi; jz over the next
    b"\x48\x83\x26\x00",             // and qword [rsi], 0
    b"\x57\xe8\xdf\xff\xff\xff\x5f", // push rdi; call date; pop rdi
    b"\x48\x85\xff\x74\x12",         // test rdi, rdi; jz return
    b"\x48\x89\x07",                 // mov [rdi], rax
    b"\x48\x69\xd2\xd3\x4d\x62\x10", // imul rdx, rdx, 2^38 / 1000
    b"\x48\xc1\xea\x26",             // shr rdx, 38
    b"\x48\x89\x57\x08",             // mov [rdi + 8], rdx
    b"\x31\xc0\xc3",                 // return: xor eax, eax; ret
    // 0xec, time(rdi: time_t)
    b"\x57\xe8\xbe\xff\xff\xff\x5f", // push rdi; call date; pop rdi
    b"\x48\x85\xff\x74\x03",         // test rdi, rdi; jz over the next
    b"\x48\x89\x07\xc3",             // mov [rdi], rax; ret
];

/// The kernel's vDSO with the patch.
pub struct Image {
    bytes: Vec<u8>,
    patch_at: usize,
}

/// A process's patched vDSO.
pub struct Patched {
    /// Through this, a read-only page can be written.
    memory: File,
    start: u64,
    patch: u64,
}

/// Where the kernel has told a new program of its vDSO.
pub struct Announcement {
    thread: Pid,
    entry: u64,
    start: u64,
}

impl Announcement {
    /// At the `exec` stop. The stack then holds the count of arguments, the arguments, the
    /// environment and the auxiliary vector.
    pub fn find(thread: Pid) -> Option<Self> {
        let stack = Registers::of(thread)?.stack();
        let [arguments] = read_words(thread, stack)?;
        let mut entry = stack + 8 * (arguments + 2);
        // Much more than eight words follows the environment's pointers.
        loop {
            let end = read_words::<8>(thread, entry)?.iter().position(|pointer| *pointer == 0);
            entry += 8 * end.map_or(8, |end| end as u64 + 1);
            if end.is_some() {
                break;
            }
        }
        loop {
            match read_words(thread, entry)? {
                [libc::AT_NULL, _] => return None,
                [libc::AT_SYSINFO_EHDR, start] => return Some(Self { thread, entry, start }),
                _ => entry += 16,
            }
        }
    }

    /// The program then asks the kernel for the time, and stops for each answer.
    pub fn withdraw(&self) -> Option<()> {
        write_memory(self.thread, self.entry, &libc::AT_IGNORE.to_ne_bytes())
    }
}

impl Image {
    /// `None` if the vDSO has no room for the patch.
    pub fn from_first(announced: &Announcement) -> Option<Self> {
        let mut header = [0; 64];
        read_memory(announced.thread, announced.start, &mut header)?;
        let (sections_at, sections) = (number(&header, 0x28, 8)?, number(&header, 0x3c, 2)?);
        let length = (sections_at + sections * 64).next_multiple_of(PAGE);
        let mut bytes = vec![0; length.min(LONGEST)];
        read_memory(announced.thread, announced.start, &mut bytes)?;

        let far = FAR_DEADLINE.map(u64::to_ne_bytes);
        let mut patch = [&[0; FAR_DEADLINE_AT], far.as_flattened(), &CODE.concat()].concat();
        // The headers of the sections come last, and no loader reads them.
        let patch_at = Some(bytes.len().checked_sub(patch.len())? & !63);
        let patch_at = patch_at.filter(|at| *at >= sections_at)?;
        let mut original = None;
        for (name, value_at) in symbols(&bytes, sections_at, sections)? {
            let name = name.trim_start_matches("__vdso_");
            let Some((_, entry)) = ENTRIES.iter().find(|(known, _)| *known == name) else {
                continue;
            };
            if *entry == CODE_AT {
                original = number(&bytes, value_at, 8);
            }
            let value = (patch_at + entry).to_ne_bytes();
            bytes.get_mut(value_at..value_at + 8)?.copy_from_slice(&value);
        }
        let distance = original? as i32 - (patch_at + DISTANCE_AT + 4) as i32;
        patch[DISTANCE_AT..DISTANCE_AT + 4].copy_from_slice(&distance.to_ne_bytes());
        bytes[patch_at..patch_at + patch.len()].copy_from_slice(&patch);
        Some(Self { bytes, patch_at })
    }

    pub fn install(&self, announced: &Announcement, offsets: Offsets) -> Option<Patched> {
        let (start, memory) = (announced.start, open_memory(announced.thread)?);
        memory.write_all_at(&self.bytes, start).ok()?;
        let patched = Patched { memory, start, patch: start + self.patch_at as u64 };
        patched.set(&table(offsets)).map(|()| patched)
    }
}

impl Patched {
    /// That of a child which this process has forked.
    pub fn inherited_by(&self, child: Pid) -> Option<Self> {
        Some(Self { memory: open_memory(child)?, start: self.start, patch: self.patch })
    }

    pub fn set(&self, table: &[u8]) -> Option<()> {
        self.memory.write_all_at(table, self.patch).ok()
    }

    pub fn far_deadline(&self) -> u64 {
        self.patch + FAR_DEADLINE_AT as u64
    }

    /// Whether an instruction is the kernel's own code, to whose result the wrappers add the offset.
    pub fn holds(&self, instruction: u64) -> bool {
        (self.start..self.patch).contains(&instruction)
    }
}

pub fn table(offsets: Offsets) -> Vec<u8> {
    let offset = |clock| KernelClock::numbered(clock).map_or(0, |clock| offsets.of(clock));
    (0..CLOCKS).flat_map(|clock| offset(clock).to_ne_bytes()).collect()
}

fn open_memory(pid: Pid) -> Option<File> {
    OpenOptions::new().write(true).open(format!("/proc/{pid}/mem")).ok()
}

/// The name of each dynamic symbol of an ELF file, and where its value is.
fn symbols(elf: &[u8], sections_at: usize, sections: usize) -> Option<Vec<(String, usize)>> {
    const DYNAMIC_SYMBOLS: usize = 11;
    let header = |index: usize| sections_at + index * 64;
    let table =
        (0..sections).map(header).find(|at| number(elf, at + 4, 4) == Some(DYNAMIC_SYMBOLS))?;
    let (start, size) = (number(elf, table + 0x18, 8)?, number(elf, table + 0x20, 8)?);
    let names = number(elf, header(number(elf, table + 0x28, 4)?) + 0x18, 8)?;
    let symbol = |at| {
        let name = std::ffi::CStr::from_bytes_until_nul(elf.get(names + number(elf, at, 4)?..)?);
        Some((name.ok()?.to_string_lossy().into_owned(), at + 8))
    };
    (start..start + size).step_by(24).map(symbol).collect()
}

fn number(bytes: &[u8], at: usize, size: usize) -> Option<usize> {
    let digits = bytes.get(at..at + size)?.iter().rev();
    Some(digits.fold(0, |number, byte| number << 8 | usize::from(*byte)))
}
