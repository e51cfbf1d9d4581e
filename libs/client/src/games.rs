//! Reading game files in turn: bad games are reported and skipped, and a bad file ends it.

use std::{collections::BTreeMap, fmt::Display, path::PathBuf};

use herd_records::{ReadError, Record, Wanted, files, read_files};
use herd_rules::Game;

use crate::{Caller, Error, Result};

/// `skipped` counts by cause.
pub fn summary(read: usize, skipped: &BTreeMap<impl Display, usize>) -> String {
    let causes: Vec<String> = skipped.iter().map(|(cause, count)| format!("{count} {cause}")).collect();
    let causes = if causes.is_empty() { String::new() } else { format!(" ({})", causes.join(", ")) };
    format!("{read} games read, {} skipped{causes}", skipped.values().sum::<usize>())
}

pub struct Games {
    records: Box<dyn Iterator<Item = Result<Record, ReadError>> + Send>,
    /// When none was asked for, that of the first record.
    pub game: Option<Game>,
    pub read: usize,
    /// How many entries could not be read.
    pub unreadable: usize,
    skipped: BTreeMap<&'static str, usize>,
    caller: Caller,
}

impl Games {
    pub fn open(paths: &[PathBuf], game: Option<Game>, caller: &Caller) -> Games {
        Games::read(paths, Wanted { game, ..Wanted::default() }, caller)
    }

    pub fn read(paths: &[PathBuf], wanted: Wanted, caller: &Caller) -> Games {
        let game = wanted.game;
        let records = Box::new(read_files(files(paths), wanted));
        Games { records, game, read: 0, unreadable: 0, skipped: BTreeMap::new(), caller: caller.clone() }
    }

    pub fn summary(&self) -> String {
        summary(self.read, &self.skipped)
    }

    /// The next game that passes `check`. The others are counted under the cause that it gives.
    pub fn next_where(
        &mut self,
        check: impl Fn(&Record) -> Result<(), &'static str>,
    ) -> Option<Result<Record>> {
        loop {
            let cause = match self.records.next()? {
                Ok(record) if *self.game.get_or_insert(record.start.game()) != record.start.game() => {
                    return Some(Err(Error::BothGames));
                }
                Ok(record) => match check(&record) {
                    Ok(()) => {
                        self.read += 1;
                        return Some(Ok(record));
                    }
                    Err(cause) => cause,
                },
                Err(error) if error.is_whole_file() => return Some(Err(error.into())),
                Err(error) => {
                    self.caller.note(format!("skipped {error}"));
                    self.unreadable += error.lost_entries();
                    if error.is_note() {
                        continue;
                    }
                    error.cause()
                }
            };
            *self.skipped.entry(cause).or_default() += 1;
        }
    }

    pub fn start_suits(family: herd_checkpoint::Family, record: &Record) -> Result<(), &'static str> {
        if family.sees_the_board() || record.start.looks_like_start() {
            Ok(())
        } else {
            Err("from a FEN, which this family cannot see")
        }
    }
}
