//! A game laid out to be shown: each position, and why it ended.

use std::ops::Range;

use herd_rules::{
    Board, Ending, Move, MoveError, Outcome, Position, Referee, Rules, Side, Verdict, xiangqi::Conduct,
};

use crate::{Format, Record, write::push_move};

/// A legal move as `format` writes it. Chess has SAN for every format but [`Format::Moves`].
pub fn spell(board: &Board, legal: Move, format: Format) -> String {
    if format == Format::Moves {
        return legal.to_string();
    }
    let mut text = String::new();
    push_move(board, legal, format, &mut text);
    text
}

/// One position of a game.
pub struct Scene {
    pub board: Board,
    /// The move that led here.
    pub played: Option<Move>,
}

impl Scene {
    /// Each square's letter as in a FEN, or `.`, in the order of [`Move::from`].
    pub fn squares(&self) -> String {
        let fen = self.board.fen();
        let ranks = fen.split(' ').next().unwrap_or_default().rsplit('/');
        let expand = |letter: char| match letter.to_digit(10) {
            Some(empty) => std::iter::repeat_n('.', empty as usize),
            None => std::iter::repeat_n(letter, 1),
        };
        ranks.flat_map(str::chars).flat_map(expand).collect()
    }

    /// Where the king or general stands, if it is in check.
    pub fn check(&self) -> Option<usize> {
        let king = if self.board.side_to_move() == Side::First { 'K' } else { 'k' };
        self.board.in_check().then(|| self.squares().find(king))?
    }
}

pub struct Transcript {
    /// The start, and then one for each move.
    pub scenes: Vec<Scene>,
    pub outcome: Option<Outcome>,
    pub ending: Option<Ending>,
    /// Those that the `Rules` tag names, or else the default.
    pub rules: Rules,
    /// If the referee ended the game by repetition, what each move that it judged checked or chased.
    pub conduct: Vec<Conduct>,
}

impl Transcript {
    /// The referee says why the game ended, if it agrees with the result. Else the `Termination` tag may.
    pub fn new(record: &Record) -> Result<Transcript, MoveError> {
        let rules = record.tag("Rules").and_then(|name| name.parse().ok()).unwrap_or_default();
        let mut referee = Referee::new(record.start.clone()).with_rules(rules);
        let mut scenes = vec![Scene { board: record.start.clone(), played: None }];
        for &played in &record.moves {
            referee.play(played)?;
            scenes.push(Scene { board: referee.board().clone(), played: Some(played) });
        }
        let agrees = |verdict: &Verdict| record.outcome.is_none_or(|outcome| outcome == verdict.outcome);
        let verdict = referee.verdict().filter(agrees);
        let tagged = Ending::ALL.into_iter().find(|ending| record.tag("Termination") == Some(ending.name()));
        Ok(Transcript {
            scenes,
            outcome: record.outcome.or(verdict.map(|verdict| verdict.outcome)),
            ending: verdict.map(|verdict| verdict.ending).or(tagged),
            rules,
            conduct: verdict.map_or(Vec::new(), |_| referee.conduct()),
        })
    }

    pub fn last(&self) -> &Scene {
        &self.scenes[self.scenes.len() - 1]
    }

    /// The move that led to the scene at `ply`, which is empty for the start.
    pub fn spell(&self, ply: usize, format: Format) -> String {
        let played = self.scenes[ply].played;
        played.map(|played| spell(&self.scenes[ply - 1].board, played, format)).unwrap_or_default()
    }

    /// If a repetition ended the game, the plies that went twice round to its last position.
    pub fn repeated(&self) -> Range<usize> {
        let by_repetition =
            matches!(self.ending, Some(Ending::Repetition | Ending::PerpetualCheck | Ending::PerpetualChase));
        let (end, key) = (self.scenes.len(), self.last().board.key());
        let first = (0..end).rev().filter(|&ply| self.scenes[ply].board.key() == key).nth(2);
        first.filter(|_| by_repetition).map_or(0..0, |first| first + 1..end)
    }

    /// The result and its cause, in words.
    pub fn conclusion(&self) -> Option<String> {
        let (outcome, game) = (self.outcome?, self.last().board.game());
        let winner = Side::BOTH.into_iter().find(|&side| outcome == Outcome::win_for(side));
        let result = winner.map_or("Draw".to_owned(), |side| format!("{} wins", game.colour(side)));
        let loser = game.colour(winner.map_or(self.last().board.side_to_move(), |side| !side));
        Some(match self.ending {
            None => result,
            Some(Ending::Checkmate) => format!("{result} by checkmate"),
            Some(Ending::Stalemate) => format!("{result} by stalemate: {loser} has no legal move"),
            Some(Ending::Repetition) => format!("{result}: the position stood three times"),
            Some(Ending::PerpetualCheck) => format!("{result}: {loser} gave perpetual check"),
            Some(Ending::PerpetualChase) => format!("{result}: {loser} chased a piece perpetually"),
            Some(Ending::SixtyMoves) => format!("{result}: sixty moves without a capture"),
            Some(Ending::FiftyMoves) => format!("{result}: fifty moves without a capture or a pawn's move"),
            Some(Ending::InsufficientMaterial) => format!("{result}: too few pieces are left to mate"),
            Some(Ending::MaxPlies) => format!("{result}: stopped at the ply limit"),
            Some(Ending::IllegalMove) => format!("{result}: {loser} made an illegal move"),
            Some(Ending::TimeForfeit) => format!("{result}: {loser} ran out of time"),
            Some(Ending::AdjudicatedWin | Ending::AdjudicatedDraw) => format!("{result} by adjudication"),
        })
    }
}
