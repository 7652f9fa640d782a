//! What a process's descriptors lead to, found without a call that the file layer would have to answer.

use std::fs;
use std::os::unix::ffi::OsStrExt;

use nix::unistd::Pid;
use rustix::fs::{AtFlags, CWD, FileType, StatxFlags, statx};

use super::procfs;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    /// Init must not borrow one: closing the copy would wait for the file layer.
    File,
    Socket,
    /// A pipe, a terminal, a timer or the like.
    Other,
}

pub(super) fn kind(pid: Pid, descriptor: i32) -> Option<Kind> {
    let path = format!("/proc/{pid}/fd/{descriptor}");
    let link = fs::read_link(&path).ok()?;
    if !link.is_absolute() {
        let is_socket = link.as_os_str().as_bytes().starts_with(b"socket:");
        return Some(if is_socket { Kind::Socket } else { Kind::Other });
    }
    let status = statx(CWD, &path, AtFlags::STATX_DONT_SYNC, StatxFlags::TYPE).ok()?;
    Some(match FileType::from_raw_mode(status.stx_mode.into()) {
        FileType::Fifo | FileType::CharacterDevice => Kind::Other,
        _ => Kind::File,
    })
}

/// The descriptors for which `/proc` shows this link, such as `socket:[17]`.
pub(super) fn leading_to(pid: Pid, link: &str) -> Vec<i32> {
    let all = procfs::numbered(&format!("/proc/{pid}/fd")).into_iter().flatten();
    all.filter(|descriptor| leads_to(pid, *descriptor, link)).collect()
}

pub(super) fn leads_to(pid: Pid, descriptor: i32, link: &str) -> bool {
    fs::read_link(format!("/proc/{pid}/fd/{descriptor}")).is_ok_and(|it| it.as_os_str() == link)
}
