//! The ways in which files spell a result.

use herd_rules::Outcome;

/// `Some(None)` for the mark of an unfinished game, None for a word that is no result.
pub(super) fn parse(word: &str) -> Option<Option<Outcome>> {
    Some(Some(match word {
        "*" | "未知" => return Some(None),
        "1-0" | "1:0" => Outcome::FirstWins,
        "0-1" | "0:1" => Outcome::SecondWins,
        "1/2-1/2" | "1/2" | "½-½" | "0.5-0.5" => Outcome::Draw,
        "和" | "和棋" | "和局" | "平局" => Outcome::Draw,
        _ => chinese(word)?,
    }))
}

/// The result with which a line ends.
pub(super) fn ending(line: &str) -> Option<Option<Outcome>> {
    line.split_whitespace().next_back().and_then(parse)
}

/// `红胜`, `黑方負`, `红先和`: a side, and what became of it.
fn chinese(word: &str) -> Option<Outcome> {
    let (side, rest) = match word.strip_prefix(['红', '紅']) {
        Some(rest) => (herd_rules::Side::First, rest),
        None => (herd_rules::Side::Second, word.strip_prefix('黑')?),
    };
    match rest.trim_start_matches(['方', '先', '棋']) {
        "胜" | "勝" | "胜利" | "勝利" | "获胜" | "獲勝" => Some(Outcome::win_for(side)),
        "负" | "負" | "认输" | "認輸" | "认负" | "認負" => Some(Outcome::win_for(!side)),
        "和" => Some(Outcome::Draw),
        _ => None,
    }
}
