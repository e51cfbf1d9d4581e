//! Jobs and their progress. The wire's `JobSpec` has the fields of every kind, because it is stored that way.

use bytes::Bytes;
use herd_arena::{Adjudication, DrawRule, ResignRule, SelfPlayMix};
use herd_jobs::{
    BookChoice, GameOutcome, Job, JobAction, JobKind, JobSpec, JobState, JobStatus, Ladder, Openings, Player,
    Progress, Series, SeriesKind, Wait, WorkerItems,
};
use herd_stats::Sprt;

use super::{Convert, WireError, invalid};
use crate::wire::{self, WaitCause};

messages! {
    Player { spec, model, follows_tag };
    BookChoice { hash, size, source };
    SelfPlayMix { full_share, cheap_sims, played_out_share };
    Sprt;
    Series;
    JobSpec;
    JobStatus as Job;
    WorkerItems { worker, items };
    Progress { job, outcomes, workers, more, starts_over };
}

enums! {
    JobKind as wire::JobKind { Match, SelfPlay, Rollout, Label };
    JobState as wire::JobState { Running, Paused, Done, Cancelled, Failed };
    JobAction as wire::job_change::Action { Cancel, Resume, Delete };
}

impl Convert<wire::JobSpec> for JobSpec {
    fn to_wire(&self) -> wire::JobSpec {
        wire::JobSpec {
            kind: self.kind().to_wire(),
            game: self.game.to_wire(),
            players: self.players().iter().map(Convert::to_wire).collect(),
            items: self.items,
            seed: self.seed,
            max_plies: self.max_plies,
            book: self.book().map(Convert::to_wire),
            level_openings: self.openings == Openings::Level,
            sprt: self.sprt().to_wire(),
            adjudication: self.adjudication.to_wire(),
            priority: self.priority,
            referee: self.referee.clone(),
            version: self.version.clone(),
            label_moves: if let Job::Label { moves, .. } = self.job { moves } else { 0 },

            series: self.series().map(Convert::to_wire),
            mix: if let Job::SelfPlayRollout { mix, .. } = self.job { Some(mix.to_wire()) } else { None },
        }
    }

    fn from_wire(wire: wire::JobSpec) -> Result<JobSpec, WireError> {
        fn exactly<const N: usize>(players: Vec<wire::Player>) -> Result<[Player; N], WireError> {
            let players = Vec::<Player>::from_wire(players)?.try_into();
            players.map_err(|_| invalid("a match or a rollout has two players, and any other job one"))
        }
        let one = |players| exactly(players).map(|[player]: [Player; 1]| player);
        let job = match JobKind::from_wire(wire.kind)? {
            JobKind::Match => Job::Match {
                players: exactly(wire.players)?,
                sprt: Convert::from_wire(wire.sprt)?,
                series: Convert::from_wire(wire.series)?,
            },
            _ if wire.sprt.is_some() => return Err(invalid("only a match can have an SPRT")),
            JobKind::SelfPlay => Job::SelfPlay { player: one(wire.players)? },
            JobKind::Rollout => match Convert::from_wire(wire.mix)? {
                Some(mix) => Job::SelfPlayRollout { player: one(wire.players)?, mix },
                None => Job::Rollout { players: exactly(wire.players)? },
            },
            JobKind::Label => Job::Label { engine: one(wire.players)?, moves: wire.label_moves },
        };
        let openings = match wire.book {
            Some(book) => Openings::Book(Convert::from_wire(book)?),
            None if wire.level_openings => Openings::Level,
            None => Openings::Start,
        };
        Ok(JobSpec {
            job,
            game: Convert::from_wire(wire.game)?,
            referee: wire.referee,
            items: wire.items,
            seed: wire.seed,
            max_plies: wire.max_plies,
            openings,
            adjudication: Convert::from_wire(wire.adjudication)?,
            priority: wire.priority,
            version: wire.version,
        })
    }
}

impl Convert<wire::Sprt> for Sprt {
    fn to_wire(&self) -> wire::Sprt {
        let [elo0, elo1] = self.elos();
        let [alpha, beta] = self.error_rates();
        wire::Sprt { elo0, elo1, alpha, beta, elo_model: self.model().to_string() }
    }

    fn from_wire(wire: wire::Sprt) -> Result<Sprt, WireError> {
        let model = wire.elo_model.parse().map_err(invalid)?;
        Sprt::new(wire.elo0, wire.elo1, wire.alpha, wire.beta, model).map_err(invalid)
    }
}

impl Convert<wire::Series> for Series {
    fn to_wire(&self) -> wire::Series {
        let lineup = self.lineup.map(|player| player as u32).into();
        let shared = wire::Series { id: self.id.clone(), lineup, ..wire::Series::default() };
        match &self.kind {
            SeriesKind::Ladder(ladder) => {
                let Ladder { engine, setting, ratings } = ladder.clone();
                wire::Series { engine, setting, ratings, ..shared }
            }
            &SeriesKind::Tournament { anchor, anchor_elo } => {
                wire::Series { anchor: anchor as u32, anchor_elo, ..shared }
            }
        }
    }

    fn from_wire(wire: wire::Series) -> Result<Series, WireError> {
        let [first, second] = wire.lineup[..] else { return Err(invalid("a lineup has two players")) };
        let kind = match wire.engine.is_empty() {
            true => SeriesKind::Tournament { anchor: wire.anchor as usize, anchor_elo: wire.anchor_elo },
            false => SeriesKind::Ladder(Ladder {
                engine: wire.engine,
                setting: if wire.setting.is_empty() { "nodes".into() } else { wire.setting },
                ratings: wire.ratings,
            }),
        };
        Ok(Series { id: wire.id, lineup: [first as usize, second as usize], kind })
    }
}

impl Convert<Option<wire::Adjudication>> for Adjudication {
    fn to_wire(&self) -> Option<wire::Adjudication> {
        let [resign_score, resign_moves] = self.resign.map_or([0; 2], |rule| [rule.score, rule.moves]);
        let [draw_score, draw_moves, draw_after] =
            self.draw.map_or([0; 3], |rule| [rule.score, rule.moves, rule.after]);
        Some(wire::Adjudication { resign_score, resign_moves, draw_score, draw_moves, draw_after })
    }

    fn from_wire(wire: Option<wire::Adjudication>) -> Result<Adjudication, WireError> {
        let wire = wire.unwrap_or_default();
        let resign = ResignRule { score: wire.resign_score, moves: wire.resign_moves };
        let draw = DrawRule { score: wire.draw_score, moves: wire.draw_moves, after: wire.draw_after };
        Ok(Adjudication {
            resign: (resign.moves > 0).then_some(resign),
            draw: (draw.moves > 0).then_some(draw),
        })
    }
}

impl Convert<wire::Job> for JobStatus {
    fn to_wire(&self) -> wire::Job {
        let wait = self.wait.as_ref().map_or(WaitCause::None, |wait| match wait {
            Wait::NoWorker => WaitCause::NoWorker,
            Wait::WorkersStarting(_) => WaitCause::WorkersStarting,
            Wait::NoAbleWorker(_) => WaitCause::NoAbleWorker,
            Wait::Refused(_) => WaitCause::Refused,
            Wait::Storage(_) => WaitCause::Storage,
        });
        wire::Job {
            id: self.id.clone(),
            spec: self.spec.to_wire(),
            state: self.state.to_wire(),
            message: self.message(),

            wait: wait.into(),
            items_done: self.items_done,
            plies_done: self.plies_done,
            ms_per_move: self.ms_per_move.clone(),
            legal_rates: self.legal_rates.clone(),
            created_ms: self.created_ms,
            seconds: self.seconds,
            engines: self.engines.clone(),
            attempt: self.attempt,
            precisions: self.precisions.clone(),
            voided_workers: self.voided_workers.clone(),
        }
    }

    fn from_wire(wire: wire::Job) -> Result<JobStatus, WireError> {
        let text = || wire.message.clone();
        let wait = match wire.wait() {
            WaitCause::None => None,
            WaitCause::NoWorker => Some(Wait::NoWorker),
            WaitCause::WorkersStarting => Some(Wait::WorkersStarting(text())),
            WaitCause::NoAbleWorker => Some(Wait::NoAbleWorker(text())),
            WaitCause::Refused => Some(Wait::Refused(text())),
            WaitCause::Storage => Some(Wait::Storage(text())),
        };
        Ok(JobStatus {
            id: wire.id,
            spec: Convert::from_wire(wire.spec)?,
            state: Convert::from_wire(wire.state)?,
            stop_reason: Some(wire.message).filter(|text| wait.is_none() && !text.is_empty()),
            wait,
            items_done: wire.items_done,
            plies_done: wire.plies_done,
            ms_per_move: wire.ms_per_move,
            legal_rates: wire.legal_rates,
            created_ms: wire.created_ms,
            seconds: wire.seconds,
            engines: wire.engines,
            attempt: wire.attempt,
            precisions: wire.precisions,
            voided_workers: wire.voided_workers,
        })
    }
}

impl Convert<Bytes> for Vec<GameOutcome> {
    fn to_wire(&self) -> Bytes {
        self.iter().flat_map(|outcome| outcome.to_bytes()).collect()
    }

    fn from_wire(wire: Bytes) -> Result<Self, WireError> {
        Ok(GameOutcome::read_all(&wire).collect())
    }
}
