//! A model as a player, with all that it keeps from move to move.

use std::time::{Duration, Instant};

use crate::{
    Decision, Evaluator, Failure, LoadedModel, ModelSpec, MoveChooser, Pace, Player, Progress, Search,
    TimeBudget, TimeLimit, Turn,
};

/// What a move costs on the clock after its budget is spent: the rest of a step, and the referee.
const MOVE_OVERHEAD: Duration = Duration::from_millis(5);

pub(super) struct ModelPlayer {
    pub spec: ModelSpec,
    /// From the player's first move on.
    pub chooser: Option<MoveChooser>,
    /// With a time limit: when the present move began, and how long it may take.
    timing: Option<(Instant, TimeBudget)>,
}

impl ModelPlayer {
    pub fn new(mut spec: ModelSpec) -> ModelPlayer {
        if spec.time.is_some() && spec.sampling.rank.is_none() {
            spec.search.get_or_insert(Search::Open);
        }
        ModelPlayer { spec, chooser: None, timing: None }
    }
}

fn no_evaluator() -> Failure {
    Failure::permanent("a model's player was given no model")
}

impl Player for ModelPlayer {
    fn pace(&self) -> Pace {
        Pace::Model
    }

    fn time_limit(&self) -> Option<TimeLimit> {
        self.spec.time
    }

    fn choose<'a>(&'a mut self, turn: Turn<'a>) -> Result<Progress<'a>, Failure> {
        let evaluator = turn.evaluator.ok_or_else(no_evaluator)?;
        let ModelSpec { sampling, search, .. } = self.spec;
        let chooser = match &mut self.chooser {
            Some(chooser) => chooser,
            none => none.insert(MoveChooser::new(evaluator, turn.game.start(), search)?),
        };
        if !chooser.is_choosing() {
            chooser.material_share = self.spec.material.unwrap_or(evaluator.material_share());
            let budget = match self.spec.time {
                Some(TimeLimit::PerMove(time)) => Some(TimeBudget::fixed(time)),
                _ => turn.clocks.map(|clocks| TimeBudget::from_clock(clocks.own, MOVE_OVERHEAD)),
            };
            self.timing = budget.map(|budget| (Instant::now(), budget));
            chooser.start(evaluator, turn.game, sampling, search);
        }
        if let Some((began, budget)) = self.timing {
            chooser.check_time(budget, began.elapsed());
        }
        Ok(match chooser.advance(evaluator, turn.game) {
            Some(choice) => Progress::Decided(Decision::Choice(choice)),
            None => Progress::Asked(chooser.sequence()),
        })
    }

    fn hear(&mut self, turn: Turn<'_>) -> Result<(), Failure> {
        let chooser = self.chooser.as_mut().expect("the player has asked");
        Ok(chooser.receive(turn.evaluator.ok_or_else(no_evaluator)?, turn.game, turn.rng)?)
    }

    fn leave(&mut self, evaluator: &mut dyn Evaluator) {
        self.chooser.take().into_iter().for_each(|chooser| chooser.end(evaluator));
    }

    fn cache_bytes(&self, model: &dyn LoadedModel, plies: usize) -> usize {
        let searching = self.spec.search.map_or(0, |search| search.bytes(model.bytes_per_fork()));
        model.bytes_per_sequence(plies) + searching
    }
}
