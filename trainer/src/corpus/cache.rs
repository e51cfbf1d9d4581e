//! A folder of shards, each named by the content of the files that it was parsed from.

use std::{
    collections::HashSet,
    fs::{self, File},
    io::{self, BufRead, BufReader},
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

use herd_records::{GameFile, ReadError, Wanted, read_files};
use herd_rules::Game;
use rayon::prelude::*;
use xxhash_rust::xxh3::Xxh3;

use super::shard::{self, Shard, ShardWriter};
use crate::TrainError;

/// Part of every name. It changes with the shards' layout, and with what the reader makes of a file.
const FORMAT: &str = concat!("shard 4 of ", env!("CARGO_PKG_VERSION"));
/// Neighbouring files below this size share a shard, since a process may map only some 65,000.
const SMALL_FILE_BYTES: u64 = 64 << 10;
const MOST_SMALL_FILES: usize = 500;
/// What other runs' shards may take up, unless this run's own take more.
const SPARE_BYTES: u64 = 2 << 30;
const UNUSED_LIFE: Duration = Duration::from_secs(30 * 24 * 3600);

pub struct Cache<'a> {
    pub folder: &'a Path,
    pub threads: usize,
    pub moves_column: Option<&'a str>,
    /// Hears of all that is skipped, when its file is first parsed.
    pub on_skip: &'a (dyn Fn(&ReadError) + Sync),
}

pub(super) struct Entry {
    pub shard: Shard,
    /// None for what came from a pipe.
    path: Option<PathBuf>,
    pub was_cached: bool,
}

impl Cache<'_> {
    /// The shards of these files and folders, in their order.
    pub(super) fn load(&self, paths: &[PathBuf], game: Option<Game>) -> Result<Vec<Entry>, TrainError> {
        fs::create_dir_all(self.folder).map_err(TrainError::at(self.folder))?;
        let size = |file: GameFile| (file.size(), file);
        let files: Vec<_> = herd_records::files(paths).map(size).collect();
        let is_small = |bytes: Option<u64>| bytes.is_some_and(|bytes| bytes < SMALL_FILE_BYTES);
        let groups: Vec<Vec<GameFile>> = files
            .chunk_by(|a, b| is_small(a.0) && is_small(b.0))
            .flat_map(|run| run.chunks(MOST_SMALL_FILES))
            .map(|group| group.iter().map(|(_, file)| file.clone()).collect())
            .collect();
        let pool = rayon::ThreadPoolBuilder::new().num_threads(self.threads).build();
        let pool = pool.map_err(io::Error::other).map_err(TrainError::at(self.folder))?;
        let entries: Vec<Entry> = pool.install(|| {
            groups.par_iter().with_max_len(1).map(|group| self.entry(group, game)).collect::<Result<_, _>>()
        })?;
        self.sweep(&entries, SPARE_BYTES);
        Ok(entries)
    }

    fn entry(&self, files: &[GameFile], game: Option<Game>) -> Result<Entry, TrainError> {
        // A remote file cannot change unnoticed while it is read.
        let local = || files.iter().filter(|file| file.version().is_none());
        let stamps = || local().map(|file| stamp(&file.path)).collect::<Option<Vec<_>>>();
        let before = stamps();
        // A file that cannot be read gets its proper error from the parser.
        let hash = before.as_ref().and_then(|_| hash_of(files, self.moves_column).ok());
        let path_for = |game: Option<Game>| {
            hash.map(|hash| self.folder.join(format!("{hash:032x}-{}.games", game.map_or("any", Game::name))))
        };
        // A first run may name no game, and its resumption does.
        for path in [path_for(game), path_for(None)].into_iter().flatten() {
            if let Ok(file) = File::open(&path)
                && let Ok(Some(shard)) = Shard::open(&file)
                && game.is_none_or(|game| shard.games().all(|(_, stored)| stored.game() == game))
            {
                let _ = file.set_modified(SystemTime::now());
                return Ok(Entry { shard, path: Some(path), was_cached: true });
            }
        }

        let failed = || TrainError::at(self.folder);
        let partial =
            tempfile::Builder::new().suffix(".partial").tempfile_in(self.folder).map_err(failed())?;
        let mut writer = ShardWriter::new(partial.as_file());
        let wanted = Wanted { game, moves_column: self.moves_column.map(Into::into), ..Wanted::default() };
        let games = read_files(files.iter().cloned(), wanted);
        for game in herd_records::map_in_parallel(games, shard::pack) {
            match game {
                Ok(Ok(packed)) => writer.write(&packed).map_err(failed())?,
                Ok(Err(cause)) => writer.skip(cause),
                Err(error) if error.is_whole_file() => return Err(error.into()),
                Err(note) if note.is_note() => (self.on_skip)(&note),
                Err(error) => {
                    (self.on_skip)(&error);
                    writer.skip(error.cause());
                }
            }
        }
        writer.finish().map_err(failed())?;
        let shard = Shard::open(partial.as_file()).map_err(failed())?;
        let shard = shard.ok_or_else(|| failed()(io::Error::other("what was written does not read back")))?;
        // A file that changed meanwhile no longer has the content that the name stands for.
        let path = path_for(game).filter(|_| stamps() == before).filter(|path| partial.persist(path).is_ok());
        Ok(Entry { shard, path, was_cached: false })
    }

    /// Deletes the shards that were used longest ago, and what killed runs left. One that another run has
    /// mapped stays readable to it.
    pub(super) fn sweep(&self, used: &[Entry], spare_bytes: u64) {
        let used: HashSet<&PathBuf> = used.iter().flat_map(|entry| &entry.path).collect();
        let listed = fs::read_dir(self.folder).into_iter().flatten().flatten();
        let stamped = listed.filter_map(|entry| Some((stamp(&entry.path())?, entry.path())));
        let (own, mut others): (Vec<_>, Vec<_>) = stamped.partition(|(_, path)| used.contains(path));
        let mut room = own.iter().map(|((bytes, _), _)| bytes).sum::<u64>().max(spare_bytes);
        others.sort_by_key(|&((_, last_used), _)| std::cmp::Reverse(last_used));
        for ((bytes, last_used), path) in others {
            let is_fresh = last_used.elapsed().unwrap_or_default() < UNUSED_LIFE;
            match room.checked_sub(bytes).filter(|_| is_fresh) {
                Some(left) => room = left,
                None => drop(fs::remove_file(path)),
            }
        }
    }
}

/// A plain file's size, and when it last changed.
fn stamp(path: &Path) -> Option<(u64, SystemTime)> {
    let found = fs::metadata(path).ok().filter(|found| found.is_file() && path != Path::new("-"))?;
    Some((found.len(), found.modified().ok()?))
}

/// A remote file stands for its content by its name and version.
fn hash_of(files: &[GameFile], moves_column: Option<&str>) -> io::Result<u128> {
    let mut hash = Xxh3::new();
    hash.update(FORMAT.as_bytes());
    hash.update(moves_column.unwrap_or_default().as_bytes());
    for file in files {
        let path = &file.path;
        if let Some(version) = file.version() {
            hash.update(format!("{}\n{version}\n{:?}\n", path.display(), file.size()).as_bytes());
            continue;
        }
        let (mut file, mut length) = (BufReader::with_capacity(1 << 16, File::open(path)?), 0);
        while let bytes @ [_, ..] = file.fill_buf()? {
            let read = bytes.len();
            hash.update(bytes);
            file.consume(read);
            length += read as u64;
        }
        hash.update(&length.to_le_bytes());
    }
    Ok(hash.digest128())
}
