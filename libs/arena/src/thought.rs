//! How a model comes to a move, in stages, so that many games can share each step of an [`Evaluator`].

use std::sync::atomic::{AtomicBool, Ordering};

use herd_rules::{Move, Referee};

use crate::{
    Chances, Evaluator, EvaluatorError, GameRng, Sampling, Search, SequenceId,
    search::{Halving, Root},
};

#[derive(Clone, Copy, Debug)]
pub struct Choice {
    pub chosen: Move,
    /// Of the probability with which it was drawn from [`Referee::without_forfeits`]. It is 0 for a search.
    pub log_probability: f32,
    /// For the mover, from -1 to 1, if the model has a value head. A search gives its own estimate.
    pub value: Option<f32>,
    /// How many positions the model evaluated.
    pub evaluations: usize,
}

/// One move in the making. After each step of its evaluator, it must [`Thought::hear`] before the next is submitted.
pub struct Thought {
    sequence: SequenceId,
    sampling: Sampling,
    search: Option<Search>,
    /// If not empty, the move is one of these.
    only: Vec<Move>,
    stage: Stage,
}

enum Stage {
    Asked,
    Searching(Box<Halving>),
    Decided(Choice),
}

impl Thought {
    /// Asks about the game's position. The sequence was begun with [`Search::depth`].
    pub fn begin(
        sampling: Sampling,
        search: Option<Search>,
        evaluator: &mut dyn Evaluator,
        sequence: SequenceId,
        game: &Referee,
    ) -> Thought {
        evaluator.ask(sequence, game);
        Thought { sequence, sampling, search, only: Vec::new(), stage: Stage::Asked }
    }

    /// Takes in the answers of the evaluator's last step.
    pub fn hear(
        &mut self,
        evaluator: &mut dyn Evaluator,
        game: &Referee,
        rng: &mut GameRng,
    ) -> Result<(), EvaluatorError> {
        match &mut self.stage {
            Stage::Asked => {
                let evaluation = evaluator.evaluation(self.sequence);
                let value = evaluation.chances.map(Chances::value);
                let wanted = if self.only.is_empty() { game.legal_moves() } else { &self.only };
                let allowed = game.without_forfeits(wanted);
                self.stage = if self.only.is_empty() && allowed.len() == wanted.len() {
                    self.first_look(wanted, evaluation.logits, value, game, rng)?
                } else {
                    let scored = game.legal_moves().iter().zip(evaluation.logits);
                    let (moves, logits): (Vec<Move>, Vec<f32>) =
                        scored.filter(|(legal, _)| allowed.contains(legal)).unzip();
                    self.first_look(&moves, &logits, value, game, rng)?
                };
            }
            Stage::Searching(search) => search.hear(evaluator),
            Stage::Decided(_) => {}
        }
        Ok(())
    }

    fn first_look(
        &self,
        moves: &[Move],
        logits: &[f32],
        value: Option<f32>,
        game: &Referee,
        rng: &mut GameRng,
    ) -> Result<Stage, EvaluatorError> {
        let Some(search) = self.search else {
            let drawn = self.sampling.draw(logits, rng);
            let (chosen, log_probability) = (moves[drawn.index], drawn.log_probability);
            return Ok(Stage::Decided(Choice { chosen, log_probability, value, evaluations: 1 }));
        };
        if value.is_none() && search != Search::Lookahead {
            return Err(EvaluatorError::Failed(
                "sims needs a model with a value head, and this one has none: use lookahead=1".into(),
            ));
        }
        let root = Root { game, sequence: self.sequence, moves, logits, value };
        Ok(Stage::Searching(Box::new(Halving::new(search, root, self.sampling, rng))))
    }

    /// Returns the move, or asks more of the evaluator.
    pub fn go_on(&mut self, evaluator: &mut dyn Evaluator, game: &Referee) -> Option<Choice> {
        match &mut self.stage {
            Stage::Asked => None,
            Stage::Searching(search) => search.go_on(evaluator, game),
            Stage::Decided(choice) => Some(*choice),
        }
    }

    /// Gives back the cache that it has used, whether it has come to a move or not.
    pub fn end(self, evaluator: &mut dyn Evaluator) {
        if let Stage::Searching(search) = self.stage {
            search.end(evaluator);
        }
    }
}

/// One move to find, on an evaluator that serves nothing else meanwhile.
pub struct Problem<'a> {
    pub sampling: Sampling,
    pub search: Option<Search>,
    /// It has a legal move.
    pub game: &'a Referee,
    /// Legal moves. If there are any, the choice is one of them.
    pub only: Vec<Move>,
    /// Once this is set, a search ends in an error.
    pub abandoned: &'a AtomicBool,
}

pub struct Solution {
    pub choice: Choice,
    /// Of every legal move, before any search.
    pub logits: Vec<f32>,
    pub chances: Option<Chances>,
}

impl Problem<'_> {
    pub fn solve(self, evaluator: &mut dyn Evaluator, rng: &mut GameRng) -> Result<Solution, EvaluatorError> {
        let Problem { sampling, search, game, only, abandoned } = self;
        let sequence = evaluator.begin(game.start(), Search::depth(search))?;
        let mut thought = Thought { only, ..Thought::begin(sampling, search, evaluator, sequence, game) };
        let mut think = || {
            evaluator.step()?;
            let first = evaluator.evaluation(sequence);
            let (logits, chances) = (first.logits.to_vec(), first.chances);
            loop {
                thought.hear(evaluator, game, rng)?;
                if let Some(choice) = thought.go_on(evaluator, game) {
                    return Ok(Solution { choice, logits, chances });
                }
                if abandoned.load(Ordering::Relaxed) {
                    return Err(EvaluatorError::Failed("the search was abandoned".into()));
                }
                evaluator.step()?;
            }
        };
        let solution = think();
        thought.end(evaluator);
        evaluator.end(sequence);
        solution
    }
}
