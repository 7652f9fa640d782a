//! Turns results into FUSE replies.

use std::ffi::OsString;
use std::io;
use std::time::{Duration, SystemTime};

use fuser::{
    FileAttr, FileHandle, FopenFlags, Generation, INodeNo, ReplyAttr, ReplyCreate, ReplyData,
    ReplyDirectory, ReplyEmpty, ReplyEntry, ReplyLseek, ReplyOpen, ReplyStatfs, ReplyWrite,
    ReplyXattr,
};
use rustix::fs::{FileType, StatVfs};

use crate::storage::tree::{Id, Tree};

/// Requests carry their node, which is all that is needed to serve them.
const NO_HANDLE: FileHandle = FileHandle(0);

pub struct Listed {
    pub position: u64,
    pub name: OsString,
    pub id: Id,
    pub kind: FileType,
}

pub trait Respond: Send + 'static {
    type Value;

    fn respond(self, result: io::Result<Self::Value>, cache_time: Duration);
}

macro_rules! respond {
    ($kind:ty, $value:ty, $send:expr) => {
        impl Respond for $kind {
            type Value = $value;

            fn respond(self, result: io::Result<$value>, cache_time: Duration) {
                let send: fn(Self, $value, &Duration) = $send;
                match result {
                    Ok(value) => send(self, value, &cache_time),
                    Err(error) => self.error(error.into()),
                }
            }
        }
    };
}

respond!(ReplyEmpty, (), |reply, (), _| reply.ok());
respond!(ReplyData, Vec<u8>, |reply, data, _| reply.data(&data));
respond!(ReplyWrite, usize, |reply, size, _| reply.written(size as u32));
respond!(ReplyLseek, u64, |reply, offset, _| reply.offset(offset.cast_signed()));
respond!(ReplyOpen, FopenFlags, |reply, flags, _| reply.opened(NO_HANDLE, flags));
respond!(ReplyAttr, FileAttr, |reply, attr, time| reply.attr(time, &attr));
respond!(ReplyEntry, FileAttr, |reply, attr, time| reply.entry(time, &attr, Generation(0)));
respond!(ReplyCreate, (FileAttr, FopenFlags), |reply, (attr, flags), time| {
    reply.created(time, &attr, Generation(0), NO_HANDLE, flags);
});
respond!(ReplyStatfs, StatVfs, |reply, usage, _| {
    let StatVfs { f_blocks, f_bfree, f_bavail, f_files, f_ffree, .. } = usage;
    let (block, name) = (usage.f_frsize as u32, usage.f_namemax as u32);
    reply.statfs(f_blocks, f_bfree, f_bavail, f_files, f_ffree, block, name, block);
});
respond!(ReplyDirectory, Vec<Listed>, |mut reply, entries, _| {
    for entry in entries {
        let is_full = reply.add(INodeNo(entry.id), entry.position, kind(entry.kind), entry.name);
        if is_full {
            break;
        }
    }
    reply.ok();
});
// With the caller's buffer size; 0 asks how large it must be.
respond!(ReplyXattr, (Vec<u8>, u32), |reply, (data, room), _| match data.len() as u32 {
    size if room == 0 => reply.size(size),
    size if size > room => reply.error(fuser::Errno::ERANGE),
    _ => reply.data(&data),
});

/// The attributes for a reply that gives the kernel a reference to the node.
pub fn lend(tree: &mut Tree, id: Id) -> io::Result<FileAttr> {
    let attributes = attributes(tree, id)?;
    tree.lend(id);
    Ok(attributes)
}

pub fn attributes(tree: &mut Tree, id: Id) -> io::Result<FileAttr> {
    let stat = tree.stat(id)?;
    Ok(FileAttr {
        ino: INodeNo(id),
        size: stat.st_size.cast_unsigned(),
        blocks: stat.st_blocks as u64,
        atime: time(stat.st_atime, stat.st_atime_nsec as u32),
        mtime: time(stat.st_mtime, stat.st_mtime_nsec as u32),
        ctime: time(stat.st_ctime, stat.st_ctime_nsec as u32),
        crtime: SystemTime::UNIX_EPOCH,
        kind: kind(FileType::from_raw_mode(stat.st_mode)),
        perm: (stat.st_mode & 0o7777) as u16,
        nlink: stat.st_nlink as u32,
        // The only id that exists in the user namespace of the mount.
        uid: 0,
        gid: 0,
        rdev: 0,
        blksize: stat.st_blksize as u32,
        flags: 0,
    })
}

fn kind(kind: FileType) -> fuser::FileType {
    match kind {
        FileType::Directory => fuser::FileType::Directory,
        FileType::Symlink => fuser::FileType::Symlink,
        FileType::Fifo => fuser::FileType::NamedPipe,
        FileType::Socket => fuser::FileType::Socket,
        FileType::CharacterDevice => fuser::FileType::CharDevice,
        FileType::BlockDevice => fuser::FileType::BlockDevice,
        FileType::RegularFile | FileType::Unknown => fuser::FileType::RegularFile,
    }
}

fn time(seconds: i64, nanoseconds: u32) -> SystemTime {
    let timestamp = jiff::Timestamp::new(seconds, nanoseconds.cast_signed());
    timestamp.map_or(SystemTime::UNIX_EPOCH, SystemTime::from)
}

/// A time to set, as `utimensat` takes it.
pub fn timespec(time: Option<fuser::TimeOrNow>) -> rustix::fs::Timespec {
    const BILLION: i128 = 1_000_000_000;
    let (tv_sec, tv_nsec) = match time {
        None => (0, rustix::fs::UTIME_OMIT),
        Some(fuser::TimeOrNow::Now) => (0, rustix::fs::UTIME_NOW),
        Some(fuser::TimeOrNow::SpecificTime(time)) => {
            let nanoseconds = jiff::Timestamp::try_from(time).unwrap_or_default().as_nanosecond();
            (nanoseconds.div_euclid(BILLION) as i64, nanoseconds.rem_euclid(BILLION) as _)
        }
    };
    rustix::fs::Timespec { tv_sec, tv_nsec }
}
