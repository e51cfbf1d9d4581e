//! A model as a player, with all that it keeps from move to move.

use crate::{
    Decision, Evaluator, Failure, LoadedModel, ModelSpec, Pace, Player, Progress, Search, SequenceId,
    Thought, Turn,
};

pub(super) struct ModelPlayer {
    spec: ModelSpec,
    /// The game as the evaluator has seen it, from the player's first move on.
    sequence: Option<SequenceId>,
    /// The move that it is working on.
    thought: Option<Thought>,
}

impl ModelPlayer {
    pub fn new(spec: ModelSpec) -> ModelPlayer {
        ModelPlayer { spec, sequence: None, thought: None }
    }
}

fn no_evaluator() -> Failure {
    Failure::permanent("a model's player was given no model")
}

impl Player for ModelPlayer {
    fn pace(&self) -> Pace {
        Pace::Model
    }

    fn choose<'a>(&'a mut self, turn: Turn<'a>) -> Result<Progress<'a>, Failure> {
        let evaluator = turn.evaluator.ok_or_else(no_evaluator)?;
        let ModelSpec { sampling, search, .. } = self.spec;
        let sequence = match self.sequence {
            Some(sequence) => sequence,
            None => *self.sequence.insert(evaluator.begin(turn.game.start(), Search::depth(search))?),
        };
        let Some(thought) = &mut self.thought else {
            self.thought = Some(Thought::begin(sampling, search, evaluator, sequence, turn.game));
            return Ok(Progress::Asked(sequence));
        };
        let Some(choice) = thought.go_on(evaluator, turn.game) else { return Ok(Progress::Asked(sequence)) };
        self.thought.take().into_iter().for_each(|thought| thought.end(evaluator));
        Ok(Progress::Decided(Decision::Choice(choice)))
    }

    fn hear(&mut self, turn: Turn<'_>) -> Result<(), Failure> {
        let thought = self.thought.as_mut().expect("the player has asked");
        Ok(thought.hear(turn.evaluator.ok_or_else(no_evaluator)?, turn.game, turn.rng)?)
    }

    fn leave(&mut self, evaluator: &mut dyn Evaluator) {
        self.thought.take().into_iter().for_each(|thought| thought.end(evaluator));
        self.sequence.take().into_iter().for_each(|sequence| evaluator.end(sequence));
    }

    fn cache_bytes(&self, model: &dyn LoadedModel, plies: usize) -> usize {
        let searching = self.spec.search.map_or(0, |search| search.bytes(model.bytes_per_fork()));
        model.bytes_per_sequence(plies) + searching
    }
}
