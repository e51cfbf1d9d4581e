//! What an engine says while it searches.

use herd_rules::Move;

const MAX_CENTIPAWNS: i64 = 30_000;
const MATE: i64 = 32_000;
const LONGEST_MATE: i64 = 1_000;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Reply {
    /// The engine's text where that is no move, such as `(none)`. A move may still be illegal.
    pub choice: Result<Move, String>,
    /// Centipawns for the mover, within ±30,000. Mate in n is 32,000 - n, and being mated its negative.
    pub score: Option<i32>,
}

/// The word after `bestmove`, if this is that line.
pub(super) fn best_move(line: &str) -> Option<&str> {
    let mut words = line.split_whitespace();
    (words.next()? == "bestmove").then(|| words.next().unwrap_or_default())
}

/// The score in an `info` line about the best variation.
pub(super) fn principal_score(line: &str) -> Option<i32> {
    let words: Vec<&str> = line.split_whitespace().take_while(|&word| word != "string").collect();
    let words = words.strip_prefix(&["info"])?;
    let after = |key| words.iter().position(|&word| word == key).map(|at| &words[at + 1..]);
    if after("multipv").is_some_and(|rest| rest.first() != Some(&"1")) {
        return None;
    }
    let [unit, number, ..] = *after("score")? else { return None };
    let number: i64 = number.parse().ok()?;
    let score = match unit {
        "cp" => number.clamp(-MAX_CENTIPAWNS, MAX_CENTIPAWNS),
        "mate" if number > 0 => MATE - number.min(LONGEST_MATE),
        "mate" => -MATE - number.max(-LONGEST_MATE),
        _ => return None,
    };
    score.try_into().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_best_variation_is_scored() {
        for (line, expected) in [
            ("info depth 7 multipv 1 score cp -10 upperbound wdl 41 938 21 pv e2c2", Some(-10)),
            ("info depth 2 multipv 2 score cp 4 pv h0g2", None),
            ("info score mate 3", Some(31_997)),
            ("info score mate -2", Some(-31_998)),
            ("info depth 0 score mate 0", Some(-32_000)),
            ("info score mate -9223372036854775808", Some(-31_000)),
            ("info score cp 9223372036854775807", Some(30_000)),
            ("info string score cp 5", None),
            ("info score cp", None),
            ("info multipv", None),
        ] {
            assert_eq!(principal_score(line), expected, "{line}");
        }
    }
}
