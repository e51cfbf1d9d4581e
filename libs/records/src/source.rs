//! What one path or URL stands for.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    thread,
};

use xxhash_rust::xxh3::Xxh3;

use crate::{GameFile, ReadError, read};

/// Each listing waits for a server, so several are made at once.
const LISTINGS_AT_ONCE: usize = 8;

/// A file, a folder or a URL, with the files that it stood for when it was opened.
#[derive(Clone)]
pub struct Source {
    /// As it was given, without a URL's password and query.
    pub name: String,
    /// The commit, for a data set on the Hub.
    pub revision: Option<String>,
    pub files: Vec<GameFile>,
}

impl Source {
    /// `revisions` pins the Hub's data sets, by their sources' names.
    pub fn open_all(
        paths: &[PathBuf],
        revisions: &BTreeMap<String, String>,
    ) -> Result<Vec<Source>, ReadError> {
        let mut sources = Vec::new();
        for paths in paths.chunks(LISTINGS_AT_ONCE) {
            let opened: Vec<_> = thread::scope(|scope| {
                let threads: Vec<_> =
                    paths.iter().map(|path| scope.spawn(|| Source::open(path, revisions))).collect();
                threads.into_iter().map(|thread| thread.join().expect("listing does not panic")).collect()
            });
            for source in opened {
                sources.push(source?);
            }
        }
        Ok(sources)
    }

    fn open(path: &Path, revisions: &BTreeMap<String, String>) -> Result<Source, ReadError> {
        let name = GameFile::public_name(path);
        let (files, revision) = read::list(path, revisions.get(&name).map(String::as_str));
        files.iter().try_for_each(GameFile::check_listed)?;
        Ok(Source { name, revision, files })
    }

    /// Its revision, or else a hash of its files' sizes and their versions on a server or first bytes on a disk.
    pub fn version(&self) -> Result<String, ReadError> {
        let mut hash = Xxh3::new();
        for file in &self.files {
            hash.update(&file.fingerprint()?.to_le_bytes());
        }
        Ok(self.revision.clone().unwrap_or_else(|| format!("{:016x}", hash.digest())))
    }

    /// Whether it can be read again and again, with its progress known. A pipe cannot, nor a download of no stated size.
    pub fn can_stream(&self) -> bool {
        self.files.iter().all(|file| file.size().is_some())
    }
}
