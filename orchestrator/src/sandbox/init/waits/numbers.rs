//! The numbers of calls that only some processors have, or that libc does not name.

use libc::c_long;

/// Where a call does not exist, it gets a number that no call has.
macro_rules! legacy {
    ($($name:ident = $number:literal,)*) => {$(
        pub const $name: c_long = if cfg!(target_arch = "x86_64") { $number } else { -$number };
    )*};
}

legacy! {
    OPEN = 2,
    POLL = 7,
    SELECT = 23,
    PAUSE = 34,
    ALARM = 37,
    SENDFILE = 40,
    TIME = 201,
    EPOLL_WAIT = 232,
}

pub const FUTEX_WAITV: c_long = 449;
pub const FUTEX_WAIT: c_long = 455;
