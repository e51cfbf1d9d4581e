//! The files that a path stands for.

use std::{
    collections::HashSet,
    fs, io,
    path::{Path, PathBuf},
};

use crate::error::{Fault, Problem};

/// Depth first, in order of name.
pub(super) struct Walk {
    /// The next is the last.
    waiting: Vec<PathBuf>,
    /// Links can lead back to a folder above.
    entered: HashSet<PathBuf>,
    /// The given path, until something has been found under it.
    barren: Option<PathBuf>,
}

impl Walk {
    pub fn new(path: PathBuf) -> Walk {
        Walk { waiting: vec![path.clone()], entered: HashSet::new(), barren: Some(path) }
    }

    fn enter(&mut self, folder: &Path) -> io::Result<()> {
        if !self.entered.insert(folder.canonicalize()?) {
            return Ok(());
        }
        let mut paths = Vec::new();
        for entry in fs::read_dir(folder)? {
            let entry = entry?;
            let is_hidden = entry.file_name().as_encoded_bytes().starts_with(b".");
            // Opening a pipe that nobody writes to would wait for ever.
            let is_special =
                fs::metadata(entry.path()).is_ok_and(|found| !found.is_file() && !found.is_dir());
            if !is_hidden && !is_special {
                paths.push(entry.path());
            }
        }
        paths.sort();
        self.waiting.extend(paths.into_iter().rev());
        Ok(())
    }
}

impl Iterator for Walk {
    type Item = (PathBuf, Result<(), Fault>);

    fn next(&mut self) -> Option<Self::Item> {
        while let Some(path) = self.waiting.pop() {
            let is_folder = path != Path::new("-") && path.is_dir();
            let found = if is_folder { self.enter(&path) } else { Ok(()) };
            if !is_folder || found.is_err() {
                self.barren = None;
                return Some((path, found.map_err(Fault::from)));
            }
        }
        Some((self.barren.take()?, Err(Problem::NoGames.into())))
    }
}
