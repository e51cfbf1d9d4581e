//! One round of a loop: its matches, and the verdict on them.

use std::time::Duration;

use herd_arena::PlayerSpec;
use herd_jobs::Report;
use herd_proto::wire::{
    JobSpec, JobState, Loop, ModelInfo, Player, Round, Standing, Submission, round::Verdict,
};
use herd_rules::{Game, Rules};
use herd_stats::Hypothesis;
use prost::Message;
use redis::AsyncCommands;

use crate::{
    Error, Orchestrator, database::decode_all, error::invalid, jobs::StoredJob, registry::key, specs,
};

/// After this, a match whose engine none of the models' workers has no longer holds up the round.
const STUCK: Duration = Duration::from_secs(30);
/// How many rounds beyond those kept are looked at for jobs, in case a crash left some.
const TIDIED_ROUNDS: isize = 4;

struct Pairing {
    id: String,
    opponent: String,
    spec: JobSpec,
}

fn player(settings: &Loop, model: &ModelInfo) -> Player {
    let spec = format!("model:{},{}", model.label(), settings.player_settings);
    Player { spec: spec.trim_end_matches(',').to_owned(), model: Some(model.clone()), follows_tag: false }
}

/// The gate first, unless there is no `best` to beat, or it has the very same weights.
fn pairings(settings: &Loop, round: &Round) -> Vec<Pairing> {
    let candidate = round.candidate.clone().unwrap_or_default();
    let rules: Rules = settings.rules.parse().unwrap_or_default();
    let referee = rules.referee(candidate.game.parse().unwrap_or_default());
    let pairing = |part: String, opponent: Player, spec: JobSpec| Pairing {
        id: format!("loop.{}.{}.{part}", settings.name, round.number),
        opponent: opponent.spec.clone(),
        spec: JobSpec {
            game: candidate.game.clone(),
            referee: referee.into(),
            max_plies: settings.max_plies,
            level_openings: !matches!(opponent.spec.parse(), Ok(PlayerSpec::Random)),
            players: vec![player(settings, &candidate), opponent],
            ..spec
        },
    };
    let gate = round.best.iter().filter(|best| best.hash != candidate.hash).map(|best| {
        // A fresh seed, so that luck with one set of openings is not selected for round after round.
        let seed = blake3::hash(format!("{} {}", settings.seed, round.number).as_bytes());
        let seed = u32::from_le_bytes(seed.as_bytes().as_chunks().0[0]).into();
        let spec =
            JobSpec { items: settings.gate_pairs, seed, sprt: settings.gate.clone(), ..JobSpec::default() };
        pairing("gate".into(), player(settings, best), spec)
    });
    // The same seed each round, so that checkpoints are compared on the same openings.
    let anchors = settings.anchors.iter().enumerate().map(|(place, anchor)| {
        let spec = JobSpec { items: settings.anchor_pairs, seed: settings.seed, ..JobSpec::default() };
        pairing((place + 1).to_string(), anchor.clone(), spec)
    });
    gate.chain(anchors).collect()
}

pub(super) fn job_ids(settings: &Loop, round: &Round) -> Vec<String> {
    pairings(settings, round).into_iter().map(|pairing| pairing.id).collect()
}

/// Tries the settings on a made-up round, so that a mistake shows now and not at the first checkpoint.
pub(super) fn check(settings: &Loop) -> Result<(), Error> {
    if !settings.rules.is_empty() {
        settings.rules.parse::<Rules>().map_err(invalid)?;
    }
    let anchors_game = settings.anchors.iter().find_map(|anchor| Some(anchor.model.as_ref()?.game.clone()));
    let game = anchors_game.unwrap_or(Game::default().to_string());
    let model = |hash: &str| ModelInfo {
        name: settings.name.clone(),
        hash: hash.into(),
        game: game.clone(),
        ..ModelInfo::default()
    };
    let round = Round { candidate: Some(model("new")), best: Some(model("old")), ..Round::default() };
    pairings(settings, &round).iter().try_for_each(|pairing| specs::check(&pairing.spec))
}

impl Orchestrator {
    /// Starts the round's matches, and ends the round once all of them have stopped.
    pub(super) async fn play_round(&self, settings: &Loop, mut round: Round) -> Result<(), Error> {
        let (mut stopped, pairings) = (Vec::new(), pairings(settings, &round));
        for pairing in &pairings {
            stopped.push(self.keep_going(pairing).await?);
        }
        let Some(stopped) = stopped.into_iter().collect::<Option<Vec<_>>>() else { return Ok(()) };

        let is_first = round.best.is_none() || round.best == round.candidate;
        let mut verdict = if is_first { Verdict::First } else { Verdict::Undecided };
        for (pairing, stopped) in pairings.into_iter().zip(stopped) {
            let mut standing =
                Standing { opponent: pairing.opponent, job: pairing.id, ..Standing::default() };
            let decision = match stopped {
                Ok(stored) => self.fill_in(&mut standing, &stored).await?,
                Err(refusal) => {
                    standing.failure = refusal;
                    None
                }
            };
            match decision {
                Some(Hypothesis::H1) => verdict = Verdict::Promoted,
                Some(Hypothesis::H0) => verdict = Verdict::Refused,
                None => {}
            }
            if pairing.spec.sprt.is_some() {
                round.gate = Some(standing)
            } else {
                round.anchors.push(standing)
            }
        }
        round.set_verdict(verdict);
        if self.close_round(settings, &round).await?.as_deref() == Some("moved") {
            round.set_verdict(Verdict::Undecided);
            round.gate.get_or_insert_default().failure = "`best` was moved while the loop was off".into();
            self.close_round(settings, &round).await?;
        }
        self.retain(settings).await
    }

    /// `None` while the match goes on; or else the job, or why it could not be submitted.
    async fn keep_going(&self, pairing: &Pairing) -> Result<Option<Result<StoredJob, String>>, Error> {
        let Some(stored) = self.find_job(&pairing.id).await? else {
            let (id, spec) = (pairing.id.clone(), Some(pairing.spec.clone()));
            return match self.submit_job(Submission { id, spec, request: "a round of a loop".into() }).await {
                Ok(_) => Ok(None),
                Err(Error::Invalid(refusal) | Error::NotFound(refusal)) => Ok(Some(Err(refusal))),
                Err(passing) => Err(passing),
            };
        };
        // It is from before the settings changed. A match that has begun keeps its referee.
        let referee = pairing.spec.referee.clone();
        if (JobSpec { referee, version: String::new(), ..stored.spec.clone() }) != pairing.spec {
            return self.delete_job(&stored).await.map(|()| None);
        }
        match stored.job.state() {
            JobState::Paused => self.database.run::<()>("resume", &pairing.id).await?,
            JobState::Running => {
                let job = self.explained(stored).await?;
                let lacks_engine = job.stuck && !self.workers().await?.is_empty();
                let stuck_ms: u64 = self.database.run("stuck_ms", (&job.id, lacks_engine)).await?;
                if Duration::from_millis(stuck_ms) > STUCK {
                    self.stop(&job, JobState::Failed, &job.message).await?;
                }
            }
            _ => return Ok(Some(Ok(stored))),
        }
        Ok(None)
    }

    /// Returns what the match's SPRT decided.
    async fn fill_in(
        &self,
        standing: &mut Standing,
        stored: &StoredJob,
    ) -> Result<Option<Hypothesis>, Error> {
        let mut report = Report::new(herd_proto::Convert::from_wire(stored.job.clone()).map_err(invalid)?);
        loop {
            let outcomes = self.prefix_from(stored, report.items_read).await?;
            if outcomes.is_empty() {
                break;
            }
            report.update(herd_jobs::Progress {
                job: report.job.clone(),
                outcomes: herd_jobs::GameOutcome::read_all(&outcomes).collect(),
                more: false,
            });
        }
        let total = report.total();
        (standing.wins, standing.draws, standing.losses) = (total.wins, total.draws, total.losses);
        if let Some(rating) = report.pairs.rating() {
            (standing.elo, standing.elo_low, standing.elo_high) =
                (rating.elo, rating.elo_low, rating.elo_high);
        }
        standing.failure = match stored.job.state() {
            JobState::Cancelled => "it was cancelled".into(),
            _ => stored.job.message.clone(),
        };
        Ok(report.test.and_then(|test| test.verdict()))
    }

    async fn close_round(&self, settings: &Loop, round: &Round) -> Result<Option<String>, Error> {
        let beaten = match (round.verdict(), &round.best) {
            (Verdict::Promoted | Verdict::First, Some(best)) => best.step.to_string(),
            (Verdict::First, None) => String::new(),
            _ => "no".into(),
        };
        let arguments = (&settings.name, round.number, round.encode_to_vec(), beaten);
        let result: Option<String> = self.database.run("close_round", arguments).await?;
        if result.as_deref() == Some("closed") {
            let candidate = round.candidate.as_ref().map(ModelInfo::label).unwrap_or_default();
            tracing::info!("round {}: {candidate} is {}", round.number, round.verdict().name());
        }
        Ok(result)
    }

    /// Deletes the games and checkpoints that are beyond the loop's budget. The history stays whole.
    async fn retain(&self, settings: &Loop) -> Result<(), Error> {
        if settings.keep_rounds > 0 {
            let last = -1 - settings.keep_rounds as isize;
            let old: Vec<Vec<u8>> = self
                .database
                .redis()
                .lrange(key(&settings.name, "rounds"), last - TIDIED_ROUNDS, last)
                .await?;
            let standings = decode_all::<Round>(old)?
                .into_iter()
                .flat_map(|round| round.anchors.into_iter().chain(round.gate));
            self.delete_jobs(standings.map(|standing| standing.job).collect()).await?;
        }
        self.prune(&settings.name, settings.keep_checkpoints, |_| true).await
    }
}
