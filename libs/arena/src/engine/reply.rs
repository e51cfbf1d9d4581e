//! What an engine says while it searches.

use std::time::Duration;

use herd_rules::Move;

const MAX_CENTIPAWNS: i64 = 30_000;
const MATE: i64 = 32_000;
const LINE_MATE: i64 = 30_000;
const LONGEST_MATE: i64 = 1_000;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Reply {
    /// The engine's text where that is no move, such as `(none)`. A move may still be illegal.
    pub choice: Result<Move, String>,
    /// Centipawns for the mover, within ±30,000. Mate in n is 32,000 - n, and being mated its negative.
    pub score: Option<i32>,
    /// From the request to the move, without the time that the process took to get ready.
    pub thinking: Duration,
}

/// The word after `bestmove`, if this is that line.
pub(super) fn best_move(line: &str) -> Option<&str> {
    let mut words = line.split_whitespace();
    (words.next()? == "bestmove").then(|| words.next().unwrap_or_default())
}

/// The words of an `info` line that follow `key`.
fn after<'a>(line: &'a str, key: &str) -> Option<impl Iterator<Item = &'a str> + use<'a>> {
    let mut words = line.split_whitespace().take_while(|&word| word != "string");
    (words.next()? == "info" && words.any(|word| word == key)).then_some(words)
}

/// The count that an `info` line gives for a key such as `nodes`.
pub(super) fn reported(line: &str, key: &str) -> Option<u64> {
    after(line, key)?.next()?.parse().ok()
}

/// What an `info` line says of one variation.
pub(super) struct Variation<'a> {
    /// 1 for the best.
    pub rank: usize,
    pub depth: Option<u64>,
    /// Whether the score is more than a `lowerbound` or an `upperbound`.
    pub is_exact: bool,
    /// As in a [`Reply`].
    score: i32,
    pub first_move: Option<&'a str>,
}

impl<'a> Variation<'a> {
    /// `None` for a line with no score.
    pub fn parse(line: &'a str) -> Option<Variation<'a>> {
        let rank: usize = after(line, "multipv").map_or(Some(1), |mut rest| rest.next()?.parse().ok())?;
        let mut score = after(line, "score")?;
        let unit = score.next()?;
        let number: i64 = score.next()?.parse().ok()?;
        let score = match unit {
            "cp" => number.clamp(-MAX_CENTIPAWNS, MAX_CENTIPAWNS),
            "mate" if number > 0 => MATE - number.min(LONGEST_MATE),
            "mate" => -MATE - number.max(-LONGEST_MATE),
            _ => return None,
        };
        Some(Variation {
            rank: rank.max(1),
            depth: reported(line, "depth"),
            is_exact: ["lowerbound", "upperbound"].iter().all(|bound| after(line, bound).is_none()),
            score: score as i32,
            first_move: after(line, "pv").and_then(|mut rest| rest.next()),
        })
    }

    /// As in a [`Line`](super::Line), which counts a mate in plies where UCI counts it in moves.
    pub fn line_score(&self) -> i32 {
        let (score, moves) = (i64::from(self.score), MATE - i64::from(self.score.abs()));
        let most = LINE_MATE - 2 * LONGEST_MATE;
        let converted = match score {
            _ if moves > LONGEST_MATE => score.clamp(-most, most),
            0.. => LINE_MATE - (2 * moves - 1),
            _ => 2 * moves - LINE_MATE,
        };
        converted as i32
    }
}

/// The exact score in an `info` line about the best variation.
pub(super) fn principal_score(line: &str) -> Option<i32> {
    Variation::parse(line)
        .filter(|variation| variation.rank == 1 && variation.is_exact)
        .map(|variation| variation.score)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_counts_a_mate_in_plies() {
        for (score, expected) in [
            ("mate 1", 29_999),
            ("mate 3", 29_995),
            ("mate -1", -29_998),
            ("cp -45", -45),
            ("cp 29999", 28_000),
        ] {
            let line = format!("info multipv 2 score {score} nodes 9 pv h2e2 h9g7");
            let variation = Variation::parse(&line).unwrap();
            assert_eq!(
                (variation.rank, variation.first_move, variation.line_score()),
                (2, Some("h2e2"), expected)
            );
        }
    }

    #[test]
    fn only_an_exact_score_of_the_best_variation_counts() {
        for (line, expected) in [
            ("info depth 7 multipv 1 score cp -10 wdl 41 938 21 pv e2c2", Some(-10)),
            ("info depth 7 multipv 1 score cp -10 upperbound wdl 41 938 21 pv e2c2", None),
            ("info depth 7 score cp 900 lowerbound", None),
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
