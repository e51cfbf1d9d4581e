//! Files whose games begin with `;`. One line cannot tell such a game from a comment, so the first lines decide.

use herd_rules::Side;

use super::{
    columns::is_header,
    content::{Content, content, tokens_of},
    prose, tags,
    words::{Kind, Token},
};

/// Whether `;` begins the games, as in nanoGPT's chess sets: as comments, they would leave nothing to read.
pub(super) fn begin_games(leading: &str) -> bool {
    let mut has_game = false;
    let is_game_or_title = |line: &str| match line.trim_start_matches(['"', ' ']).strip_prefix(';') {
        Some(games) => {
            has_game = has_game || games.split(';').any(|game| content(game) == Content::Moves);
            true
        }
        None => {
            let cells: Vec<String> = line.split(';').map(str::to_owned).collect();
            let first = cells[0].trim();
            let is_cut = after_cut_game(line).is_some();
            // One word before one game is more likely a table's code, such as `A10`.
            has_game |= is_cut && first.contains(' ')
                || !first.contains(['\t', ',', '|']) && numbered_games(line) > 1;
            tags::split_name(line).is_none()
                && !is_header(&cells, None)
                && (is_cut || !content(first).is_game())
        }
    };
    leading.split(['\n', '\r']).all(is_game_or_title) && has_game
}

/// How many of the line's semicolons have moves numbered from 1 after them.
fn numbered_games(line: &str) -> usize {
    let is_game = |text: &&str| text.trim_start().starts_with("1.") && content(text) == Content::Moves;
    line.split(';').skip(1).filter(is_game).count()
}

/// The games after `;`, if the line starts with the end of another.
pub(super) fn after_cut_game(line: &str) -> Option<&str> {
    let (first, games) = line.split_once(';')?;
    let tokens = tokens_of(first)?;
    let is_a_start = |token: &Token| matches!(token.kind, Kind::Number(1, Side::First) | Kind::Fen);
    let is_cut = prose::is_mostly_moves(tokens.all()) && !tokens.all().iter().any(is_a_start);
    (is_cut && numbered_games(line) > 0).then_some(games)
}

/// Whether a `;` comment holds what may be meant as a game: a whole line of moves, or moves numbered from 1.
pub(super) fn has_commented_game(line: &str) -> bool {
    numbered_games(line) > 0
        || line.starts_with(';') && line.split(';').any(|comment| content(comment) == Content::Moves)
}
