//! The append-only file that holds the embedded Redis's data, and mending it. Redis must not be running for that.

use std::{
    fs::{self, File},
    io::{self, Write},
    os::unix::fs::FileExt,
    path::{Path, PathBuf},
    process::Stdio,
};

use super::{EmbeddedError, redis_program};
use crate::{Caller, Error, Result};

/// A sound log ends in a line feed, or in a snapshot's checksum, of which fewer bytes than this may be zero.
const CHECKSUM_BYTES: u64 = 8;

pub fn folder(home: &Path) -> PathBuf {
    home.join("redis")
}

/// The file that Redis appends to. From version 7 on it is the last of several, which a manifest lists.
pub fn newest(home: &Path) -> Option<PathBuf> {
    let parts = folder(home).join("appendonlydir");
    let path = match fs::read_to_string(parts.join("appendonly.aof.manifest")) {
        Ok(manifest) => {
            parts.join(manifest.lines().rfind(|line| line.contains(" type i"))?.split(' ').nth(1)?)
        }
        Err(_) => folder(home).join("appendonly.aof"),
    };
    path.exists().then_some(path)
}

/// A power cut can leave zeros in place of a write that was never acknowledged. Redis refuses those, although
/// it drops a command that is merely cut short.
pub fn trim_zeros(home: &Path, caller: &Caller) -> Result<()> {
    let Some(path) = newest(home) else { return Ok(()) };
    let trim = || {
        let log = File::options().read(true).write(true).open(&path)?;
        let size = log.metadata()?.len();
        let end = end_of_data(&log, size)?;
        if size - end >= CHECKSUM_BYTES {
            log.set_len(end)?;
            caller.note(format!(
                "Redis's log ended in {} zeros, as after a power cut: they have been removed",
                size - end
            ));
        }
        io::Result::Ok(())
    };
    trim().map_err(Error::at(&path))
}

fn end_of_data(log: &File, size: u64) -> io::Result<u64> {
    let mut block = [0; 4096];
    let mut end = size;
    while end > 0 {
        let start = end.saturating_sub(block.len() as u64);
        let block = &mut block[..(end - start) as usize];
        log.read_exact_at(block, start)?;
        // Redis also refuses a command of which only the opening star is left.
        if let Some(last) = block.iter().rposition(|&byte| byte != 0 && byte != b'*') {
            return Ok(start + last as u64 + 1);
        }
        end = start;
    }
    Ok(0)
}

/// Cuts the log off at its first damage, and says what that has cost.
pub fn repair(home: &Path) -> Result<String> {
    let path = newest(home).ok_or(EmbeddedError::NoLog)?;
    let copy = folder(home).join(format!("damaged-{:08x}.aof", rand::random::<u32>()));
    let size = fs::copy(&path, &copy).map_err(Error::at(&copy))?;
    let mut fixer = redis_program("redis-check-aof")
        .arg("--fix")
        .arg(&path)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .map_err(EmbeddedError::NoRepairTool)?;
    // It asks only if it finds something to cut.
    let _ = fixer.stdin.take().expect("it is piped").write_all(b"y\n");
    let fixed = fixer.wait_with_output()?;
    if !fixed.status.success() {
        return Err(EmbeddedError::RepairFailed(String::from_utf8_lossy(&fixed.stdout).trim().into()).into());
    }
    let dropped = size - path.metadata()?.len();
    Ok(format!("dropped the last {dropped} of its log's {size} bytes, of which {} is a copy", copy.display()))
}
