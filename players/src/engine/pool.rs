//! The engine processes of a worker, lent to one game at a time.

use std::{
    collections::VecDeque,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use futures::future::join_all;
use herd_rules::{Board, Move};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::{
    EngineConfig, EngineError, EngineSpec, Offer, Reply,
    discovery::prove,
    profile::{Profile, Setup},
    session::Session,
};

const SEATS: usize = 2;
/// Beyond any machine, and within what a semaphore can count.
const MOST: usize = 1 << 20;

/// A cheap handle to the pool. The processes end with the last handle and the last [`Table`].
#[derive(Clone)]
pub struct Engines(Arc<Pool>);

struct Pool {
    profiles: Vec<Profile>,
    offers: Vec<Offer>,
    refusals: Vec<(String, String)>,
    tables: Arc<Semaphore>,
    /// One for each seat of each table, held by a process whether seated or idle.
    berths: Arc<Semaphore>,
    cores: Semaphore,
    core_count: u32,
    /// The longest idle comes first.
    idle: Mutex<VecDeque<Engine>>,
}

struct Engine {
    session: Session,
    setup: Setup,
    berth: OwnedSemaphorePermit,
}

impl Engines {
    /// Starts, proves and stops each engine that is configured or installed.
    ///
    /// `tables` bounds the games in flight, with at most two processes each. `searches` bounds the
    /// threads that think at once. Dropping the future kills what it has started.
    pub async fn discover(config: EngineConfig, tables: usize, searches: usize) -> Engines {
        let (tables, searches) = (tables.min(MOST), searches.clamp(1, MOST));
        let mut pool = Pool {
            profiles: Vec::new(),
            offers: Vec::new(),
            refusals: Vec::new(),
            tables: Arc::new(Semaphore::new(tables)),
            berths: Arc::new(Semaphore::new(tables * SEATS)),
            cores: Semaphore::new(searches),
            core_count: searches as u32,
            idle: Mutex::default(),
        };
        let (names, programs): (Vec<_>, Vec<_>) = config.programs().into_iter().unzip();
        let proofs = join_all(programs.into_iter().map(|program| async { prove(program?).await })).await;
        for (name, proof) in names.into_iter().zip(proofs) {
            match proof {
                Ok((profile, offer)) => {
                    pool.profiles.push(profile);
                    pool.offers.push(offer);
                }
                Err(cause) => pool.refusals.push((name, cause.to_string())),
            }
        }
        Engines(Arc::new(pool))
    }

    pub fn offers(&self) -> &[Offer] {
        &self.0.offers
    }

    /// The engines that are configured or installed but failed their proof, each with the reason.
    pub fn refusals(&self) -> &[(String, String)] {
        &self.0.refusals
    }

    /// `None` while every table is taken.
    pub fn try_table(&self) -> Option<Table> {
        let place = self.0.tables.clone().try_acquire_owned().ok()?;
        Some(Table { pool: self.0.clone(), seats: Default::default(), _place: place })
    }
}

impl Pool {
    fn profile(&self, name: &str) -> Result<&Profile, EngineError> {
        self.profiles.iter().find(|profile| profile.program.name == name).ok_or_else(|| {
            let offered = self.offers.iter().map(|offer| offer.name.clone()).collect();
            EngineError::UnknownEngine { engine: name.into(), offered }
        })
    }

    fn idle(&self) -> MutexGuard<'_, VecDeque<Engine>> {
        self.idle.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// A process with this setup that remembers nothing of any other game.
    async fn engage(&self, profile: &Profile, setup: Setup) -> Result<Engine, EngineError> {
        let berth = match self.claim(&setup) {
            Some(Claim::Free(berth)) => berth,
            Some(Claim::Idle(mut engine)) => {
                // One that died while idle has spoilt no game, so it is replaced without a word.
                if engine.setup == setup && engine.session.new_game(&[]).await.is_ok() {
                    return Ok(*engine);
                }
                engine.session.stop().await;
                engine.berth
            }
            None => return Err(profile.program.unusable("the pool has no room for a process".into())),
        };
        Ok(Engine { session: profile.launch(&setup).await?, setup, berth })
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

enum Claim {
    Free(OwnedSemaphorePermit),
    Idle(Box<Engine>),
}

/// One game's hold on the pool, with a process for each seat that searches. It may be dropped anywhere.
pub struct Table {
    pool: Arc<Pool>,
    seats: [Option<Engine>; SEATS],
    _place: OwnedSemaphorePermit,
}

impl Table {
    /// Asks the engine in seat 0 or 1 for the move that follows `moves`.
    ///
    /// If the search fails or is dropped, its process is killed and the seat's next search has another.
    pub async fn search(
        &mut self,
        seat: usize,
        spec: &EngineSpec,
        start: &Board,
        moves: &[Move],
    ) -> Result<Reply, EngineError> {
        let pool = &*self.pool;
        let seat = self.seats.get_mut(seat).ok_or(EngineError::NoSuchSeat(seat))?;
        spec.check()?;
        let profile = pool.profile(&spec.name)?;
        let setup = profile.setup(spec, start.game())?;
        let notation = setup.notation;
        let position = notation.position_command(start, moves);

        // Starting a process needs a core too: a crowd that started at once would miss its deadlines.
        let _cores = pool.cores.acquire_many(setup.threads().clamp(1, pool.core_count)).await;
        // The future owns the process while it thinks, so that dropping the future kills it.
        let mut engine = match seat.take() {
            Some(engine) if engine.setup == setup => engine,
            unsuited => {
                pool.idle().extend(unsuited);
                pool.engage(profile, setup).await?
            }
        };
        let (text, score) = engine.session.search(&position, spec).await?;
        *seat = Some(engine);
        Ok(Reply { choice: notation.read_move(&text).ok_or(text), score })
    }
}

impl Drop for Table {
    fn drop(&mut self) {
        self.pool.idle().extend(self.seats.iter_mut().filter_map(Option::take));
    }
}
