//! A proven engine, and how a job's request becomes the setup of one of its processes.

use herd_rules::Game;

use super::{
    EngineError, EngineSpec,
    config::Program,
    files::HashedFile,
    notation::Notation,
    options::{Declarations, HASH, Kind, Setting, THREADS, VARIANT},
    session::Session,
};

/// An engine that a worker can run.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Offer {
    pub name: String,
    pub games: Vec<Game>,
    /// The UCI id, the hashes of the network and other files, and the configured options, on one line.
    pub identity: String,
}

pub(super) struct Profile {
    pub program: Program,
    /// Its `id name`.
    pub id: String,
    pub declared: Declarations,
    /// The network and the configured options, which a job cannot change.
    pub fixed: Vec<Setting>,
    pub notations: Vec<Notation>,
    /// The program, and each file in its identity.
    pub files: Vec<HashedFile>,
}

/// All that tells one process from another. Limits are no part of it: they go with each search.
#[derive(Clone, PartialEq, Eq)]
pub(super) struct Setup {
    engine: String,
    pub notation: Notation,
    settings: Vec<Setting>,
}

impl Setup {
    pub fn threads(&self) -> u32 {
        let threads = self.settings.iter().find(|setting| setting.name == THREADS);
        threads.and_then(|setting| setting.value.parse().ok()).unwrap_or(1)
    }
}

impl Profile {
    pub fn setup(&self, spec: &EngineSpec, game: Game) -> Result<Setup, EngineError> {
        let engine = self.program.name.clone();
        let Some(&notation) = self.notations.iter().find(|notation| notation.game() == game) else {
            return Err(EngineError::GameNotPlayed { engine, game });
        };
        let requested = spec.options.iter().map(|(name, value)| {
            self.admit(name, value).map_err(|cause| self.program.bad_option(name, cause))
        });
        Ok(Setup { engine, notation, settings: self.settings(game, requested.collect::<Result<_, _>>()?) })
    }

    /// Everything that a process is told, in an order that does not depend on how the job spelt it.
    pub fn settings(&self, game: Game, mut requested: Vec<Setting>) -> Vec<Setting> {
        requested.extend(self.fixed.iter().cloned());
        requested.extend(self.defaults().chain(self.variant(game)));
        // The sort is stable, so the first of each name wins.
        requested
            .sort_by_key(|setting| (setting.name != VARIANT, setting.name != THREADS, setting.name.clone()));
        requested.dedup_by(|later, earlier| later.name == earlier.name);
        requested
    }

    /// One thread keeps a node-limited search reproducible, and a small table is quick to clear. An engine's own
    /// book would choose moves at random, whatever the limit.
    pub fn defaults(&self) -> impl Iterator<Item = Setting> {
        [(THREADS, "1"), (HASH, "16"), ("OwnBook", "false")]
            .into_iter()
            .filter_map(|(name, value)| self.setting(name, value))
    }

    /// `None` for an engine that has no choice of games, or not this one.
    pub fn variant(&self, game: Game) -> Option<Setting> {
        self.setting(VARIANT, game.name())
    }

    /// Fails if the engine is no longer what its identity says. A process that holds the old weights is no help,
    /// since whoever starts a job now expects the new ones.
    pub async fn check_files(&self) -> Result<(), EngineError> {
        for file in &self.files {
            if file.has_changed().await {
                let path = file.path.display();
                return Err(self.program.unusable(format!("{path} has changed: restart the worker")));
            }
        }
        Ok(())
    }

    /// Starts a process, ready for a game.
    pub async fn launch(&self, setup: &Setup) -> Result<Session, EngineError> {
        let (mut session, greeting) = Session::start(&self.program).await?;
        if greeting.id != self.id {
            let cause = format!("it was {:?}, and is now {:?}: restart the worker", self.id, greeting.id);
            return Err(self.program.unusable(cause));
        }
        session.new_game(&setup.settings).await?;
        Ok(session)
    }

    fn setting(&self, name: &str, value: &str) -> Option<Setting> {
        self.declared.get(name)?.set(value).ok()
    }

    /// Only the engine's own words and plain numbers come out, so no text of a job's reaches a process.
    fn admit(&self, name: &str, value: &str) -> Result<Setting, String> {
        let declared = self.declared.require(name)?;
        if declared.kind == Kind::Text {
            return Err(
                "it takes free text, which could name a file: set it in the worker's --engines file".into()
            );
        }
        let setting = declared.set(value)?;
        if let Some(fixed) = self.fixed.iter().find(|fixed| fixed.name == setting.name) {
            let refusal = || format!("the worker's --engines file fixes it at {}", fixed.value);
            return (*fixed == setting).then_some(setting).ok_or_else(refusal);
        }
        let entry = &self.program.entry;
        for (name, key, most) in
            [(HASH, "max_hash", entry.max_hash), (THREADS, "max_threads", entry.max_threads)]
        {
            if setting.name == name && setting.value.parse().is_ok_and(|number: i64| number > most.into()) {
                return Err(format!("the worker allows at most {most}: raise {key} in its --engines file"));
            }
        }
        Ok(setting)
    }
}
