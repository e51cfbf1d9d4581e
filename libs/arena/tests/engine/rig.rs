//! A folder with a configuration and a scripted Pikafish, and ways to see what became of its processes.

use std::{collections::HashSet, fs, os::unix::fs::symlink, path::PathBuf, process::Command, time::Duration};

use herd_arena::engine::{EngineConfig, EngineError, EngineSpec, Engines, Reply, Table};
use herd_rules::{Board, Game, Move, Referee};
use tempfile::TempDir;

const SCRIPT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/engine/scripted_pikafish.py");
/// Where a process's limits are tried. A `ucinewgame` ends the trials.
const TRIAL: &str = "position startpos moves a0a1 i9i8 i0i1 a9a8";

pub struct Rig(TempDir);

impl Rig {
    /// `settings` continues the table `[pikafish]`. No other engine is enabled.
    pub fn new(arguments: &[&str], settings: &str) -> Rig {
        let rig = Rig(tempfile::Builder::new().prefix("engine rig ").tempdir().unwrap());
        fs::create_dir(rig.path("bin")).unwrap();
        symlink(SCRIPT, rig.path("bin/pikafish")).unwrap();
        rig.write("bin/pikafish.nnue", "weights");
        let arguments = [&["--log", "log"], arguments].concat();
        let others = "stockfish.enabled = false\nfairy-stockfish.enabled = false";
        let entry = format!("[pikafish]\ncommand = 'bin/pikafish'\nargs = {arguments:?}\n{settings}");
        rig.write("engines.toml", &format!("{others}\n{entry}"));
        rig
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, text: &str) {
        fs::write(self.path(name), text).unwrap();
    }

    pub fn config(&self) -> Result<EngineConfig, EngineError> {
        EngineConfig::load(Some(&self.path("engines.toml")))
    }

    pub async fn discover(&self, tables: usize, searches: usize) -> Engines {
        Engines::discover(self.config().unwrap(), tables, searches).await
    }

    /// A pool whose log holds nothing of the proof.
    pub async fn pool(&self, tables: usize, searches: usize) -> Engines {
        let engines = self.discover(tables, searches).await;
        assert_eq!(engines.refusals(), []);
        self.write("log", "");
        engines
    }

    pub async fn refusal(&self) -> String {
        let engines = self.discover(1, 1).await;
        assert_eq!(engines.offers(), []);
        engines.refusals()[0].1.clone()
    }

    /// What the processes have read, but for the trials of their limits.
    pub fn log(&self) -> Vec<Heard> {
        let read = |line: &str| {
            let [pid, time, command] = line.splitn(3, ' ').collect::<Vec<_>>()[..] else { return None };
            Some(Heard { pid: pid.parse().ok()?, time: time.parse().ok()?, command: command.into() })
        };
        let mut on_trial = HashSet::new();
        let is_outside_trials = |heard: &Heard| {
            if heard.command == TRIAL {
                on_trial.insert(heard.pid);
            }
            let is_outside = !on_trial.contains(&heard.pid);
            if heard.command == "ucinewgame" {
                on_trial.remove(&heard.pid);
            }
            is_outside
        };
        let log = fs::read_to_string(self.path("log")).unwrap_or_default();
        log.lines().filter_map(read).filter(is_outside_trials).collect()
    }

    pub fn commands(&self) -> Vec<String> {
        self.log().into_iter().map(|heard| heard.command).filter(|command| command != "isready").collect()
    }

    /// The processes started, in order.
    pub fn pids(&self) -> Vec<u32> {
        self.log().iter().filter(|heard| heard.command == "uci").map(|heard| heard.pid).collect()
    }

    pub async fn until_searching(&self) {
        eventually("a search begins", || self.commands().iter().any(|line| line.starts_with("go"))).await;
    }
}

/// A command that a scripted engine read.
pub struct Heard {
    pub pid: u32,
    pub time: f64,
    pub command: String,
}

pub struct Listed {
    pub pid: u32,
    pub group: u32,
    pub zombie: bool,
}

pub fn processes() -> Vec<Listed> {
    let listing =
        Command::new("ps").args(["-A", "-o", "pid=,pgid=,stat="]).output().expect("ps is installed");
    let read = |line: &str| {
        let fields: Vec<_> = line.split_whitespace().collect();
        let (pid, group) = (fields[0].parse().unwrap(), fields[1].parse().unwrap());
        Listed { pid, group, zombie: fields[2].starts_with('Z') }
    };
    String::from_utf8_lossy(&listing.stdout).lines().map(read).collect()
}

pub fn is_reaped(pid: u32) -> bool {
    processes().iter().all(|process| process.pid != pid)
}

/// Orphans are for init to reap, which a container's may never do.
pub fn group_is_dead(leader: u32) -> bool {
    processes().iter().all(|process| process.zombie || (process.group != leader && process.pid != leader))
}

pub async fn until_gone(pid: u32) {
    eventually("the engine is reaped and its child is dead", || is_reaped(pid) && group_is_dead(pid)).await;
}

pub async fn eventually(what: &str, holds: impl Fn() -> bool) {
    for _ in 0..3000 {
        if holds() {
            return;
        }
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
    panic!("still waiting until {what}");
}

pub fn spec(name: &str, nodes: u64, options: &[(&str, &str)]) -> EngineSpec {
    let options = options.iter().map(|&(name, value)| (name.into(), value.into())).collect();
    EngineSpec { name: name.into(), nodes: Some(nodes), options, ..EngineSpec::default() }
}

pub fn pikafish() -> EngineSpec {
    spec("pikafish", 50, &[])
}

pub async fn first_move(table: &mut Table, spec: &EngineSpec) -> Result<Reply, EngineError> {
    table.search(0, spec, &Board::start(Game::Xiangqi), &[]).await
}

/// The engines that are installed, with no configuration.
pub async fn installed(tables: usize, searches: usize) -> Engines {
    let engines = Engines::discover(EngineConfig::load(None).unwrap(), tables, searches).await;
    for name in ["fairy-stockfish", "stockfish"] {
        let offered = engines.offers().iter().any(|offer| offer.name == name);
        assert!(offered, "these tests need {name} installed; refusals: {:?}", engines.refusals());
    }
    engines
}

/// Plays on to a verdict or the limit, and fails at an illegal move.
pub async fn play(mut table: Table, seats: [&EngineSpec; 2], mut game: Referee, plies: usize) -> Vec<Move> {
    while game.verdict().is_none() && game.moves().len() < plies {
        let seat = game.moves().len() % 2;
        let reply = table.search(seat, seats[seat], game.start(), game.moves()).await.unwrap();
        game.play(reply.choice.unwrap()).unwrap();
    }
    game.moves().to_vec()
}

#[track_caller]
pub fn assert_says(message: impl ToString, expected: &str) {
    let message = message.to_string();
    assert!(message.contains(expected), "{expected:?} is not in {message:?}");
}
