//! What each engine's name runs on this machine.

use std::{
    collections::BTreeMap,
    env, fs,
    num::NonZeroU32,
    path::{self, Path, PathBuf},
    process::Command,
    time::Duration,
};

use serde::Deserialize;

use super::{
    EngineError, EngineSpec,
    files::named_by_argument,
    options::{NETWORK, OWNED_BY_HERD, is_owned_by_herd, same_name},
    spec::check_engine_name,
};

const WELL_KNOWN: [&str; 3] = ["pikafish", "fairy-stockfish", "stockfish"];
/// Where Debian puts engines. A service's PATH rarely has it.
const GAMES_FOLDER: &str = "/usr/games";
const MAX_SECONDS: f64 = 1e7;

/// A worker's `--engines` file. The default is as if the file were empty.
#[derive(Clone, Debug, Default)]
pub struct EngineConfig {
    folder: PathBuf,
    entries: BTreeMap<String, Entry>,
}

impl EngineConfig {
    pub fn load(file: Option<&Path>) -> Result<EngineConfig, EngineError> {
        let Some(file) = file else { return Ok(EngineConfig::default()) };
        Self::read(file).map_err(|cause| EngineError::Config { file: file.into(), cause: cause.to_string() })
    }

    /// Offers none, not even those that are installed.
    pub fn none() -> EngineConfig {
        let disabled = WELL_KNOWN.map(|name| (name.into(), Entry { enabled: false, ..Entry::default() }));
        EngineConfig { entries: disabled.into(), ..EngineConfig::default() }
    }

    fn read(file: &Path) -> Result<EngineConfig, Box<dyn std::error::Error>> {
        let text = fs::read_to_string(file)?;
        let entries: BTreeMap<String, Entry> = toml::from_str(text.trim_start_matches('\u{feff}'))?;
        for (name, entry) in &entries {
            check_engine_name(name)
                .and_then(|()| entry.check())
                .map_err(|cause| format!("[{name}]: {cause}"))?;
        }
        let mut folder = path::absolute(file)?;
        folder.pop();
        Ok(EngineConfig { folder, entries })
    }

    /// Each engine that is configured or installed, by name.
    pub(super) fn programs(&self) -> BTreeMap<String, Result<Program, EngineError>> {
        let installed = WELL_KNOWN.iter().filter(|&&name| !self.entries.contains_key(name));
        let installed = installed.filter_map(|&name| {
            let path = find_installed(name)?;
            let folder = path.parent()?.into();
            Some((name.into(), Ok(Program { name: name.into(), path, folder, entry: Entry::default() })))
        });
        let configured = self.entries.iter().filter(|(_, entry)| entry.enabled);
        installed.chain(configured.map(|(name, entry)| (name.clone(), self.locate(name, entry)))).collect()
    }

    fn locate(&self, name: &str, entry: &Entry) -> Result<Program, EngineError> {
        let command = entry.command.as_deref().unwrap_or(name);
        let local = self.folder.join(command);
        let path =
            if command.contains('/') || local.is_file() { Some(local) } else { find_installed(command) };
        let path = path.ok_or_else(|| EngineError::Installation {
            engine: name.into(),
            cause: format!(
                "no program {command:?} is in {}, on PATH or in {GAMES_FOLDER}",
                self.folder.display()
            ),
        })?;
        Ok(Program { name: name.into(), path, folder: self.folder.clone(), entry: entry.clone() })
    }
}

fn find_installed(command: &str) -> Option<PathBuf> {
    let found = which::which(command).or_else(|_| which::which(Path::new(GAMES_FOLDER).join(command)));
    path::absolute(found.ok()?).ok()
}

/// One table of the file.
#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a table such as [pikafish]")]
pub(super) struct Entry {
    enabled: bool,
    command: Option<String>,
    args: Vec<String>,
    pub network: Option<PathBuf>,
    /// `None` stands for those that the arguments and options name.
    pub files: Option<Vec<PathBuf>>,
    options: BTreeMap<String, toml::Value>,
    pub max_hash: u32,
    pub max_threads: u32,
    timeout_seconds: f64,
    depth_timeout_seconds: f64,
    min_nodes_per_second: NonZeroU32,
}

impl Default for Entry {
    fn default() -> Entry {
        Entry {
            enabled: true,
            command: None,
            args: Vec::new(),
            network: None,
            files: None,
            options: BTreeMap::new(),
            max_hash: 1024,
            max_threads: 16,
            timeout_seconds: 30.0,
            depth_timeout_seconds: 3600.0,
            min_nodes_per_second: const { NonZeroU32::new(1000).unwrap() },
        }
    }
}

impl Entry {
    pub fn options(&self) -> impl Iterator<Item = (&str, String)> {
        let text = |value: &toml::Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        self.options.iter().map(move |(name, value)| (name.as_str(), text(value)))
    }

    pub fn deadlines(&self) -> Deadlines {
        Deadlines {
            answer: Duration::from_secs_f64(self.timeout_seconds),
            depth_search: Duration::from_secs_f64(self.depth_timeout_seconds),
            min_nodes_per_second: self.min_nodes_per_second,
        }
    }

    fn check(&self) -> Result<(), String> {
        for (key, seconds) in
            [("timeout_seconds", self.timeout_seconds), ("depth_timeout_seconds", self.depth_timeout_seconds)]
        {
            if !(seconds > 0.0 && seconds <= MAX_SECONDS) {
                return Err(format!("{key} must be above 0 and at most {MAX_SECONDS}"));
            }
        }
        for (name, value) in &self.options {
            let cause = if same_name(name, NETWORK) {
                "write network = \"FILE\" instead, so that the file is hashed"
            } else if is_owned_by_herd(name) {
                OWNED_BY_HERD
            } else if value.is_array() || value.is_table() {
                "its value must be a string, a number or a boolean"
            } else if value.as_str().is_some_and(|text| text.contains(char::is_control)) {
                "its value has a control character"
            } else {
                continue;
            };
            return Err(format!("option {name:?}: {cause}"));
        }
        Ok(())
    }
}

#[derive(Clone, Copy)]
pub(super) struct Deadlines {
    /// For anything that takes no thought, and on top of the time for what does.
    pub answer: Duration,
    depth_search: Duration,
    min_nodes_per_second: NonZeroU32,
}

impl Deadlines {
    /// The longest that a healthy engine on a loaded machine takes to reach the first of its limits.
    pub fn thinking_time(&self, limits: &EngineSpec) -> Duration {
        let by_nodes = limits.nodes.map(|nodes| Duration::from_secs(nodes) / self.min_nodes_per_second.get());
        let by_clock = limits.movetime.map(Duration::from_millis);
        by_nodes.into_iter().chain(by_clock).min().unwrap_or(self.depth_search)
    }
}

/// An engine whose program has been looked up.
#[derive(Clone)]
pub(super) struct Program {
    pub name: String,
    pub path: PathBuf,
    /// Where it runs, so that relative paths among its arguments and options start from there too.
    pub folder: PathBuf,
    pub entry: Entry,
}

impl Program {
    pub fn command(&self) -> Command {
        let mut command = Command::new(&self.path);
        // The cluster's token is no business of an engine's, whose output can reach an error message.
        command.args(&self.entry.args).current_dir(&self.folder).env_remove("HERD_TOKEN");
        // A wrapper such as Debian's `gnuchessu` looks for its engine where Herd does.
        let inherited = env::var_os("PATH");
        if let Ok(path) =
            env::join_paths(inherited.iter().flat_map(env::split_paths).chain([GAMES_FOLDER.into()]))
        {
            command.env("PATH", path);
        }
        command
    }

    /// The files that are configured, or else those that its arguments name.
    pub fn files(&self) -> Vec<PathBuf> {
        match &self.entry.files {
            Some(files) => files.iter().map(|file| self.folder.join(file)).collect(),
            None => self
                .entry
                .args
                .iter()
                .flat_map(|argument| named_by_argument(argument, &self.folder))
                .collect(),
        }
    }

    pub fn unusable(&self, cause: String) -> EngineError {
        EngineError::Installation { engine: self.name.clone(), cause }
    }

    pub fn bad_option(&self, option: &str, cause: String) -> EngineError {
        EngineError::Option { engine: self.name.clone(), option: option.into(), cause }
    }
}
