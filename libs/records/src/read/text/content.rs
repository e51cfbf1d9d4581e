//! What kind of thing a cell holds.

use super::{
    prose,
    scanner::Scanner,
    tags,
    words::{Kind, Token, Tokens},
};
use crate::error::Place;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Content {
    Moves,
    /// Moves numbered from above 1.
    LaterMoves,
    Fen,
    Words,
    /// Nothing, numbers or a result.
    Other,
}

impl Content {
    pub fn is_game(self) -> bool {
        !matches!(self, Content::Words | Content::Other)
    }
}

pub(super) fn tokens_of(text: &str) -> Option<Tokens> {
    let mut tokens = Tokens::default();
    let mut scanner = Scanner::default();
    for line in text.lines().filter(|line| tags::split_name(line).is_none()) {
        scanner.scan(line, Place::File, &mut tokens);
    }
    // A comment that is left open was cut at a comma of its own.
    (!scanner.is_nested()).then_some(tokens)
}

pub(super) fn content(cell: &str) -> Content {
    let cell = cell.strip_prefix(';').and_then(|games| games.split(';').next()).unwrap_or(cell);
    let Some(tokens) = tokens_of(cell) else { return Content::Other };
    let tokens = tokens.all();
    let is_movetext = prose::is_mostly_moves(tokens);
    match tokens.first().map(|token| token.kind) {
        _ if tokens.iter().any(|token| token.kind == Kind::Fen) => Content::Fen,
        _ if cell.contains(';') => Content::Other,
        Some(Kind::Number(2.., _)) if is_movetext => Content::LaterMoves,
        _ if is_movetext => Content::Moves,
        _ if tokens.iter().any(Token::is_junk) && cell.contains(char::is_alphabetic) => Content::Words,
        _ => Content::Other,
    }
}
