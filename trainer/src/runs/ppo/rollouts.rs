//! The rollout job against one opponent.

use herd_client::{Caller, Client};
use herd_jobs::{
    Annotations, BlobHash, Item, Job, JobKind, JobSpec, JobState, MAX_GAMES, PlayedGame, Player, Wait,
};
use herd_rules::{Ending, Game, Rules, Side};

use crate::{
    ppo::{Settings, Trajectory},
    runs::{Result, RunError, jobs::discard_job},
};

/// The longest name that fits in a job's id with the rest.
const LONGEST_NAME: usize = 56;
/// Pairs in a row.
const WORRYING_STALE: u64 = 32;

pub struct RolloutJob {
    id: String,
    opponent: Player,
    max_plies: u32,
    rules: Rules,
    /// Items that have been taken, and that the job says it has done. An answer that was lost is only in the second.
    taken: u64,
    done: u64,
    /// Items that have been dropped since the last fresh one.
    stale_in_a_row: u64,
    /// What was last said about why it waits.
    told: Option<Wait>,
    caller: Caller,
}

pub struct Taken {
    pub pairs: Vec<Vec<Trajectory>>,
    pub stale: u64,
}

/// Number 0 is the match for `best`, and the others are the opponents' rollouts.
pub fn job_id(name: &str, number: usize) -> String {
    let name =
        if name.len() <= LONGEST_NAME { name } else { &format!("{:.16}", BlobHash::of(name.as_bytes())) };
    format!("ppo-{name}-{number}")
}

impl RolloutJob {
    pub fn new(
        name: &str,
        seat: usize,
        opponent: Player,
        settings: &Settings,
        caller: &Caller,
    ) -> RolloutJob {
        let Settings { max_plies, rules, .. } = *settings;
        let id = job_id(name, seat + 1);
        RolloutJob {
            id,
            opponent,
            max_plies,
            rules,
            taken: 0,
            done: 0,
            stale_in_a_row: 0,
            told: None,
            caller: caller.clone(),
        }
    }

    pub fn opponent_step(&self) -> u64 {
        self.opponent.model.as_ref().map_or(0, |model| model.step)
    }

    /// In place of whatever rollout job has its id.
    pub async fn submit(&mut self, client: &Client, learner: Player) -> Result<()> {
        self.delete(client).await?;
        (self.taken, self.done) = (0, 0);
        let request = format!("rollouts of {} against {}", learner.spec, self.opponent.spec);
        let job = Job::Rollout { players: [learner, self.opponent.clone()] };
        let spec = JobSpec { max_plies: self.max_plies, ..JobSpec::new(job, None, self.rules, MAX_GAMES) };
        client.submit(&self.id, &spec, &request).await?;
        Ok(())
    }

    pub async fn delete(&self, client: &Client) -> Result<()> {
        Ok(discard_job(client, &self.id, JobKind::Rollout).await?)
    }

    /// Lets `room` more pairs be played than have been. `None` if the job must be submitted again.
    pub async fn take(
        &mut self,
        client: &Client,
        room: u64,
        oldest_step: u64,
        gives_up: bool,
    ) -> Result<Option<Taken>> {
        let allowed_items = self.taken.max(self.done) + room;
        let rollouts = match client.take_rollouts(&self.id, allowed_items, oldest_step).await {
            Err(cause) if cause.is_not_found() => return Ok(None),
            answer => answer?,
        };
        let job = rollouts.job;
        match job.state {
            JobState::Paused | JobState::Done => return Ok(None),
            JobState::Cancelled => return Err(RunError::JobCancelled(self.id.clone())),
            JobState::Failed => {
                return Err(RunError::JobFailed { id: self.id.clone(), message: job.message() });
            }
            JobState::Running if job.is_stuck() && gives_up => {
                return Err(herd_client::Error::Stuck(job.message()).into());
            }
            JobState::Running if job.wait.is_some() && job.wait != self.told && !gives_up => {
                self.caller.note(format!("job {} is waiting: {}", self.id, job.message()));
                self.told = job.wait.clone();
            }
            JobState::Running => {}
        }
        self.taken += rollouts.items.len() as u64 + rollouts.stale_items;
        self.done = job.items_done;
        self.watch_staleness(rollouts.items.len(), rollouts.stale_items);
        let game = job.spec.game;
        // The learner has the first side in a pair's first game.
        let pair = |item: Item| {
            item.games
                .into_iter()
                .zip(Side::BOTH)
                .map(|(played, side)| trajectory(game, self.rules, played, side))
                .collect()
        };
        let pairs = rollouts.items.into_iter().map(pair).collect::<Result<_>>()?;
        Ok(Some(Taken { pairs, stale: rollouts.stale_items }))
    }

    fn watch_staleness(&mut self, fresh: usize, stale: u64) {
        let before = self.stale_in_a_row;
        self.stale_in_a_row = if fresh > 0 { 0 } else { before + stale };
        if before < WORRYING_STALE && self.stale_in_a_row >= WORRYING_STALE {
            self.caller.note(format!(
                "games against {} end too late to be learnt from: raise max_staleness, or add workers",
                self.opponent.spec
            ));
        }
    }
}

fn trajectory(game: Game, rules: Rules, played: PlayedGame, learner: Side) -> Result<Trajectory> {
    let start = played.start(game).map_err(|_| RunError::BadRollout("has an unreadable FEN"))?;
    let (log_probabilities, values) = match played.annotations {
        Annotations::Choices { log_probabilities, values } => (log_probabilities, values),
        _ => Default::default(),
    };
    let trajectory = Trajectory {
        start,
        moves: played.moves,
        opening_plies: played.opening_plies as usize,
        learner,
        outcome: (played.verdict.ending != Ending::MaxPlies).then_some(played.verdict.outcome),
        values,
        log_probabilities: Some(log_probabilities),
    };
    if !trajectory.is_sound(rules) {
        return Err(RunError::BadRollout(
            "has an illegal move or a needless forfeit, or lacks the learner's numbers",
        ));
    }
    Ok(trajectory)
}
