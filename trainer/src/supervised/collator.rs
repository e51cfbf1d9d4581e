//! Recorded games turned into micro-batches: what was played and how it ended, or what an engine thinks.

use std::sync::Arc;

use herd_encoding::{Bags, Encoding};
use herd_model::Targets;
use herd_records::GameFacts;
use herd_rules::{Board, Move, Outcome, Side};

use super::order::{Excerpt, Row, plies_with_targets, tokens_in};
use crate::{
    Capacity, GameView, MicroBatch, Ply, Recipe, SequenceBuilder, Window,
    corpus::{Candidate, Shards},
    sequence_builder::mirror,
};

/// An engine's score is read as even chances of a win at this many centipawns.
const WINNING_MARGIN: f32 = 150.0;
/// The odds of a win grow e times with this many more centipawns.
const ODDS_SCALE: f32 = 120.0;

#[derive(Default)]
pub struct SupervisedTargets {
    /// A distribution over the legal moves in a family that scores only those, and otherwise over the head's outputs.
    pub(crate) moves: Targets,
    /// A distribution over a loss, a draw and a win for the mover.
    pub(crate) values: Targets,
}

pub(super) struct Collator {
    pub encoding: Encoding,
    pub softmaxes: usize,
    pub recipe: Recipe,
}

/// A micro-batch's targets so far, and scratch space.
#[derive(Default)]
struct PartialBatch {
    targets: SupervisedTargets,
    wanted: i64,
    positions: usize,
    candidates: Vec<Candidate>,
    /// The target moves in one position, with their probabilities.
    moves: Vec<(Move, f32)>,
    picks: Bags,
}

impl Collator {
    pub fn split(
        &self,
        shards: &Shards,
        batch: &[Row],
        capacity: Capacity,
    ) -> Vec<Arc<MicroBatch<SupervisedTargets>>> {
        let micro_batches =
            capacity.split(batch, tokens_in).into_iter().map(|rows| self.micro_batch(shards, &rows));
        micro_batches.filter(|micro_batch| !micro_batch.sequences.wanted.is_empty()).map(Arc::new).collect()
    }

    fn micro_batch(&self, shards: &Shards, rows: &[&Row]) -> MicroBatch<SupervisedTargets> {
        let mut builder =
            SequenceBuilder::new(&self.encoding, rows.iter().map(|row| tokens_in(row)).max().unwrap_or(0));
        let mut partial = PartialBatch::default();
        for row in rows {
            row.iter().for_each(|excerpt| self.write(shards, excerpt, &mut builder, &mut partial));
            builder.end_row();
        }
        MicroBatch { sequences: builder.finish(), positions: partial.positions, targets: partial.targets }
    }

    fn write(
        &self,
        shards: &Shards,
        excerpt: &Excerpt,
        builder: &mut SequenceBuilder,
        partial: &mut PartialBatch,
    ) {
        let game = shards.game(excerpt.place);
        let mut start = game.start().unwrap_or_else(|| Board::start(self.encoding.game));
        let orient = excerpt.mirrored.then(|| mirror(&mut start)).flatten().unwrap_or(|played| played);
        let moves: Vec<Move> = game.moves().map(orient).collect();
        let view = GameView { start: &start, moves: &moves, winner: game.winner().unwrap_or(Side::First) };
        let plies = plies_with_targets(&self.encoding, moves.len());
        let window = Window::from_ply(&self.encoding, excerpt.first_ply.into(), plies);
        let (outcome, mut labels) = (game.outcome(), game.labels());
        (0..window.plies.start).for_each(|_| drop(labels.next_ply()));
        builder.write(&view, &window, |ply| {
            partial.candidates.clear();
            partial
                .candidates
                .extend(labels.next_ply().map(|one| Candidate { choice: orient(one.choice), ..one }));
            let is_masked = self.recipe.only_winners && ply.mover() != view.winner;
            self.choose_moves(ply.played.filter(|_| !is_masked), partial);
            if self.softmaxes == 0 {
                self.push_value_targets(outcome, ply.mover(), partial);
                push_legal_move_targets(ply, partial);
            } else {
                self.push_output_targets(ply, partial);
            }
        });
    }

    fn label_weight(&self, partial: &PartialBatch) -> f32 {
        if partial.candidates.is_empty() { 0.0 } else { self.recipe.label_weight as f32 }
    }

    /// Lists the target moves. The first counts as correct: the move that was played, unless labels weigh more.
    fn choose_moves(&self, played: Option<Move>, partial: &mut PartialBatch) {
        partial.moves.clear();
        let Some(played) = played else { return };
        let weight = self.label_weight(partial);
        if let Some(top) = partial.candidates.iter().map(|one| one.centipawns).max() {
            let odds = |one: &Candidate| {
                ((f32::from(one.centipawns) - f32::from(top)) / self.recipe.label_temperature as f32).exp()
            };
            let total: f32 = partial.candidates.iter().map(odds).sum();
            partial
                .moves
                .extend(partial.candidates.iter().map(|one| (one.choice, weight * odds(one) / total)));
        }
        partial.moves.insert(if weight > 0.5 { partial.moves.len() } else { 0 }, (played, 1.0 - weight));
    }

    /// A loser's positions have value targets too, or every position would look won.
    fn push_value_targets(&self, outcome: Option<Outcome>, mover: Side, partial: &mut PartialBatch) {
        let weight = self.label_weight(partial);
        if let Some(top) = partial.candidates.iter().map(|one| one.centipawns).max() {
            let chance = |score: f32| 1.0 / (1.0 + ((WINNING_MARGIN - score) / ODDS_SCALE).exp());
            let (loss, win) = (chance(-f32::from(top)), chance(top.into()));
            for (half_points, chance) in [loss, (1.0 - loss - win).max(0.0), win].into_iter().enumerate() {
                partial.targets.values.push(partial.wanted, half_points, weight * chance);
            }
        }
        if let Some(outcome) = outcome {
            partial.targets.values.push(partial.wanted, outcome.half_points(mover), 1.0 - weight);
        }
    }

    fn push_output_targets(&self, mut ply: Ply, partial: &mut PartialBatch) {
        partial.picks.clear();
        if ply.played.is_none() {
            partial.picks.push(self.encoding.end_output().as_slice());
        }
        partial.moves.iter().for_each(|&(choice, _)| ply.encoder.push_choices(&[choice], &mut partial.picks));
        if partial.picks.is_empty() {
            return;
        }
        ply.want();
        let targets = &mut partial.targets.moves;
        targets.best.extend(partial.picks.get(0).iter().map(|&output| i64::from(output)));
        for index in 0..partial.picks.len() {
            let weight = partial.moves.get(index).map_or(1.0, |&(_, weight)| weight);
            partial
                .picks
                .get(index)
                .iter()
                .for_each(|&output| targets.push(partial.wanted, output.into(), weight));
        }
        partial.wanted += 1;
        partial.positions += 1;
    }
}

fn push_legal_move_targets(mut ply: Ply, partial: &mut PartialBatch) {
    let legal = ply.want_legal_moves();
    let column = |choice| legal.iter().position(|&known| known == choice).expect("stored moves are legal");
    let targets = &mut partial.targets.moves;
    targets.best.push(partial.moves.first().map_or(-1, |&(best, _)| column(best) as i64));
    partial.moves.iter().for_each(|&(choice, weight)| targets.push(partial.wanted, column(choice), weight));
    partial.wanted += 1;
    partial.positions += usize::from(!partial.moves.is_empty());
}
