use herd_rules::{Board, Game, Move, Outcome};

/// A passed turn in a chess record. Only [`read_with_null_moves`](crate::read_with_null_moves) yields it.
pub const NULL_MOVE: Move = Move::from_bits(1 << 15);

/// One game's main line, or a position alone.
#[derive(Clone, Debug, PartialEq)]
pub struct Record {
    /// In the file's order, without those that the other fields and the notation stand for.
    pub tags: Vec<(String, String)>,
    pub start: Board,
    /// Each is legal, but they may run past the point at which the referee would end the game.
    pub moves: Vec<Move>,
    pub outcome: Option<Outcome>,
}

impl Record {
    /// The value of the first tag of this name, in any letter case.
    pub fn tag(&self, name: &str) -> Option<&str> {
        find_tag(&self.tags, name)
    }

    pub(crate) fn heap_bytes(&self) -> usize {
        tag_bytes(&self.tags) + size_of_val(&self.moves[..])
    }
}

pub(crate) fn find_tag<'a>(tags: &'a [(String, String)], name: &str) -> Option<&'a str> {
    tags.iter().find(|(known, _)| known.eq_ignore_ascii_case(name)).map(|(_, value)| value.as_str())
}

pub(crate) fn tag_bytes(tags: &[(String, String)]) -> usize {
    size_of_val(tags) + tags.iter().map(|(name, value)| name.len() + value.len()).sum::<usize>()
}

pub(crate) fn is_one_of(word: &str, known: &[&str]) -> bool {
    known.iter().any(|known| known.eq_ignore_ascii_case(word))
}

pub(crate) fn is_in_tag_name(character: char) -> bool {
    character.is_alphanumeric() || matches!(character, '_' | '-' | '+' | '#' | '=' | ':' | '.')
}

/// Whether the tag only repeats what a record's fields or its notation say.
pub(crate) fn is_derived(name: &str, value: &str) -> bool {
    is_one_of(name, &["Result", "FEN", "SetUp", "Format"])
        || name.eq_ignore_ascii_case("Game") && game_named(value).is_some()
}

/// Reads the value of a `Game` or `Variant` tag.
pub(crate) fn game_named(name: &str) -> Option<Game> {
    if is_one_of(name, &["Chinese Chess", "ChineseChess", "象棋", "中国象棋", "中國象棋"]) {
        return Some(Game::Xiangqi);
    }
    [Game::Xiangqi, Game::Chess].into_iter().find(|game| game.name().eq_ignore_ascii_case(name))
}
