//! What healthy containers do that a careless watcher would take for harm.

use std::{
    fs::File,
    hash::{BuildHasher, RandomState},
    io::{Read, Seek, Write},
    path::Path,
    thread,
    time::Duration,
};

use anyhow::Result;

use crate::controlled::spin;

const CHUNK: usize = 256 << 10;
const LOG_SIZE: u64 = 64 << 20;

/// Takes all the CPU that it can get for 100 to 300 ms, every 5 to 15 seconds.
pub(crate) fn burst() -> Result<()> {
    let millis = |least: u64| least + RandomState::new().hash_one(()) % (2 * least);
    loop {
        thread::sleep(Duration::from_millis(millis(5000)));
        spin(Duration::from_millis(millis(100)));
    }
}

/// Reads 1 MiB a second of a file that is all one hole, which fills the cache and needs no disk.
pub(crate) fn scan(path: &Path) -> Result<()> {
    File::create(path)?.set_len(1 << 40)?;
    let (mut file, mut chunk) = (File::open(path)?, vec![0; CHUNK]);
    loop {
        file.read_exact(&mut chunk)?;
        thread::sleep(Duration::from_millis(250));
    }
}

/// Appends 512 KiB a second to a file, and empties it when it is full.
pub(crate) fn log(path: &Path) -> Result<()> {
    let (mut file, chunk) = (File::create(path)?, vec![b'.'; CHUNK]);
    loop {
        if file.stream_position()? >= LOG_SIZE {
            file.set_len(0)?;
            file.rewind()?;
        }
        file.write_all(&chunk)?;
        thread::sleep(Duration::from_millis(500));
    }
}
