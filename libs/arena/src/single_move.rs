//! One move by any player, outside a game loop.

use std::sync::atomic::{AtomicBool, Ordering};

use herd_rules::{Move, Position, Referee};

use crate::{
    Chances, Evaluator, Failure, GameRng, LoadedModel, Player, PlayerSpec, Progress, Turn, engine::Table,
    softmax_in_place,
};

pub struct SingleMove<'a> {
    pub player: &'a PlayerSpec,
    /// It has a legal move.
    pub game: &'a Referee,
    /// If the player is a model.
    pub model: Option<&'a dyn LoadedModel>,
    /// If the player is an engine.
    pub table: Option<Table>,
    /// Once this is set, a search ends early.
    pub abandoned: &'a AtomicBool,
}

pub struct MoveFound {
    pub chosen: Move,
    /// For a model: every legal move with its probability before any search, the likeliest first.
    pub candidates: Vec<(Move, f32)>,
    /// For a model with a value head, before any search.
    pub chances: Option<Chances>,
}

impl SingleMove<'_> {
    /// Blocks until the player has moved. A clock is as at the start of a game.
    /// An engine needs the thread to have entered a tokio runtime.
    pub fn find(self, rng: &mut GameRng) -> Result<MoveFound, Failure> {
        let mut player = self.player.player();
        let mut evaluator = self.model.map(LoadedModel::evaluator).transpose()?;
        self.find_with(&mut *player, evaluator.as_deref_mut(), rng)
    }

    /// For a caller that keeps the player and its evaluator, and with them the model's cache, from move to move.
    /// The game must have gone on since the player's last move.
    pub fn find_with(
        self,
        player: &mut dyn Player,
        mut evaluator: Option<&mut (dyn Evaluator + 'static)>,
        rng: &mut GameRng,
    ) -> Result<MoveFound, Failure> {
        let SingleMove { player: spec, game, mut table, abandoned, .. } = self;
        let clocks = spec.time_control().map(|control| control.at_start(game.board().side_to_move()));
        let mut candidates = Vec::new();
        let mut chances = None;
        let decision = loop {
            let turn = Turn {
                game,
                rng,
                abandoned,
                clocks,
                evaluator: evaluator.as_deref_mut(),
                table: table.as_mut(),
            };
            let sequence = match player.choose(turn)? {
                Progress::Asked(sequence) => sequence,
                Progress::Decided(decision) => break decision,
                Progress::Awaiting(decision) => break futures::executor::block_on(decision)?,
            };
            let evaluator = evaluator.as_deref_mut().filter(|_| !abandoned.load(Ordering::Relaxed));
            let evaluator = evaluator.ok_or_else(|| Failure::permanent("the search was abandoned"))?;
            evaluator.step()?;
            if candidates.is_empty() {
                let evaluation = evaluator.evaluation(sequence);
                candidates = likeliest_first(game.legal_moves(), evaluation.logits);
                chances = evaluation.chances;
            }
            player.hear(Turn { game, rng, abandoned, clocks, evaluator: Some(evaluator), table: None })?;
        };
        let chosen = decision.legal_move(game.board()).map_err(|text| {
            Failure::permanent(format!("{spec} answered {text:?}, which is no legal move"))
        })?;
        Ok(MoveFound { chosen, candidates, chances })
    }
}

fn likeliest_first(moves: &[Move], logits: &[f32]) -> Vec<(Move, f32)> {
    let mut probabilities = logits.to_vec();
    softmax_in_place(&mut probabilities);
    let mut candidates: Vec<(Move, f32)> = moves.iter().copied().zip(probabilities).collect();
    candidates.sort_by(|a, b| b.1.total_cmp(&a.1));
    candidates
}
