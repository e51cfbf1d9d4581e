//! The engine processes of a worker, lent to one game at a time.

use std::{
    collections::VecDeque,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use futures::future::join_all;
use herd_rules::Game;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, SemaphorePermit};

use super::{
    EngineConfig, EngineError, EngineSpec, Offer, Table,
    discovery::prove,
    limits::Trials,
    profile::{Profile, Setup},
    session::Session,
};

pub(super) const SEATS: usize = 2;
const RESTARTS: &str = "herd_worker_engine_restarts_total";
/// Beyond any machine, and within what a semaphore can count.
const MOST: usize = 1 << 20;

/// A cheap handle to the pool. The processes end with the last handle and the last [`Table`].
#[derive(Clone)]
pub struct Engines(Arc<Pool>);

#[derive(Default)]
struct Proofs {
    profiles: Vec<Profile>,
    offers: Vec<Offer>,
    refusals: Vec<(String, String)>,
}

pub(super) struct Pool {
    proofs: Arc<Proofs>,
    tables: Arc<Semaphore>,
    /// One for each seat of each table, held by a process whether seated or idle.
    berths: Arc<Semaphore>,
    cores: Semaphore,
    core_count: u32,
    /// The longest idle comes first.
    idle: Mutex<VecDeque<Engine>>,
}

pub(super) struct Engine {
    pub session: Session,
    pub setup: Setup,
    pub trials: Trials,
    berth: OwnedSemaphorePermit,
}

impl Engines {
    /// Starts, proves and stops each engine that is configured or installed.
    ///
    /// `tables` bounds the games in flight, with at most two processes each. `searches` bounds the
    /// threads that think at once. Dropping the future ends what it has started.
    pub async fn discover(config: EngineConfig, tables: usize, searches: usize) -> Engines {
        // So that the first loss shows as a rise.
        metrics::counter!(RESTARTS).increment(0);
        let mut proofs = Proofs::default();
        let (names, programs): (Vec<_>, Vec<_>) = config.programs().into_iter().unzip();
        let outcomes = join_all(programs.into_iter().map(|program| async { prove(program?).await })).await;
        for (name, outcome) in names.into_iter().zip(outcomes) {
            match outcome {
                Ok((profile, offer)) => {
                    proofs.profiles.push(profile);
                    proofs.offers.push(offer);
                }
                Err(cause) => proofs.refusals.push((name, cause.to_string())),
            }
        }
        Engines::new(Arc::new(proofs), tables, searches)
    }

    /// A pool of the same engines, with processes of its own, that never waits for this one.
    pub fn beside(&self, tables: usize) -> Engines {
        Engines::new(self.0.proofs.clone(), tables, tables)
    }

    fn new(proofs: Arc<Proofs>, tables: usize, searches: usize) -> Engines {
        let (tables, searches) = (tables.min(MOST), searches.clamp(1, MOST));
        Engines(Arc::new(Pool {
            proofs,
            tables: Arc::new(Semaphore::new(tables)),
            berths: Arc::new(Semaphore::new(tables * SEATS)),
            cores: Semaphore::new(searches),
            core_count: searches as u32,
            idle: Mutex::default(),
        }))
    }

    pub fn offers(&self) -> &[Offer] {
        &self.0.proofs.offers
    }

    /// The engines that are configured or installed but failed their proof, each with the reason.
    pub fn refusals(&self) -> &[(String, String)] {
        &self.0.proofs.refusals
    }

    /// How many threads this player searches with. A player that cannot be set up fails later, and counts as one.
    pub fn threads_of(&self, spec: &EngineSpec, game: Game) -> usize {
        let setup = self.0.profile(&spec.name).and_then(|profile| profile.setup(spec, game));
        setup.map_or(1, |setup| setup.threads() as usize)
    }

    /// `None` while every table is taken.
    pub fn try_table(&self) -> Option<Table> {
        let place = self.0.tables.clone().try_acquire_owned().ok()?;
        Some(Table::new(self.0.clone(), place))
    }

    /// Waits for its turn.
    pub async fn table(&self) -> Table {
        let place = self.0.tables.clone().acquire_owned().await.expect("the semaphore is never closed");
        Table::new(self.0.clone(), place)
    }
}

impl Pool {
    pub fn profile(&self, name: &str) -> Result<&Profile, EngineError> {
        self.proofs.profiles.iter().find(|profile| profile.program.name == name).ok_or_else(|| {
            let offered = self.proofs.offers.iter().map(|offer| offer.name.clone()).collect();
            EngineError::UnknownEngine { engine: name.into(), offered }
        })
    }

    pub async fn cores_for(&self, setup: &Setup) -> SemaphorePermit<'_> {
        let cores = self.cores.acquire_many(setup.threads().clamp(1, self.core_count));
        cores.await.expect("the semaphore is never closed")
    }

    pub fn idle(&self) -> MutexGuard<'_, VecDeque<Engine>> {
        self.idle.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// A process with this setup that remembers nothing of any other game.
    pub async fn engage(&self, profile: &Profile, setup: Setup) -> Result<Engine, EngineError> {
        profile.check_files().await?;
        let berth = match self.claim(&setup) {
            Some(Claim::Free(berth)) => berth,
            Some(Claim::Idle(mut engine)) => {
                // One that died while idle has spoilt no game, so it is replaced without a word.
                if engine.setup == setup && engine.session.new_game(&[]).await.inspect_err(count_loss).is_ok()
                {
                    return Ok(*engine);
                }
                engine.session.stop().await;
                engine.berth
            }
            None => return Err(profile.program.unusable("the pool has no room for a process".into())),
        };
        Ok(Engine { session: profile.launch(&setup).await?, setup, trials: Trials::default(), berth })
    }

    /// A warm process, else room for a new one, else the process to give way. There are as many berths
    /// as seats, so an empty seat always finds one of these.
    fn claim(&self, setup: &Setup) -> Option<Claim> {
        let mut idle = self.idle();
        let warm = idle.iter().rposition(|engine| engine.setup == *setup);
        if warm.is_none()
            && let Ok(berth) = self.berths.clone().try_acquire_owned()
        {
            return Some(Claim::Free(berth));
        }
        idle.remove(warm.unwrap_or(0)).map(|engine| Claim::Idle(Box::new(engine)))
    }
}

/// After a fault the process is dead, and the next search starts another.
pub(super) fn count_loss(error: &EngineError) {
    metrics::counter!(RESTARTS).increment(matches!(error, EngineError::Failed { .. }).into());
}

enum Claim {
    Free(OwnedSemaphorePermit),
    Idle(Box<Engine>),
}
