//! A model that plays both sides with search, and says what each search found, for a trainer to learn from.

use herd_rules::Move;
use rand::RngExt;

use super::model::ModelPlayer;
use crate::{
    Decision, Evaluator, Failure, LoadedModel, ModelSpec, Pace, Player, Progress, Sampling, Search, Turn,
};

/// How self-play divides its effort. The model's own settings are those of a full search.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct SelfPlayMix {
    /// The share of the moves that get a full search.
    pub full_share: f32,
    /// The simulations of the other moves, which have no noise. At 0 they are not searched.
    pub cheap_sims: u32,
    /// The share of the games in which nobody resigns.
    pub played_out_share: f32,
}

/// What the search of one position found.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Searched {
    /// The mover's win minus loss.
    pub value: f32,
    /// The improved policy, which only a full search gives.
    pub moves: Vec<Move>,
    pub probabilities: Vec<f32>,
}

impl Searched {
    /// A value as the score that an [`Adjudication`](crate::Adjudication) compares.
    pub fn score(value: f32) -> i32 {
        (value * 1000.0) as i32
    }

    /// Whether it may be learnt from, in a position with these legal moves.
    pub fn is_sound(&self, legal: &[Move]) -> bool {
        self.value.is_finite()
            && self.moves.len() == self.probabilities.len()
            && self.moves.iter().all(|choice| legal.contains(choice))
            && self.probabilities.iter().all(|probability| (0.0..=1.0).contains(probability))
    }
}

pub struct SelfPlayer {
    model: ModelPlayer,
    full: (Option<Search>, Sampling),
    mix: SelfPlayMix,
    /// It is drawn at the first move.
    may_resign: Option<bool>,
    /// Of the move that is being chosen.
    is_full: Option<bool>,
}

impl SelfPlayer {
    pub fn new(spec: ModelSpec, mix: SelfPlayMix) -> SelfPlayer {
        let full = (spec.search, spec.sampling);
        SelfPlayer { model: ModelPlayer::new(spec), full, mix, may_resign: None, is_full: None }
    }
}

impl Player for SelfPlayer {
    fn pace(&self) -> Pace {
        Pace::Model
    }

    fn choose<'a>(&'a mut self, turn: Turn<'a>) -> Result<Progress<'a>, Failure> {
        let SelfPlayMix { full_share, cheap_sims, played_out_share } = self.mix;
        // The first search is a full one, because it sets how much of the context is kept for all of them.
        let is_first = self.may_resign.is_none();
        let may_resign = *self.may_resign.get_or_insert_with(|| turn.rng.random::<f32>() >= played_out_share);
        let is_full = *self.is_full.get_or_insert_with(|| is_first || turn.rng.random::<f32>() < full_share);
        let cheap =
            ((cheap_sims > 0).then_some(Search::Simulations(cheap_sims as usize)), Sampling::default());
        (self.model.spec.search, self.model.spec.sampling) = if is_full { self.full } else { cheap };

        if let Some(chooser) = &mut self.model.chooser {
            chooser.proves_every_move = is_full;
        }

        let game = turn.game;
        let choice = match self.model.choose(turn)? {
            Progress::Decided(Decision::Choice(choice)) => choice,
            Progress::Asked(sequence) => return Ok(Progress::Asked(sequence)),
            _ => unreachable!("a model only asks its evaluator, and then chooses"),
        };
        self.is_full = None;
        let value = choice.value.ok_or_else(|| Failure::permanent("self-play needs a value head"))?;
        let mut searched = Searched { value, ..Searched::default() };
        if let Some(targets) =
            self.model.chooser.as_ref().filter(|_| is_full).and_then(|own| own.targets(game))
        {
            searched = Searched {
                value: targets.value,
                moves: game.legal_moves().into(),
                probabilities: targets.policy,
            };
        }
        let score = may_resign.then(|| Searched::score(searched.value));
        Ok(Progress::Decided(Decision::Searched { chosen: choice.chosen, searched, score }))
    }

    fn hear(&mut self, turn: Turn<'_>) -> Result<(), Failure> {
        self.model.hear(turn)
    }

    fn leave(&mut self, evaluator: &mut dyn Evaluator) {
        self.model.leave(evaluator);
    }

    fn cache_bytes(&self, model: &dyn LoadedModel, plies: usize) -> usize {
        self.model.cache_bytes(model, plies)
    }
}
