//! The learner's opponents on the cluster: a rollout job for each, mixed into batches.

use std::{
    collections::VecDeque,
    time::{Duration, Instant},
};

use herd_arena::{ModelSpec, PlayerSpec, Sampling};
use herd_client::{Client, ClientError, Cluster};
use herd_jobs::{ModelRef, Player};
use tokio::sync::{mpsc, watch};

use super::{describe_scores, rollouts::RolloutJob};
use crate::{
    ppo::{Pool, PpoState, Seat, Settings, Trajectory, TrajectoryBatch},
    runs::{Result, RunError, Within},
};

/// Holds the run's step 0.
const START_TAG: &str = "start";
const POLL: Duration = Duration::from_millis(40);
const BETWEEN_NOTES: Duration = Duration::from_secs(60);
/// Training waits for a cluster that is away, for as long as its budget lasts.
const PATIENCE: Duration = Duration::MAX;

struct Opponent {
    /// A player's spec, or the tag that holds a checkpoint of the run.
    label: String,
    player: Player,
}

/// Two games that wait for the trainer.
struct Pair {
    seat: usize,
    games: Vec<Trajectory>,
}

pub struct League<'a> {
    cluster: &'a Cluster,
    client: Client,
    name: String,
    settings: Settings,
    /// The newest step that has been published.
    published: watch::Receiver<Option<u64>>,
    /// Those that the settings name, until they are seated.
    named: Vec<Opponent>,
    /// `labels`, `jobs` and the pool's seats go together: the named opponents, the start, past checkpoints.
    labels: Vec<String>,
    jobs: Vec<RolloutJob>,
    pool: Pool,
    waiting: VecDeque<Pair>,
    /// Pairs so far.
    fresh: u64,
    stale: u64,
    /// The newest step that has been considered for the pool.
    judged: Option<u64>,
}

pub fn model_player(model: String) -> PlayerSpec {
    PlayerSpec::Model(ModelSpec { model, ..ModelSpec::default() })
}

impl<'a> League<'a> {
    /// Settles who the named opponents are, so that a mistake shows before anything is published.
    pub async fn new(
        cluster: &'a Cluster,
        name: &str,
        ppo_state: &PpoState,
        published: watch::Receiver<Option<u64>>,
    ) -> Result<League<'a>> {
        let (settings, mut named) = (ppo_state.settings.clone(), Vec::new());
        for text in &settings.opponents {
            let pinned = async {
                let spec: PlayerSpec = text.parse()?;
                Ok::<_, RunError>(Opponent {
                    label: spec.to_string(),
                    player: cluster.pin(&spec, false).await?,
                })
            };
            named.push(pinned.await.within(format!("the opponent {text:?}"))?);
        }
        Ok(League {
            cluster,
            client: cluster.client.with_patience(PATIENCE),
            name: name.to_owned(),
            settings,
            published,
            named,
            labels: Vec::new(),
            jobs: Vec::new(),
            pool: Pool { seats: Vec::new() },
            waiting: VecDeque::new(),
            fresh: 0,
            stale: 0,
            judged: None,
        })
    }

    /// Ends only if it fails, or when nobody takes the batches.
    pub async fn supply(&mut self, batches: mpsc::Sender<TrajectoryBatch>) -> Result<()> {
        self.open().await?;
        let mut noted = Instant::now();
        // Games are only fetched when there is room for them, so that they wait where their staleness is judged.
        while let Ok(room) = batches.reserve().await {
            room.send(self.batch().await?);
            self.follow().await?;
            if noted.elapsed() > BETWEEN_NOTES {
                self.cluster.caller().note(format!(
                    "{}@{}{}",
                    self.name,
                    self.newest(),
                    describe_scores(&self.scores())
                ));
                noted = Instant::now();
            }
        }
        Ok(())
    }

    /// Deletes the jobs.
    pub async fn close(mut self) -> Result<()> {
        self.client = self.cluster.client.clone();
        for job in &self.jobs {
            job.delete(&self.client).await?;
        }
        Ok(())
    }

    pub fn scores(&self) -> Vec<(String, f64)> {
        let seats = self.labels.iter().zip(&self.pool.seats);
        seats.filter_map(|(label, seat)| Some((label.clone(), seat.score()?))).collect()
    }

    fn start_seat(&self) -> usize {
        self.settings.opponents.len()
    }

    fn newest(&self) -> u64 {
        self.published.borrow().unwrap_or(0)
    }

    /// `checkpoint` is a step or another tag.
    async fn tag(&self, checkpoint: &str, tag: &str) -> Result<(), ClientError> {
        self.client.set_tag(&ModelRef::new(&self.name, checkpoint), tag).await
    }

    async fn open(&mut self) -> Result<()> {
        self.published.wait_for(Option::is_some).await.map_err(|_| RunError::NoCheckpoint)?;
        if self.newest() == 0 {
            self.tag("0", START_TAG).await?;
        }
        let run = self.client.run(&self.name).await?;
        let tags = &run.model.tags;
        if !tags.contains_key("best") && !run.has_active_loop() {
            self.tag(START_TAG, "best").await?;
        }
        for opponent in std::mem::take(&mut self.named) {
            self.seat(self.jobs.len(), opponent).await?;
        }
        self.seat(self.jobs.len(), self.own(START_TAG.into()).await?).await?;
        let labels = (1..=self.settings.past_opponents).map(|number| format!("pool-{number}"));
        for label in labels.take_while(|label| tags.contains_key(label)) {
            self.seat(self.jobs.len(), self.own(label).await?).await?;
        }
        Ok(())
    }

    /// The checkpoint with this tag, playing its most probable moves.
    async fn own(&self, label: String) -> Result<Opponent> {
        let spec = ModelSpec { model: format!("{}@{label}", self.name), ..ModelSpec::default() };
        Ok(Opponent { label, player: self.pin(&spec, false).await? })
    }

    async fn pin(&self, spec: &ModelSpec, follow: bool) -> Result<Player, ClientError> {
        Ok(Player::pinned(spec, self.client.resolve(&spec.model.as_str().into()).await?, follow))
    }

    async fn learner(&self) -> Result<Player, ClientError> {
        let spec = ModelSpec {
            model: format!("{}@latest", self.name),
            sampling: Sampling { temperature: Some(self.settings.temperature), ..Sampling::default() },
            precision: self.settings.precision,
            ..ModelSpec::default()
        };
        self.pin(&spec, true).await
    }

    /// Puts an opponent in a new seat, or in place of the one there.
    async fn seat(&mut self, seat: usize, opponent: Opponent) -> Result<()> {
        let job = RolloutJob::new(&self.name, seat, opponent.player, &self.settings, self.cluster.caller());
        let replaced = seat..(seat + 1).min(self.jobs.len());
        self.jobs.splice(replaced.clone(), [job]);
        self.labels.splice(replaced.clone(), [opponent.label]);
        self.pool.seats.splice(replaced, [Seat::default()]);
        let learner = self.learner().await?;
        let submitted = self.jobs[seat].submit(&self.client, learner).await;
        submitted.within(format!("the opponent {}", self.labels[seat]))
    }

    async fn batch(&mut self) -> Result<TrajectoryBatch> {
        let pairs = self.settings.batch_games.div_ceil(2);
        self.collect(pairs * self.settings.batches_ahead).await?;
        while self.waiting.len() < pairs {
            tokio::time::sleep(POLL).await;
            self.collect(pairs * self.settings.batches_ahead).await?;
        }
        let mut curves: Vec<_> = self
            .scores()
            .into_iter()
            .map(|(label, score)| (format!("score against {label}"), score))
            .collect();
        curves.push(("stale_share".into(), self.stale as f64 / (self.stale + self.fresh) as f64));
        let trajectories = self.waiting.drain(..pairs).flat_map(|pair| pair.games).collect();
        Ok(TrajectoryBatch { trajectories, curves })
    }

    /// Takes what has been played. Each opponent has its share of the pairs in flight, and gets a place back only
    /// when the trainer has used a pair: that both sets the mix and holds the workers back.
    async fn collect(&mut self, in_flight: usize) -> Result<()> {
        let mut room = self.pool.share_out(in_flight);
        self.waiting.iter().for_each(|pair| room[pair.seat] = room[pair.seat].saturating_sub(1));
        let oldest_step = self.newest().saturating_sub(self.settings.max_staleness);
        let (client, gives_up) = (&self.client, self.cluster.is_transient());
        let taking =
            self.jobs.iter_mut().zip(room).map(|(job, room)| job.take(client, room, oldest_step, gives_up));
        for (seat, taken) in futures::future::join_all(taking).await.into_iter().enumerate() {
            let Some(taken) = taken.within(format!("the opponent {}", self.labels[seat]))? else {
                let learner = self.learner().await?;
                self.jobs[seat].submit(&self.client, learner).await?;
                continue;
            };
            self.stale += taken.stale;
            self.fresh += taken.pairs.len() as u64;
            taken.pairs.iter().flatten().for_each(|game| self.pool.seats[seat].add(game.score()));
            self.waiting.extend(taken.pairs.into_iter().map(|games| Pair { seat, games }));
        }
        Ok(())
    }

    /// Gives a new checkpoint a seat, if it is due one.
    async fn follow(&mut self) -> Result<()> {
        let step = self.newest();
        if self.judged.replace(step) == Some(step) {
            return Ok(());
        }
        let first_past = self.start_seat() + 1;
        let past: Vec<u64> = self.jobs[first_past..].iter().map(RolloutJob::opponent_step).collect();
        let is_due = step >= past.iter().max().unwrap_or(&0) + self.settings.pool_every;
        // An empty seat comes before the oldest.
        let place = (0..self.settings.past_opponents).min_by_key(|&place| past.get(place));
        if let Some(place) = place.filter(|_| is_due) {
            let label = format!("pool-{}", place + 1);
            self.tag("latest", &label).await?;
            self.seat(first_past + place, self.own(label).await?).await?;
        }
        Ok(())
    }
}
