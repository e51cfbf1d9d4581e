//! The files that decide how an engine plays: finding them, hashing them, and noticing when they change.

use std::{
    fs::{self, File},
    io,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    sync::{Mutex, PoisonError},
};

/// A larger folder holds tablebases or data, which would take too long to hash.
const MAX_FOLDER_BYTES: u64 = 4 << 30;

/// A file, or the files directly in a folder, as it was when the engine was proven.
pub(super) struct HashedFile {
    pub path: PathBuf,
    /// The first 16 digits of the contents' BLAKE3 hash.
    pub hash: String,
    stamps: Mutex<Vec<Stamp>>,
}

impl HashedFile {
    pub async fn read(path: PathBuf) -> io::Result<HashedFile> {
        let read = move || {
            let stamps = stamps(&path)?;
            let mut hasher = blake3::Hasher::new();
            for stamp in &stamps {
                hasher.update_reader(File::open(&stamp.path)?)?;
            }
            Ok(HashedFile {
                path,
                hash: format!("{:.16}", hasher.finalize().to_hex()),
                stamps: stamps.into(),
            })
        };
        tokio::task::spawn_blocking(read).await?
    }

    /// Whether anything has written to it, even the same contents.
    pub fn was_touched(&self) -> bool {
        stamps(&self.path).ok().as_ref() != Some(&self.stamps.lock().unwrap_or_else(PoisonError::into_inner))
    }

    /// Whether its contents differ. It is read only if it was touched.
    pub async fn has_changed(&self) -> bool {
        if !self.was_touched() {
            return false;
        }
        match HashedFile::read(self.path.clone()).await {
            Ok(now) if now.hash == self.hash => {
                let stamps = now.stamps.into_inner().unwrap_or_else(PoisonError::into_inner);
                *self.stamps.lock().unwrap_or_else(PoisonError::into_inner) = stamps;
                false
            }
            _ => true,
        }
    }
}

/// Enough to notice that a file has been written or replaced, without reading it.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Stamp {
    path: PathBuf,
    bytes: u64,
    inode: u64,
    /// Unlike the time of modification, no copy can preserve this one.
    change_time: (i64, i64),
}

fn stamps(path: &Path) -> io::Result<Vec<Stamp>> {
    let paths = match path.is_dir() {
        true => {
            fs::read_dir(path)?.flatten().map(|entry| entry.path()).filter(|path| path.is_file()).collect()
        }
        false => vec![path.to_owned()],
    };
    let stamp = |path: PathBuf| {
        let file = fs::metadata(&path)?;
        Ok(Stamp {
            path,
            bytes: file.len(),
            inode: file.ino(),
            change_time: (file.ctime(), file.ctime_nsec()),
        })
    };
    let mut stamps = paths.into_iter().map(stamp).collect::<io::Result<Vec<_>>>()?;
    stamps.sort();
    Ok(stamps)
}

/// What an argument or an option's value names, as `net.pt` and `--weights=net.pt` do, for an engine that runs in
/// `folder`. Weights are never empty, nor a folder that holds the engine's own.
pub(super) fn named_by(text: &str, folder: &Path) -> Option<PathBuf> {
    let could_be_weights = |path: &PathBuf| {
        let Ok(stamps) = stamps(path) else { return false };
        let bytes: u64 = stamps.iter().map(|stamp| stamp.bytes).sum();
        let is_above = path.canonicalize().ok().zip(folder.canonicalize().ok());
        let is_above = is_above.is_some_and(|(path, folder)| folder.starts_with(path));
        bytes > 0 && (path.is_file() || (bytes <= MAX_FOLDER_BYTES && !is_above))
    };
    let names = [Some(text), text.split_once('=').map(|(_, value)| value)];
    names.into_iter().flatten().map(|name| folder.join(name)).find(could_be_weights)
}

/// As [`named_by`], and for an argument that is a shell's command, as after `sh -c`, the files among its words.
pub(super) fn named_by_argument(argument: &str, folder: &Path) -> Vec<PathBuf> {
    if let Some(path) = named_by(argument, folder) {
        return vec![path];
    }
    let words = argument.split(|letter: char| letter.is_whitespace() || "'\";".contains(letter));
    words.filter_map(|word| named_by(word, folder)).filter(|path| path.is_file()).collect()
}
