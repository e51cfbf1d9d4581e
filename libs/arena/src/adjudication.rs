//! Ending a game early on the word of the engines that play it.

use herd_rules::{Ending, Side, Verdict};

/// Scores are in centipawns, for the side that gives them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Adjudication {
    pub resign: Option<ResignRule>,
    pub draw: Option<DrawRule>,
}

/// A side loses when each engine in the game has put it `score` behind for `moves` moves running.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ResignRule {
    pub score: u32,
    pub moves: u32,
}

/// From ply `after`, a game is drawn when each engine has scored it within `score` for `moves` moves running.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct DrawRule {
    pub score: u32,
    pub moves: u32,
    pub after: u32,
}

/// Applies an [`Adjudication`] to one game.
pub struct Adjudicator {
    rules: Adjudication,
    /// For each side that is an engine, its latest scores running that say: the first side is losing, the
    /// second is, the game is level.
    streaks: [Option<[u32; 3]>; 2],
}

impl Adjudicator {
    pub fn new(rules: Adjudication, is_engine: [bool; 2]) -> Adjudicator {
        Adjudicator { rules, streaks: is_engine.map(|engine| engine.then_some([0; 3])) }
    }

    /// Notes an engine's score for the move that made the game `plies` long.
    pub fn observe(&mut self, mover: Side, score: Option<i32>, plies: usize) -> Option<Verdict> {
        let Adjudication { resign, draw } = self.rules;
        let losing = |side: Side| {
            let ahead = |score: i32| if side == mover { i64::from(score) } else { -i64::from(score) };
            resign.zip(score).is_some_and(|(rule, score)| ahead(score) <= -i64::from(rule.score))
        };
        let level = draw.zip(score).is_some_and(|(rule, score)| score.unsigned_abs() <= rule.score);
        let seen = [losing(Side::First), losing(Side::Second), level];
        for (streak, holds) in self.streaks[mover as usize].as_mut()?.iter_mut().zip(seen) {
            *streak = if holds { *streak + 1 } else { 0 };
        }
        let agreed =
            |claim: usize, moves| self.streaks.iter().flatten().all(|streaks| streaks[claim] >= moves);
        let loser =
            Side::BOTH.into_iter().find(|&side| resign.is_some_and(|rule| agreed(side as usize, rule.moves)));
        let drawn = draw.is_some_and(|rule| plies >= rule.after as usize && agreed(2, rule.moves));
        (loser.map(|side| Verdict::loss_for(side, Ending::AdjudicatedWin)))
            .or(drawn.then(|| Verdict::draw(Ending::AdjudicatedDraw)))
    }
}
