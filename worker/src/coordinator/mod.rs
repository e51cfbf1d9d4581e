//! Keeps the game threads supplied with games, and the orchestrator with results.

mod models;
mod results;

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::{Arc, atomic::Ordering},
    time::{Duration, Instant},
};

use herd_arena::{Inbox, LoopSettings, engine::Engines};
use herd_jobs::{EngineOffer, Lease, ModelInfo, ModelRef, Orders, Poll, Question, VERSION, Worker};
use herd_proto::ClientError;
use tokio::{sync::mpsc, task::JoinSet};
use tokio_util::sync::CancellationToken;

use crate::{
    Settings, WorkerError,
    cores::Cores,
    error::PlayError,
    game_thread::{GameThread, spawner},
    job_state::{JobState, Rate},
    link::{self, Link, LinkEvent},
    model_cache::ModelCache,
    move_service::MoveService,
    plan::Plan,
    queues::{OpenJob, WorkQueues, locked},
};

const TICK: Duration = Duration::from_millis(100);
const HEARTBEAT: Duration = Duration::from_secs(2);
const SHUTDOWN_GRACE: Duration = Duration::from_secs(1);

/// The end of something that ran in the background. Jobs are named by their attempt.
enum Event {
    Engines(Engines),
    Prepared(u64, Result<Box<Plan>, PlayError>),
    Reloaded(Box<models::Reload>),
    Committed(u64, Result<Vec<u64>, ClientError>),
    Replied,
}

pub(crate) struct Coordinator {
    status: Worker,
    queues: Arc<WorkQueues>,
    game_threads: Vec<(Inbox, std::thread::JoinHandle<()>)>,
    model_cache: ModelCache,
    move_service: Arc<MoveService>,
    most_models: usize,
    /// Where the tags that its jobs follow stood at the last poll.
    tags: BTreeMap<ModelRef, ModelInfo>,
    jobs: HashMap<u64, JobState>,
    tasks: JoinSet<Event>,
    rate: Rate,
    /// Whether the stream is up and the last poll has been answered.
    may_poll: bool,
    next_poll: Instant,
    /// The jobs that the last poll asked for more of.
    asked_for: BTreeSet<String>,
}

impl Coordinator {
    pub fn start(link: Arc<dyn Link>, settings: Settings) -> Result<Coordinator, WorkerError> {
        let Settings { threads, models, own_families, most_models, engines, engine_pool } = settings;
        let queues = Arc::new(WorkQueues {
            threads,
            loop_settings: LoopSettings {
                batch_games: models.batch_games(),
                groups: if models.is_asynchronous() || !own_families.loaders.is_empty() { 2 } else { 1 },
                cache_bytes: models.cache_bytes() / threads,
            },
            cores: Cores::new(threads),
            engine_pool,
            engines: Default::default(),
            jobs: Default::default(),
            reports: Default::default(),
            wake_coordinator: Default::default(),
            stopping: Default::default(),
        });
        let spawner = spawner(threads).map_err(|cause| WorkerError::Thread(cause.to_string()))?;
        let start_thread = |_| {
            let inbox = Inbox::default();
            let play = {
                let queues = queues.clone();
                let spawner = spawner.clone();
                let inbox = inbox.clone();
                || GameThread::run(queues, spawner, inbox)
            };
            let thread = std::thread::Builder::new().name("games".into()).spawn(play);
            Ok((inbox, thread.map_err(|cause| WorkerError::Thread(cause.to_string()))?))
        };
        let game_threads = (0..threads).map(start_thread).collect::<Result<_, WorkerError>>()?;

        let mut tasks = JoinSet::new();
        // One more search than cores, to cover the moment between a move and the next request.
        tasks
            .spawn(async move { Event::Engines(Engines::discover(engines, engine_pool, threads + 1).await) });
        let host: String = gethostname::gethostname()
            .to_string_lossy()
            .chars()
            .filter(|c| c.is_ascii_alphanumeric() || *c == '-')
            .take(48)
            .collect();
        let status = Worker {
            id: format!("{:06x}-{host}", rand::random_range(0..1 << 24)),
            device: models.describe(),
            threads: threads as u32,
            proving_engines: true,
            version: VERSION.into(),
            families: own_families.loaders.keys().cloned().collect(),
            only_families: own_families.only,
            ..Worker::default()
        };
        tracing::info!("worker {} on {} with {threads} threads", status.id, status.device);
        let model_cache = ModelCache::new(link, models, own_families, queues.cores.clone());
        Ok(Coordinator {
            status,
            queues,
            game_threads,
            move_service: Arc::new(MoveService::new(model_cache.urgent())),
            model_cache,
            most_models,
            tags: BTreeMap::new(),
            jobs: HashMap::new(),
            tasks,
            rate: Rate::new(),
            may_poll: false,
            next_poll: Instant::now(),
            asked_for: BTreeSet::new(),
        })
    }

    pub async fn run(mut self, shutdown: CancellationToken) -> Result<(), WorkerError> {
        let (polls, outgoing) = mpsc::channel(1);
        let (incoming, mut link_events) = mpsc::unbounded_channel();
        let link = self.model_cache.link.clone();
        let mut stream = JoinSet::new();
        stream.spawn(async move { link::keep_open(&*link, outgoing, incoming).await });
        loop {
            tokio::select! {
                () = shutdown.cancelled() => break,
                Some(event) = link_events.recv() => self.handle_link_event(event)?,
                Some(event) = self.tasks.join_next() => self.handle(event.map_err(|cause| WorkerError::Thread(cause.to_string()))?),
                _ = tokio::time::timeout(TICK, self.queues.wake_coordinator.notified()) => {}
            }
            if self.game_threads.iter().any(|(_, thread)| thread.is_finished()) {
                return Err(WorkerError::Thread("a game thread".into()));
            }
            self.record_results(false);
            // Before the poll, which would tell the orchestrator that the jobs were at fault.
            self.model_cache.host.check_alive().map_err(WorkerError::Device)?;
            self.forget_idle_jobs();
            self.admit_jobs();
            if let Some(poll) = self.poll() {
                let _ = polls.try_send(poll);
            }
        }
        self.queues.stopping.store(true, Ordering::Relaxed);
        let _ = tokio::time::timeout(SHUTDOWN_GRACE, self.commit_the_rest()).await;
        let leaving = async {
            while !self.may_poll {
                self.handle_link_event(link_events.recv().await?).ok()?;
            }
            let last = Poll { worker: self.status.clone(), leaving: true, ..Poll::default() };
            polls.send(last).await.ok()?;
            drop(polls);
            stream.join_next().await
        };
        let _ = tokio::time::timeout(SHUTDOWN_GRACE, leaving).await;
        Ok(())
    }

    fn handle_link_event(&mut self, event: LinkEvent) -> Result<(), WorkerError> {
        match event {
            LinkEvent::Refused(error) => return Err(error.into()),
            LinkEvent::Broken => self.may_poll = false,
            LinkEvent::Connected => (self.may_poll, self.next_poll) = (true, Instant::now()),
            LinkEvent::Orders(orders) => match *orders {
                Orders::Question(question) => self.answer(question),
                Orders::Wake => self.next_poll = Instant::now(),
                Orders::Polled { lease, revoked, tags } => {
                    self.tags = tags;
                    self.apply_orders(lease, revoked)
                }
            },
        }
        Ok(())
    }

    fn answer(&mut self, question: Question) {
        let move_service = self.move_service.clone();
        self.tasks.spawn(async move {
            move_service.reply_to(question).await;
            Event::Replied
        });
    }

    fn apply_orders(&mut self, lease: Option<Lease>, revoked: Vec<u64>) {
        self.may_poll = true;
        self.model_cache.own_families.offered.cancel();
        for lease in revoked {
            self.jobs.values_mut().for_each(|state| state.revoke(lease));
        }
        self.follow();
        if let Some(lease) = lease {
            self.accept(lease);
            self.next_poll = Instant::now();
        }
    }

    /// The lease of a job that has to wait for room goes back with the next poll, which does not list it.
    fn accept(&mut self, lease: Lease) {
        let job = &lease.job;
        let attempt = job.attempt;
        if !self.jobs.contains_key(&attempt) {
            self.jobs.retain(|_, earlier| earlier.id != job.id);
            self.jobs.insert(attempt, JobState::new(job.id.clone(), job.spec.clone()));
            self.admit_jobs();
        }
        self.hold_back_rollouts(attempt);
        if let Some(state) = self.jobs.get_mut(&attempt).filter(|state| state.admitted) {
            state.accept(&lease);
        }
        self.share_jobs();
    }

    fn handle(&mut self, event: Event) {
        match event {
            Event::Engines(engines) => self.offer(engines),
            Event::Prepared(attempt, Err(cause)) => self.refuse(attempt, cause.to_string()),
            Event::Committed(attempt, Err(cause)) => self.refuse(attempt, cause.to_string()),
            Event::Prepared(attempt, Ok(plan)) => {
                let Some(state) = self.jobs.get_mut(&attempt) else { return };
                (state.plan, state.rate, state.last_busy) = (Some(plan.into()), Rate::new(), Instant::now());
                self.next_poll = Instant::now();
                self.follow();
                self.hold_back_rollouts(attempt);
                self.share_jobs();
            }
            Event::Committed(attempt, Ok(leases)) => {
                _ = self.jobs.entry(attempt).and_modify(|state| state.committed(&leases))
            }
            Event::Reloaded(reload) => self.switch(*reload),
            Event::Replied => {}
        }
    }

    fn offer(&mut self, engines: Engines) {
        for offer in engines.offers() {
            self.status.engines.push(EngineOffer {
                name: offer.name.clone(),
                games: offer.games.clone(),
                identity: offer.identity.clone(),
            });
        }
        for (name, cause) in engines.refusals() {
            tracing::warn!("the engine {name} is not offered: {cause}");
            self.status.broken_engines.insert(name.clone(), cause.clone());
        }
        self.move_service.use_engines(&engines);
        let _ = self.queues.engines.set(engines);
        (self.status.proving_engines, self.next_poll) = (false, Instant::now());
    }

    /// Shows the game threads the jobs as they now stand.
    fn share_jobs(&self) {
        let open =
            |state: &JobState| Some(OpenJob { plan: state.plan.clone()?, backlog: state.backlog.clone() });
        *locked(&self.queues.jobs) = self.jobs.values().filter_map(open).collect();
        self.game_threads.iter().for_each(|(inbox, _)| inbox.wake());
    }

    /// The next poll, if one is due.
    fn poll(&mut self) -> Option<Poll> {
        let wanted_items: BTreeMap<String, u64> =
            self.jobs.values().map(|state| (state.id.clone(), state.wanted_items(&self.queues))).collect();
        let wants_more: BTreeSet<String> =
            wanted_items.iter().filter(|&(_, &items)| items > 0).map(|(id, _)| id.clone()).collect();
        if !self.may_poll || (Instant::now() < self.next_poll && wants_more.is_subset(&self.asked_for)) {
            return None;
        }

        (self.may_poll, self.next_poll, self.asked_for) = (false, Instant::now() + HEARTBEAT, wants_more);
        let plans = self.jobs.values().filter_map(|state| state.plan.as_ref());
        let loaded =
            plans.flat_map(|plan| plan.versions()).flatten().chain(self.move_service.recent_models());
        let models: BTreeSet<String> = loaded.map(|version| version.info.label()).collect();
        Some(Poll {
            worker: Worker {
                models: Vec::from_iter(models),
                games_per_second: self.rate.per_second(),
                ..self.status.clone()
            },
            leases: self.jobs.values().flat_map(JobState::leases).collect(),
            follows: self
                .jobs
                .values()
                .flat_map(|state| state.spec.players())
                .filter_map(|player| player.followed())
                .collect(),
            wanted_items,
            leaving: false,
        })
    }
}

impl Drop for Coordinator {
    /// Waits for the game threads, so that none is inside a GPU call when the process exits.
    fn drop(&mut self) {
        self.queues.stopping.store(true, Ordering::Relaxed);
        self.jobs.clear();
        self.share_jobs();
        // A game thread may never come back from a GPU that is lost.
        let is_alive = self.model_cache.host.check_alive().is_ok();
        self.game_threads.drain(..).filter(|_| is_alive).for_each(|(_, thread)| drop(thread.join()));
    }
}
