//! An engine's opinion of each position of a recorded game.

use herd_arena::engine::{EngineError, EngineSpec, Table};
use herd_proto::{pack_moves, wire::Label};
use herd_rules::{Move, Referee};

/// For the position that `game` has reached. It has no moves where the engine gives no score.
pub(crate) async fn label(
    table: &mut Table,
    engine: &EngineSpec,
    game: &Referee,
    most: usize,
) -> Result<Label, EngineError> {
    let mut lines = table.analyse(engine, game.start(), game.moves(), most).await?;
    if lines.is_empty() && !game.moves().is_empty() {
        // The players went on where the engine's rules end the game, which it cannot tell without the history.
        lines = table.analyse(engine, game.board(), &[], most).await?;
    }
    let moves: Vec<Move> = lines.iter().map(|line| line.first).collect();
    Ok(Label { moves: pack_moves(&moves), scores: lines.iter().map(|line| line.score).collect() })
}
