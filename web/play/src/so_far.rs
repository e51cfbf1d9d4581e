//! A game as a script sends it.

use herd_records::Record;
use herd_rules::{Board, Game, Outcome, Referee, Rules, Side};
use serde::Deserialize;
use serde_json::Value;

use crate::{PlayError, describe_game};

pub(crate) const MOST_PLIES: usize = 10_000;

#[derive(Deserialize)]
pub struct SoFar {
    game: Game,
    #[serde(default)]
    rules: Rules,
    /// Empty for the usual start.
    #[serde(default)]
    fen: String,
    moves: Vec<String>,
    /// The side that has given up: 0 is the first, and any other number the second.
    resigned: Option<u8>,
    /// The names for the PGN, the first side's first.
    players: Option<[String; 2]>,
    /// The spec of the player that is asked for a move.
    #[serde(default)]
    pub player: String,
}

fn require_unfinished(game: &Referee) -> Result<(), PlayError> {
    game.verdict().map_or(Ok(()), |verdict| Err(PlayError::Ended(verdict.ending)))
}

impl SoFar {
    fn replay(&self) -> Result<Referee, PlayError> {
        if self.moves.len() > MOST_PLIES {
            return Err(PlayError::TooLong);
        }
        let start = match self.fen.as_str() {
            "" => Board::start(self.game),
            fen => Board::from_fen(self.game, fen)?,
        };
        let mut referee = Referee::new(start).with_rules(self.rules);
        for text in &self.moves {
            require_unfinished(&referee)?;
            referee.play_unchecked(referee.board().parse_move(text)?);
        }
        Ok(referee)
    }

    /// The game, if a move can still be made in it.
    pub fn unfinished(&self) -> Result<Referee, PlayError> {
        let game = self.replay()?;
        require_unfinished(&game)?;
        Ok(game)
    }

    pub fn describe(&self) -> Result<Value, PlayError> {
        let game = self.replay()?;
        let names = Side::BOTH.into_iter().zip(self.players.iter().flatten());
        let mut tags =
            Vec::from_iter(names.map(|(side, name)| (self.game.colour(side).into(), name.clone())));
        if self.game == Game::Xiangqi {
            tags.push(("Rules".into(), self.rules.to_string()));
        }
        let mut outcome = None;
        if let Some(verdict) = game.verdict() {
            outcome = Some(verdict.outcome);
            tags.push(("Termination".into(), verdict.ending.name().into()));
        } else if let Some(loser) = self.resigned {
            outcome = Some(Outcome::win_for(if loser == 0 { Side::Second } else { Side::First }));
            tags.push(("Termination".into(), "resignation".into()));
        }
        describe_game(&Record { tags, start: game.start().clone(), moves: game.moves().into(), outcome })
    }
}
