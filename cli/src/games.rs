//! Reading game files for a command: bad games are reported and skipped, and a bad file ends it.

use std::{collections::BTreeMap, path::PathBuf};

use anyhow::Result;
use herd_records::{ReadError, Record};
use herd_rules::Game;

use crate::output;

pub struct Games {
    records: Box<dyn Iterator<Item = Result<Record, ReadError>> + Send>,
    pub read: usize,
    pub skipped: BTreeMap<&'static str, usize>,
}

impl Games {
    pub fn open(paths: &[PathBuf], game: Game) -> Games {
        Games { records: Box::new(herd_records::read(paths, Some(game))), read: 0, skipped: BTreeMap::new() }
    }

    pub fn summary(&self) -> String {
        let causes: Vec<String> =
            self.skipped.iter().map(|(cause, count)| format!("{count} {cause}")).collect();
        let causes = if causes.is_empty() { String::new() } else { format!(" ({})", causes.join(", ")) };
        format!("{} games read, {} skipped{causes}", self.read, self.skipped.values().sum::<usize>())
    }
}

impl Iterator for Games {
    type Item = Result<Record>;

    fn next(&mut self) -> Option<Result<Record>> {
        loop {
            match self.records.next()? {
                Ok(record) => {
                    self.read += 1;
                    return Some(Ok(record));
                }
                Err(error) if error.is_whole_file() => return Some(Err(anyhow::anyhow!("{error}"))),
                Err(error) => {
                    output::note(format!("skipped {error}"));
                    *self.skipped.entry(error.cause()).or_default() += 1;
                }
            }
        }
    }
}
