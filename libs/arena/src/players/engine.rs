//! A UCI engine as a player, and as the labeller of a recorded game.

use std::{
    sync::atomic::{AtomicBool, Ordering},
    time::Duration,
};

use herd_rules::{Move, Position};

use crate::{
    Decision, Failure, Pace, Player, Progress, TimeLimit, Turn,
    engine::{EngineError, EngineSpec},
};

const ABANDONMENT_CHECK: Duration = Duration::from_millis(250);

pub(super) struct EnginePlayer(pub EngineSpec);

impl Player for EnginePlayer {
    fn pace(&self) -> Pace {
        Pace::Engine
    }

    fn time_limit(&self) -> Option<TimeLimit> {
        let per_move = self.0.movetime.map(|movetime| TimeLimit::PerMove(Duration::from_millis(movetime)));
        self.0.tc.map(TimeLimit::Clock).or(per_move)
    }

    fn choose<'a>(&'a mut self, turn: Turn<'a>) -> Result<Progress<'a>, Failure> {
        let Turn { game, table, abandoned, clocks, .. } = turn;
        let table = table.ok_or_else(no_table)?;
        let seat = game.board().side_to_move() as usize;
        Ok(unless_abandoned(abandoned, async move {
            table
                .search_on_clock(seat, &self.0, game.start(), game.moves(), clocks)
                .await
                .map(Decision::Reply)
        }))
    }
}

/// Replays a recorded game, with an engine's opinion of each position. That is empty where it gives no score.
pub struct Labeller {
    pub engine: EngineSpec,
    /// All the game's moves, which are legal.
    pub recorded: Vec<Move>,
    pub most_lines: usize,
}

impl Player for Labeller {
    fn pace(&self) -> Pace {
        Pace::Engine
    }

    fn choose<'a>(&'a mut self, turn: Turn<'a>) -> Result<Progress<'a>, Failure> {
        let Turn { game, table, abandoned, .. } = turn;
        let table = table.ok_or_else(no_table)?;
        Ok(unless_abandoned(abandoned, async move {
            let mut lines = table.analyse(&self.engine, game.start(), game.moves(), self.most_lines).await?;
            if lines.is_empty() && !game.moves().is_empty() {
                // The players went on where the engine's rules end the game, which it cannot tell without the history.
                lines = table.analyse(&self.engine, game.board(), &[], self.most_lines).await?;
            }
            Ok(Decision::Labelled(self.recorded[game.moves().len()], lines))
        }))
    }
}

fn no_table() -> Failure {
    Failure::permanent("an engine's player was given no engines")
}

/// Dropping the search ends the engine's process.
fn unless_abandoned<'a>(
    abandoned: &'a AtomicBool,
    search: impl Future<Output = Result<Decision, EngineError>> + Send + 'a,
) -> Progress<'a> {
    let abandonment = async move {
        while !abandoned.load(Ordering::Relaxed) {
            tokio::time::sleep(ABANDONMENT_CHECK).await;
        }
    };
    Progress::Awaiting(Box::pin(async move {
        tokio::select! {
            decision = search => Ok(decision?),
            () = abandonment => Err(Failure::permanent("the search was abandoned")),
        }
    }))
}
