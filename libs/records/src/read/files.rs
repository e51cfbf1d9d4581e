//! The files that a path or a URL stands for.

use std::{
    collections::HashSet,
    error::Error,
    ffi::OsStr,
    fs::{self, File},
    io::{self, Read},
    path::{Path, PathBuf},
    sync::Arc,
};

use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::input::{Bytes, Input, Meter, RandomAccess, ReadPart};
use crate::{ReadError, error::Problem, record::is_one_of};

/// A local file is known by its size and this many of its first bytes, since reading it all could take hours.
const FINGERPRINT_BYTES: u64 = 64 << 10;

/// A file to be read.
#[derive(Clone)]
pub struct GameFile {
    /// For a remote file, a URL that holds no secret.
    pub path: PathBuf,
    /// Whether it was found in a folder or an archive, where not every file need hold games.
    pub(crate) is_in_folder: bool,
    origin: Origin,
}

#[derive(Clone)]
enum Origin {
    Local,
    Archive,
    #[cfg_attr(not(feature = "remote"), allow(dead_code))]
    Remote(Remote),
    /// A URL whose files could not be listed, and why.
    Unlisted(Arc<dyn Error + Send + Sync>),
}

#[derive(Clone)]
struct Remote {
    size: Option<u64>,
    version: Option<String>,
    download: Arc<dyn Fn() -> Bytes + Send + Sync>,
    /// None if the server sends only the whole.
    download_part: Option<ReadPart>,
}

/// Whether it names something on a server, as `https://...`, `s3://...` and `hf://...` do.
pub fn is_url(path: &Path) -> bool {
    let scheme = path.to_str().and_then(|text| text.split_once("://")).map(|(scheme, _)| scheme);
    scheme.is_some_and(|scheme| !scheme.is_empty() && scheme.bytes().all(|byte| byte.is_ascii_alphanumeric()))
}

/// The files, and their commit if they are on the Hub. `commit` pins that.
pub(crate) fn list(path: &Path, commit: Option<&str>) -> (Vec<GameFile>, Option<String>) {
    if !is_url(path) {
        return (Walk::new(path.to_owned()).collect(), None);
    }
    match list_remote(&path.to_string_lossy(), commit) {
        Ok(listed) => listed,
        Err(cause) => {
            let path = GameFile::public_name(path).into();
            (vec![GameFile { path, is_in_folder: false, origin: Origin::Unlisted(cause.into()) }], None)
        }
    }
}

type Listed = Result<(Vec<GameFile>, Option<String>), Box<dyn Error + Send + Sync>>;

#[cfg(feature = "remote")]
fn list_remote(url: &str, commit: Option<&str>) -> Listed {
    let listing = herd_remote::list(url, commit)?;
    let game_file = |file: herd_remote::RemoteFile| {
        let path = file.name.replace(char::is_control, "?").into();
        let in_parts = file.clone();
        let download_part: ReadPart = Arc::new(move |part| Ok(Box::new(in_parts.download_part(part))));
        let remote = Remote {
            size: file.size,
            version: file.version.clone(),
            download_part: file.has_ranges.then_some(download_part),
            download: Arc::new(move || Box::new(file.download())),
        };
        GameFile { path, is_in_folder: listing.is_folder, origin: Origin::Remote(remote) }
    };
    Ok((listing.files.into_iter().map(game_file).collect(), listing.commit))
}

#[cfg(not(feature = "remote"))]
fn list_remote(_: &str, _: Option<&str>) -> Listed {
    Err("URLs need the feature `remote` of herd-records".into())
}

impl GameFile {
    fn local(path: PathBuf, is_in_folder: bool) -> GameFile {
        GameFile { path, is_in_folder, origin: Origin::Local }
    }

    pub(super) fn member(&self, name: &Path) -> GameFile {
        GameFile { path: self.path.join(name), is_in_folder: true, origin: Origin::Archive }
    }

    /// A path as it is, or a URL without its password and query.
    pub fn public_name(path: &Path) -> String {
        #[cfg(feature = "remote")]
        if is_url(path) {
            return herd_remote::public_name(&path.to_string_lossy());
        }
        path.to_string_lossy().into_owned()
    }

    /// None for a pipe, and for a download whose server does not say.
    pub fn size(&self) -> Option<u64> {
        match &self.origin {
            Origin::Local if self.path != Path::new("-") => {
                fs::metadata(&self.path).ok().filter(fs::Metadata::is_file).map(|found| found.len())
            }
            Origin::Remote(remote) => remote.size,
            _ => None,
        }
    }

    /// What the server says of a remote file that changes with its content.
    pub fn version(&self) -> Option<&str> {
        if let Origin::Remote(remote) = &self.origin { remote.version.as_deref() } else { None }
    }

    /// A hash that is quick to make, and that nearly every change to the file changes.
    pub(crate) fn fingerprint(&self) -> Result<u64, ReadError> {
        let size = self.size();
        let mut known = self.version().unwrap_or_default().as_bytes().to_vec();
        if matches!(self.origin, Origin::Local) && self.path != Path::new("-") {
            let read = match size {
                Some(_) => File::open(&self.path)
                    .and_then(|file| file.take(FINGERPRINT_BYTES).read_to_end(&mut known)),
                None => fs::metadata(&self.path).map(|_| 0),
            };
            read.map_err(|cause| ReadError::new(self, cause.into()))?;
        }
        Ok(xxh3_64_with_seed(&known, size.unwrap_or(0)))
    }

    pub(crate) fn check_listed(&self) -> Result<(), ReadError> {
        match &self.origin {
            Origin::Unlisted(cause) => Err(ReadError::new(self, io::Error::other(cause.clone()).into())),
            _ => Ok(()),
        }
    }

    pub(super) fn open(&self, meter: &Meter) -> Result<Input, Problem> {
        let bytes: Bytes = match &self.origin {
            Origin::Remote(remote) => (remote.download)(),
            Origin::Unlisted(cause) => return Err(io::Error::other(cause.clone()).into()),
            _ if self.path == Path::new("-") => Box::new(io::stdin()),
            _ if is_folder(&self.path) => {
                fs::read_dir(&self.path)?;
                return Err(Problem::NoGames);
            }
            _ => Box::new(File::open(&self.path)?),
        };
        Ok(Input::decompress(meter.count(bytes))?)
    }

    /// The file itself if `input` is its plain content, and otherwise a copy of `input`.
    pub(super) fn seekable(&self, input: Input) -> io::Result<File> {
        if matches!(self.origin, Origin::Local) && self.size().is_some() && !input.is_decompressed {
            File::open(&self.path)
        } else {
            input.into_temporary_file()
        }
    }

    pub(super) fn random_access(&self, input: Input) -> io::Result<RandomAccess> {
        match &self.origin {
            Origin::Remote(Remote { size: Some(size), download_part: Some(read_part), .. })
                if !input.is_decompressed =>
            {
                Ok(RandomAccess { size: *size, read_part: read_part.clone() })
            }
            _ => RandomAccess::of(self.seekable(input)?),
        }
    }

    /// Such a file may quote moves, so its content cannot tell it from games.
    pub(super) fn is_readme(&self) -> bool {
        let name = self.path.file_name().unwrap_or_default().to_string_lossy();
        // A language or a kind may follow, as in `README_CN.md` and `LICENSE-MIT`.
        let stem = name.split(['.', '_', '-', ' ']).next().unwrap_or_default();
        self.is_in_folder && is_one_of(stem, &["README", "LICENSE", "LICENCE", "COPYING", "CHANGELOG"])
    }
}

pub(super) fn is_hidden(name: &OsStr) -> bool {
    name.as_encoded_bytes().starts_with(b".") && name != "." && name != ".."
}

fn is_folder(path: &Path) -> bool {
    path != Path::new("-") && path.is_dir()
}

/// Depth first, in order of name. A folder that cannot be listed, or has no file under it, stands for itself.
struct Walk {
    /// The next is the last.
    waiting: Vec<PathBuf>,
    /// Links can lead back to a folder above.
    entered: HashSet<PathBuf>,
    /// The given path, until something has been found under it.
    barren: Option<PathBuf>,
}

impl Walk {
    fn new(path: PathBuf) -> Walk {
        Walk { waiting: vec![path.clone()], entered: HashSet::new(), barren: Some(path) }
    }

    fn enter(&mut self, folder: &Path) -> io::Result<()> {
        if !self.entered.insert(folder.canonicalize()?) {
            return Ok(());
        }
        let mut paths = Vec::new();
        for entry in fs::read_dir(folder)? {
            let entry = entry?;
            // Opening a pipe that nobody writes to would wait for ever.
            let is_special =
                fs::metadata(entry.path()).is_ok_and(|found| !found.is_file() && !found.is_dir());
            if !is_hidden(&entry.file_name()) && !is_special {
                paths.push(entry.path());
            }
        }
        paths.sort();
        self.waiting.extend(paths.into_iter().rev());
        Ok(())
    }
}

impl Iterator for Walk {
    type Item = GameFile;

    fn next(&mut self) -> Option<GameFile> {
        while let Some(path) = self.waiting.pop() {
            if !is_folder(&path) || self.enter(&path).is_err() {
                self.barren = None;
                return Some(GameFile::local(path, !self.entered.is_empty()));
            }
        }
        Some(GameFile::local(self.barren.take()?, false))
    }
}
