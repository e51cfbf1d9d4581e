//! The learner's opponents on the cluster: a rollout job for each, mixed into batches.

use std::{
    collections::VecDeque,
    time::{Duration, Instant},
};

use herd_arena::{ModelSpec, PlayerSpec, Sampling};
use herd_client::{Client, Cluster};
use herd_jobs::{Job, ModelRef, Player};
use herd_rules::Game;
use tokio::sync::{mpsc, watch};

use super::{
    METHOD, describe_scores,
    opponent::{Opponent, trajectories},
};
use crate::{
    GameBatch,
    ppo::{Pool, PpoState, Seat, Settings, Trajectory},
    runs::{
        Result, RunError, Within,
        playing::{PATIENCE, POLL, RolloutJob, START_TAG, Supplier, job_id, pin_own},
    },
};

const BETWEEN_NOTES: Duration = Duration::from_secs(60);

/// Two games that wait for the trainer.
struct Pair {
    seat: usize,
    games: Vec<Trajectory>,
}

pub struct League<'a> {
    cluster: &'a Cluster,
    client: Client,
    name: String,
    game: Game,
    settings: Settings,
    batches: mpsc::Sender<GameBatch<Trajectory>>,
    /// The newest step that has been published.
    published: watch::Receiver<Option<u64>>,
    /// Those that the settings name, until they are seated.
    named: Vec<(String, Player)>,
    /// They go with the pool's seats: the named opponents, the start, past checkpoints.
    opponents: Vec<Opponent>,
    pool: Pool,
    waiting: VecDeque<Pair>,
    /// Pairs so far.
    fresh: u64,
    stale: u64,
    /// The newest step that has been considered for the pool.
    judged: Option<u64>,
}

impl<'a> League<'a> {
    /// Settles who the named opponents are, so that a mistake shows before anything is published.
    pub async fn new(
        cluster: &'a Cluster,
        name: &str,
        ppo_state: &PpoState,
        published: watch::Receiver<Option<u64>>,
        batches: mpsc::Sender<GameBatch<Trajectory>>,
    ) -> Result<League<'a>> {
        let (settings, mut named) = (ppo_state.settings.clone(), Vec::new());
        for text in &settings.opponents {
            let pinned = async {
                let spec: PlayerSpec = text.parse()?;
                Ok::<_, RunError>((spec.to_string(), cluster.pin(&spec, false).await?))
            };
            named.push(pinned.await.within(format!("the opponent {text:?}"))?);
        }
        Ok(League {
            cluster,
            client: cluster.client.with_patience(PATIENCE),
            name: name.to_owned(),
            game: ppo_state.reference.config().game,
            settings,
            batches,
            published,
            named,
            opponents: Vec::new(),
            pool: Pool { seats: Vec::new() },
            waiting: VecDeque::new(),
            fresh: 0,
            stale: 0,
            judged: None,
        })
    }

    pub fn scores(&self) -> Vec<(String, f64)> {
        let seats = self.opponents.iter().zip(&self.pool.seats);
        seats.filter_map(|(opponent, seat)| Some((opponent.label.clone(), seat.score()?))).collect()
    }

    fn start_seat(&self) -> usize {
        self.settings.opponents.len()
    }

    fn newest(&self) -> u64 {
        self.published.borrow().unwrap_or(0)
    }

    async fn open(&mut self) -> Result<()> {
        for (label, player) in std::mem::take(&mut self.named) {
            self.seat(self.opponents.len(), label, player).await?;
        }
        self.seat_own(self.opponents.len(), START_TAG.into()).await?;
        let tags = self.client.run(&self.name).await?.model.tags;
        let labels = (1..=self.settings.past_opponents).map(|number| format!("pool-{number}"));
        for label in labels.take_while(|label| tags.contains_key(label)) {
            self.seat_own(self.opponents.len(), label).await?;
        }
        Ok(())
    }

    /// Seats the checkpoint with this tag, playing its most probable moves.
    async fn seat_own(&mut self, seat: usize, tag: String) -> Result<()> {
        let spec = ModelSpec { model: format!("{}@{tag}", self.name), ..ModelSpec::default() };
        let player = pin_own(&self.client, &spec, false).await?;
        self.seat(seat, tag, player).await
    }

    /// Puts an opponent in a new seat, or in place of the one there.
    async fn seat(&mut self, seat: usize, label: String, player: Player) -> Result<()> {
        let Settings { max_plies, rules, .. } = self.settings;
        let job =
            RolloutJob::new(job_id(METHOD, &self.name, seat + 1), max_plies, rules, self.cluster.caller());
        let replaced = seat..(seat + 1).min(self.opponents.len());
        self.opponents.splice(replaced.clone(), [Opponent { label, player, job, stale_in_a_row: 0 }]);
        self.pool.seats.splice(replaced, [Seat::default()]);
        self.submit(seat).await
    }

    async fn submit(&mut self, seat: usize) -> Result<()> {
        let learner = ModelSpec {
            model: format!("{}@latest", self.name),
            sampling: Sampling { temperature: Some(self.settings.temperature), ..Sampling::default() },
            precision: self.settings.precision,
            ..ModelSpec::default()
        };
        let Opponent { label, player, job, .. } = &mut self.opponents[seat];
        let players = [pin_own(&self.client, &learner, true).await?, player.clone()];
        job.submit(&self.client, Job::Rollout { players }).await.within(format!("the opponent {label}"))
    }

    async fn batch(&mut self) -> Result<GameBatch<Trajectory>> {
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
        let games = self.waiting.drain(..pairs).flat_map(|pair| pair.games).collect();
        Ok(GameBatch { games, curves })
    }

    /// Takes what has been played. Each opponent has its share of the pairs in flight, and gets a place back only
    /// when the trainer has used a pair: that both sets the mix and holds the workers back.
    async fn collect(&mut self, in_flight: usize) -> Result<()> {
        let mut room = self.pool.share_out(in_flight);
        self.waiting.iter().for_each(|pair| room[pair.seat] = room[pair.seat].saturating_sub(1));
        let oldest_step = self.newest().saturating_sub(self.settings.max_staleness);
        let (client, gives_up) = (&self.client, self.cluster.is_transient());
        let taking = self.opponents.iter_mut().zip(room);
        let taking = taking.map(|(opponent, room)| opponent.job.take(client, room, oldest_step, gives_up));
        for (seat, taken) in futures::future::join_all(taking).await.into_iter().enumerate() {
            let opponent = &mut self.opponents[seat];
            let Some(taken) = taken.within(format!("the opponent {}", opponent.label))? else {
                self.submit(seat).await?;
                continue;
            };
            opponent.watch_staleness(taken.items.len(), taken.stale, self.cluster.caller());
            self.stale += taken.stale;
            self.fresh += taken.items.len() as u64;
            for pair in taken.items {
                let games = trajectories(self.game, self.settings.rules, pair)?;
                games.iter().for_each(|game| self.pool.seats[seat].add(game.score()));
                self.waiting.push_back(Pair { seat, games });
            }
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
        let past: Vec<u64> = self.opponents[first_past..].iter().map(Opponent::step).collect();
        let is_due = step >= past.iter().max().unwrap_or(&0) + self.settings.pool_every;
        // An empty seat comes before the oldest.
        let place = (0..self.settings.past_opponents).min_by_key(|&place| past.get(place));
        if let Some(place) = place.filter(|_| is_due) {
            let label = format!("pool-{}", place + 1);
            self.client.set_tag(&ModelRef::new(&self.name, "latest"), &label).await?;
            self.seat_own(first_past + place, label).await?;
        }
        Ok(())
    }
}

impl Supplier for League<'_> {
    async fn supply(&mut self) -> Result<()> {
        self.open().await?;
        let mut noted = Instant::now();
        // Games are only fetched when there is room for them, so that they wait where their staleness is judged.
        while let Ok(room) = self.batches.clone().reserve_owned().await {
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

    async fn close(&mut self) -> Result<()> {
        for opponent in &self.opponents {
            opponent.job.delete(&self.cluster.client).await?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests;
