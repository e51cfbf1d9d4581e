//! The `chess-llama` and `chessgpt` families: a prompt, then a token a move, with one output for each token.

use std::sync::Arc;

use herd_rules::{Board, Game, Move, Position, Side};

use super::{Bags, Encoder};
use crate::{EncodingError, Family};

/// Every move that some piece could make in some position.
fn possible_moves(game: Game, any_chess_squares: bool) -> Vec<String> {
    const ADVISORS: [[u8; 5]; 2] = [[3, 5, 13, 21, 23], [66, 68, 76, 84, 86]];
    const ELEPHANTS: [[u8; 7]; 2] = [[2, 6, 18, 22, 26, 38, 42], [47, 51, 63, 67, 71, 83, 87]];
    let (files, squares, first_rank) = match game {
        Game::Chess => (8, 64, b'1'),
        Game::Xiangqi => (9, 90, b'0'),
    };
    let name = |square: u8| {
        format!("{}{}", char::from(b'a' + square % files), char::from(first_rank + square / files))
    };
    let mut moves = Vec::new();
    for (from, to) in
        (0..squares).flat_map(|from| (0..squares).map(move |to| (from, to))).filter(|(from, to)| from != to)
    {
        let (ranks, across) = ((from / files).abs_diff(to / files), (from % files).abs_diff(to % files));
        let both_in = |squares: &[u8]| squares.contains(&from) && squares.contains(&to);
        let possible = match (game, ranks, across) {
            (_, 0, _) | (_, _, 0) | (_, 1, 2) | (_, 2, 1) => true,
            (Game::Chess, ..) => ranks == across || any_chess_squares,
            (Game::Xiangqi, 1, 1) => ADVISORS.iter().any(|squares| both_in(squares)),
            (Game::Xiangqi, 2, 2) => ELEPHANTS.iter().any(|squares| both_in(squares)),
            (Game::Xiangqi, ..) => false,
        };
        moves.extend(possible.then(|| name(from) + &name(to)));
        let promotes = match game {
            Game::Chess => ranks == 1 && across <= 1 && matches!(to / files, 0 | 7),
            Game::Xiangqi => false,
        };
        if promotes {
            moves.extend(["q", "r", "b", "n"].map(|piece| name(from) + &name(to) + piece));
        }
    }
    moves
}

/// The tokens of a model that Herd trains, in the order of their ids.
pub(super) fn usual_tokens(family: Family, game: Game) -> Vec<String> {
    let (before, after): (&[&str], &[&str]) = match family {
        Family::ChessLlama => (&["<unk>"], &["1-0", "0-1", "<s>", "</s>", "<pad>"]),
        _ => (&["<PAD>", "<BOS>", "<EOS>"], &[]),
    };
    let owned = |tokens: &[&str]| tokens.iter().map(ToString::to_string).collect();
    [owned(before), possible_moves(game, family == Family::Chessgpt), owned(after)].concat()
}

#[derive(Clone)]
pub(super) struct MoveIds {
    /// Each move's token, indexed by the move's bits.
    ids: Arc<[u16]>,
    /// The first token, indexed by the side that is to win.
    prompts: [u16; 2],
    pub end: Option<u16>,
}

impl MoveIds {
    /// The tokens may come in any order, and there may be more than are needed.
    pub fn new(family: Family, game: Game, tokens: &[String]) -> Result<MoveIds, EncodingError> {
        let by_text: std::collections::HashMap<&str, u16> =
            tokens.iter().map(String::as_str).zip(0..=u16::MAX).collect();
        let id =
            |token: &str| by_text.get(token).copied().ok_or_else(|| EncodingError::Token(token.to_owned()));
        let mut ids = vec![0; 1 << u16::BITS];
        for text in possible_moves(game, false) {
            ids[usize::from(Move::parse(game, &text).expect("it is written as a move").bits())] = id(&text)?;
        }
        let (prompts, end) = match family {
            Family::ChessLlama => ([id("1-0")?, id("0-1")?], None),
            _ => ([id("<BOS>")?; 2], Some(id("<EOS>")?)),
        };
        Ok(MoveIds { ids: ids.into(), prompts, end })
    }

    pub fn encoder(&self, board: Board, winner: Side) -> Box<dyn Encoder> {
        Box::new(MoveTokens { ids: self.ids.clone(), prompt: self.prompts[winner as usize], board, last: 0 })
    }
}

#[derive(Clone)]
struct MoveTokens {
    ids: Arc<[u16]>,
    prompt: u16,
    board: Board,
    last: u16,
}

impl Encoder for MoveTokens {
    fn fork(&self) -> Box<dyn Encoder> {
        Box::new(self.clone())
    }

    fn board(&self) -> &Board {
        &self.board
    }

    fn advance(&mut self, legal: Move) {
        self.board.play_unchecked(legal);
        self.last = self.ids[usize::from(legal.bits())];
    }

    fn push_tokens(&self, opens_window: bool, tokens: &mut Bags) {
        tokens.push(&[if opens_window { self.prompt } else { self.last }]);
    }

    fn push_choices(&self, legal: &[Move], choices: &mut Bags) {
        legal.iter().for_each(|candidate| choices.push(&[self.ids[usize::from(candidate.bits())]]));
    }
}
