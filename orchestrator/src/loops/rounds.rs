//! One round of a loop: its matches, and the verdict on them.

use std::time::Duration;

use herd_jobs::{
    BlobHash, Job, JobSpec, JobState, JobStatus, Loop, ModelInfo, Player, Round, RoundVerdict, Standing,
};
use herd_proto::Message;
use herd_stats::Hypothesis;
use redis::AsyncCommands;

use super::Loops;
use crate::{
    Error,
    database::{decode_all, model_key},
    error::invalid,
    scheduler::specs,
};

/// After this long, a match that no worker has the engine for no longer holds up the round.
const MAX_STUCK: Duration = Duration::from_secs(30);
/// How many rounds beyond those kept are looked at for jobs, in case a crash left some.
const EXTRA_ROUNDS: isize = 4;

pub(super) struct Pairing {
    pub id: String,
    spec: JobSpec,
}

enum MatchState {
    Playing,
    Stopped(Box<JobStatus>),
    /// It cannot be submitted, for this reason.
    Refused(String),
}

fn player(settings: &Loop, model: &ModelInfo) -> Result<Player, Error> {
    let spec = format!("model:{},{}", model.label(), settings.player_settings);
    let spec = spec.trim_end_matches(',').parse().map_err(invalid)?;
    Ok(Player { spec, model: Some(model.clone()), follows_tag: false })
}

/// The gate comes first, unless there is no `best` to beat or that has the very same weights.
pub(super) fn pairings(settings: &Loop, round: &Round) -> Result<Vec<Pairing>, Error> {
    let candidate = player(settings, &round.candidate)?;
    let pairing = |part: String, opponent: Player, items: u64, seed: u64, sprt| {
        let job = Job::Match { players: [candidate.clone(), opponent], sprt, series: None };
        let usual = JobSpec::new(job, None, settings.rules, 0);
        let spec = JobSpec { items, seed, max_plies: settings.max_plies, ..usual };
        Pairing { id: format!("loop.{}.{}.{part}", settings.name, round.number), spec }
    };
    let mut pairings = Vec::new();
    if let Some(best) = round.best.as_ref().filter(|best| best.hash != round.candidate.hash) {
        // The seed is new each round, so that luck with one set of openings is not selected for again and again.
        let seed = blake3::hash(format!("{} {}", settings.seed, round.number).as_bytes());
        let seed = u32::from_le_bytes(seed.as_bytes().as_chunks().0[0]).into();
        pairings.push(pairing(
            "gate".into(),
            player(settings, best)?,
            settings.gate_pairs,
            seed,
            settings.gate,
        ));
    }
    // Anchors have the same seed each round, so that checkpoints are compared on the same openings.
    for (number, anchor) in (1u32..).zip(&settings.anchors) {
        pairings.push(pairing(
            number.to_string(),
            anchor.clone(),
            settings.anchor_pairs,
            settings.seed,
            None,
        ));
    }
    Ok(pairings)
}

/// Tries the settings on a made-up round, so that a mistake shows now and not at the first checkpoint.
pub(super) fn check(settings: &Loop) -> Result<(), Error> {
    let game = settings.anchors.iter().find_map(|anchor| anchor.model.as_ref()?.game);
    let model = |weights: &[u8]| ModelInfo {
        name: settings.name.clone(),
        step: 0,
        hash: BlobHash::of(weights),
        game,
        family: String::new(),
        parameters: 0,
        validation_loss: None,
        expendable: false,
    };
    let round = Round {
        number: 0,
        candidate: model(b"new"),
        best: Some(model(b"old")),
        verdict: RoundVerdict::Pending,
        gate: None,
        anchors: Vec::new(),
        started_ms: 0,
    };
    pairings(settings, &round)?.iter().try_for_each(|pairing| specs::check(&pairing.spec))
}

impl Loops {
    /// Starts the round's matches, and ends the round once all of them have stopped. Returns whether it has.
    pub(super) async fn play_round(&self, settings: &Loop, mut round: Round) -> Result<bool, Error> {
        let mut matches = Vec::new();
        for pairing in pairings(settings, &round)? {
            matches.push((self.advance_match(&pairing).await?, pairing));
        }
        if matches.iter().any(|(state, _)| matches!(state, MatchState::Playing)) {
            return Ok(false);
        }
        let is_first = round.best.as_ref().is_none_or(|best| *best == round.candidate);
        round.verdict = if is_first { RoundVerdict::First } else { RoundVerdict::Undecided };
        for (state, Pairing { id, spec }) in matches {
            let mut standing =
                Standing { opponent: spec.players()[1].spec.to_string(), job: id, ..Standing::default() };
            match state {
                MatchState::Stopped(job) => match self.fill_in(&mut standing, &job).await? {
                    Some(Hypothesis::H1) => round.verdict = RoundVerdict::Promoted,
                    Some(Hypothesis::H0) => round.verdict = RoundVerdict::Refused,
                    None => {}
                },
                MatchState::Refused(reason) => standing.failure = Some(reason),
                MatchState::Playing => {}
            }
            if spec.sprt().is_some() { round.gate = Some(standing) } else { round.anchors.push(standing) }
        }
        if !self.close_round(settings, &round).await? {
            round.verdict = RoundVerdict::Undecided;
            round.gate.get_or_insert_default().failure =
                Some("`best` was moved while the loop was off".into());
            self.close_round(settings, &round).await?;
        }
        self.delete_old_matches(settings).await.and(Ok(true))
    }

    async fn advance_match(&self, Pairing { id, spec }: &Pairing) -> Result<MatchState, Error> {
        let job = match self.scheduler.job(id).await {
            Err(Error::NotFound(_)) => {
                match self.scheduler.submit(id, spec.clone(), "a round of a loop").await {
                    Err(Error::Invalid(reason) | Error::NotFound(reason)) => {
                        return Ok(MatchState::Refused(reason));
                    }
                    submitted => submitted?,
                }
            }
            found => found?,
        };
        // A match that has begun keeps its referee. Any other difference is from before the settings changed.
        if job.spec
            != (JobSpec {
                referee: job.spec.referee.clone(),
                version: job.spec.version.clone(),
                ..spec.clone()
            })
        {
            return self.scheduler.delete(&job).await.and(Ok(MatchState::Playing));
        }
        match job.state {
            JobState::Paused => self.scheduler.resume(&job).await?,
            JobState::Running => {
                if self.scheduler.time_stuck(&job).await? > MAX_STUCK {
                    self.scheduler.stop(&job, JobState::Failed, &job.message()).await?;
                }
            }
            _ => return Ok(MatchState::Stopped(job.into())),
        }
        Ok(MatchState::Playing)
    }

    /// Returns what the match's SPRT decided.
    async fn fill_in(&self, standing: &mut Standing, job: &JobStatus) -> Result<Option<Hypothesis>, Error> {
        let report = self.scheduler.report(job).await?;
        let total = report.total();
        (standing.wins, standing.draws, standing.losses) = (total.wins, total.draws, total.losses);
        if let Some(rating) = report.pairs.rating() {
            (standing.elo, standing.elo_low, standing.elo_high) =
                (rating.elo, rating.elo_low, rating.elo_high);
        }
        standing.failure = match job.state {
            JobState::Cancelled => Some("it was cancelled".into()),
            _ => job.stop_reason.clone(),
        };
        Ok(report.test.and_then(|test| test.verdict()))
    }

    /// Returns false, and leaves the round open, if it would promote over a `best` that it has not played.
    async fn close_round(&self, settings: &Loop, round: &Round) -> Result<bool, Error> {
        let promote = matches!(round.verdict, RoundVerdict::Promoted | RoundVerdict::First);
        let best_step = round.best.as_ref().map(|best| best.step);
        let arguments = (&settings.name, round.number, round.encode(), promote, best_step);
        let result: Option<String> = self.database.run("close_round", arguments).await?;
        if result.as_deref() == Some("closed") {
            tracing::info!("round {}: {} is {}", round.number, round.candidate.label(), round.verdict.name());
        }
        Ok(result.as_deref() != Some("moved"))
    }

    /// Deletes the games of the rounds that are beyond the loop's budget. The history stays whole.
    async fn delete_old_matches(&self, settings: &Loop) -> Result<(), Error> {
        if settings.keep_rounds == 0 {
            return Ok(());
        }
        let last = -1 - settings.keep_rounds as isize;
        let key = model_key(&settings.name, "rounds");
        let old: Vec<Round> = decode_all(
            self.database.redis().lrange::<_, Vec<Vec<u8>>>(key, last - EXTRA_ROUNDS, last).await?,
        )?;
        let standings = old.into_iter().flat_map(|round| round.anchors.into_iter().chain(round.gate));
        let ids = standings.map(|standing| standing.job).filter(|id| !id.is_empty()).collect();
        for job in self.scheduler.find(ids).await? {
            self.scheduler.delete(&job).await?;
        }
        Ok(())
    }
}
