//! Waits 100 s in each of the ways of Rust's standard library.

use std::io::Read;
use std::os::unix::net::UnixStream;
use std::sync::{Condvar, Mutex, mpsc};
use std::time::{Duration, Instant, SystemTime};

const LONG: Duration = Duration::from_secs(100);

fn main() {
    let date = SystemTime::now().duration_since(SystemTime::UNIX_EPOCH).unwrap();
    let waits: [fn(); 4] = [
        || std::thread::sleep(LONG),
        || drop(Condvar::new().wait_timeout(Mutex::new(()).lock().unwrap(), LONG)),
        || assert!(mpsc::channel::<()>().1.recv_timeout(LONG).is_err()),
        || {
            let (mut ours, _theirs) = UnixStream::pair().unwrap();
            ours.set_read_timeout(Some(LONG)).unwrap();
            assert!(ours.read(&mut [0]).is_err());
        },
    ];
    for (index, wait) in waits.iter().enumerate() {
        let began = Instant::now();
        wait();
        let took = began.elapsed();
        assert!(took >= LONG && took.as_secs() < 130, "wait {index} took {took:?}");
    }
    println!("began in {}", 1970 + date.as_secs() / 31_556_952);
}
