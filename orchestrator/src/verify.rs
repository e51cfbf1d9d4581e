//! Replays each reported game, so that only what the referee confirms is counted.

use herd_proto::{
    GameOutcome, start_from, unpack_moves,
    wire::{JobSpec, PlayedGame},
};
use herd_rules::{Ending, Game, Outcome, Position, Referee, Verdict};

pub(crate) fn outcome(spec: &JobSpec, game: Game, played: &PlayedGame) -> Result<GameOutcome, String> {
    let outcome = GameOutcome::of(played).ok_or("it has no verdict")?;
    if u32::from(outcome.plies) > spec.max_plies || !played.moves.len().is_multiple_of(2) {
        return Err(format!("it does not have up to {} whole moves", spec.max_plies));
    }
    let start = start_from(game, &played.fen).map_err(|cause| cause.to_string())?;
    let referee = Referee::replay(start, unpack_moves(&played.moves)).map_err(|cause| cause.to_string())?;
    let (claimed, rules) = (outcome.verdict, spec.adjudication_rules());
    let confirmed = match (referee.verdict(), claimed.ending) {
        (Some(verdict), _) => claimed == verdict,
        (None, Ending::IllegalMove) => {
            claimed == Verdict::loss_for(referee.board().side_to_move(), Ending::IllegalMove)
        }
        (None, Ending::MaxPlies) => {
            u32::from(outcome.plies) == spec.max_plies && claimed.outcome == Outcome::Draw
        }
        (None, Ending::AdjudicatedWin) => rules.resign.is_some() && claimed.outcome != Outcome::Draw,
        (None, Ending::AdjudicatedDraw) => rules.draw.is_some() && claimed.outcome == Outcome::Draw,
        (None, _) => false,
    };
    if confirmed {
        Ok(outcome)
    } else {
        Err(format!("it does not end {} by {}", claimed.outcome, claimed.ending))
    }
}
