//! The registry, runs and workers.

use herd_jobs::{
    Collected, DiskUsage, EngineOffer, Grant, Lease, Loop, Model, ModelDeletion, ModelInfo, ModelUsage,
    Orders, Poll, Refusal, Round, RoundVerdict, Run, Sample, Standing, TrainingState, Worker,
};
use herd_rules::Rules;

use super::{Convert, WireError, invalid};
use crate::wire;

messages! {
    ModelInfo { name, step, hash, game, family, parameters, validation_loss, expendable };
    Model { name, checkpoints, tags };
    TrainingState { hash, step };
    Grant { state, latest };
    Sample { step, seconds, values };
    Loop {
        name, active, anchors, anchor_pairs, gate, gate_pairs, max_plies, seed, player_settings, keep_checkpoints,
        keep_rounds, interval_seconds, rules
    };
    Standing { opponent, job, wins, draws, losses, elo, elo_low, elo_high, failure };
    Round { number, candidate, best, verdict, gate, anchors, started_ms };
    Run { model, samples, state, r#loop, rounds, training, more_rounds, created_ms };
    ModelDeletion { model, is_whole_name, has_state, bytes, kept_for, fingerprint };
    ModelUsage { bytes, checkpoints, state_bytes };
    DiskUsage { bytes, models, jobs, unused_bytes, redis_bytes };
    Collected { objects, bytes };
    EngineOffer { name, games, identity };
    Refusal { attempt, reason };
    Worker {
        id, device, threads, proving_engines, engines, broken_engines, refusals, models, games_per_second, version,
        passed_over, families, only_families
    };
    Poll { worker, leases, wanted_items as appetites, follows, leaving };
    Lease { id, job, first_item, end_item };
    Orders;
}

enums! {
    RoundVerdict as wire::round::Verdict { Pending, First, Promoted, Refused, Undecided };
}

impl Convert<String> for Rules {
    fn to_wire(&self) -> String {
        self.to_string()
    }

    fn from_wire(wire: String) -> Result<Rules, WireError> {
        if wire.is_empty() { Ok(Rules::default()) } else { wire.parse().map_err(invalid) }
    }
}

impl Convert<wire::Orders> for Orders {
    fn to_wire(&self) -> wire::Orders {
        let none = wire::Orders::default();
        match self {
            Orders::Polled { lease, revoked, tags } => wire::Orders {
                lease: lease.to_wire(),
                revoked: revoked.clone(),
                tags: tags.to_wire(),
                ..none
            },
            Orders::Wake => wire::Orders { wake: true, ..none },
            Orders::Question(question) => wire::Orders { question: question.to_wire(), ..none },
        }
    }

    fn from_wire(wire: wire::Orders) -> Result<Orders, WireError> {
        Ok(match wire.question {
            Some(question) => Orders::Question(Convert::from_wire(question)?),
            None if wire.wake => Orders::Wake,
            None => Orders::Polled {
                lease: Convert::from_wire(wire.lease)?,
                revoked: wire.revoked,
                tags: Convert::from_wire(wire.tags)?,
            },
        })
    }
}
