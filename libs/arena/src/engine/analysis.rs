//! An engine's best moves with exact scores, from the `info` lines of one search.
//!
//! A limit cuts a search off within an iteration. The last lines then mix two depths, and may hold a bound where a
//! score should be.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, HashMap},
};

use herd_rules::{Board, Move, Position};

use super::{notation::Notation, reply::Variation};

/// One of an engine's best moves.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Line {
    pub first: Move,
    /// Centipawns for the mover, within ±28,000. Mate in n plies is 30,000 - n, and being mated its negative.
    pub score: i32,
}

/// The latest word on one rank.
struct Listed {
    line: Line,
    depth: Option<u64>,
    is_exact: bool,
}

pub(super) struct Analysis<'a> {
    board: &'a Board,
    /// How many lines an iteration has.
    width: usize,
    by_rank: BTreeMap<usize, Listed>,
    /// The last iteration that has an exact score on every rank.
    whole_iteration: Vec<Line>,
    latest_exact: HashMap<Move, i32>,
}

impl<'a> Analysis<'a> {
    pub fn new(board: &'a Board, most: usize) -> Analysis<'a> {
        Analysis {
            board,
            width: most.min(board.count_legal_moves()),
            by_rank: BTreeMap::new(),
            whole_iteration: Vec::new(),
            latest_exact: HashMap::new(),
        }
    }

    pub fn hear(&mut self, text: &str, notation: Notation) {
        let Some(variation) = Variation::parse(text).filter(|variation| variation.rank <= self.width) else {
            return;
        };
        let first = variation.first_move.and_then(|text| notation.read_move(text));
        let Some(first) = first.filter(|&first| self.board.is_legal(first)) else { return };
        let line = Line { first, score: variation.line_score() };
        let Variation { rank, depth, is_exact, .. } = variation;
        if is_exact {
            self.latest_exact.insert(first, line.score);
        }
        // A move that has changed places may still stand at its old one.
        self.by_rank.retain(|_, earlier| earlier.line.first != first);
        self.by_rank.insert(rank, Listed { line, depth, is_exact });
        let finished = self.by_rank.values().filter(|listed| listed.is_exact && listed.depth == depth);
        if rank == self.width && finished.count() == self.width {
            self.whole_iteration = self.by_rank.values().map(|listed| listed.line).collect();
        }
    }

    /// Whether the engine turned to this move so late that it has only a bound for it.
    pub fn has_only_a_bound(&self, best: Move) -> bool {
        !self.leads_whole_iteration(best)
            && self.by_rank.values().any(|listed| listed.line.first == best && !listed.is_exact)
    }

    /// Takes the score of `best` from a search of that move alone.
    pub fn rescore(&mut self, best: Move, alone: &Analysis) {
        self.latest_exact.remove(&best);
        self.latest_exact.extend(alone.exact_line(best).map(|line| (best, line.score)));
    }

    /// `best` first, and the others by their scores. There are none if `best` has no exact score.
    pub fn lines(self, best: Move) -> Vec<Line> {
        let mut lines = match self.leads_whole_iteration(best) {
            true => self.whole_iteration,
            false => {
                let others =
                    self.by_rank.values().map(|listed| listed.line.first).filter(|&other| other != best);
                [best].into_iter().chain(others).filter_map(|listed| self.exact_line(listed)).collect()
            }
        };
        let Some(&top) = lines.first().filter(|top| top.first == best) else { return Vec::new() };
        // The engine has since put these below its best move, so their scores are out of date.
        lines.retain(|line| line.score <= top.score);
        lines.sort_by_key(|line| Reverse(line.score));
        lines.truncate(self.width);
        lines
    }

    fn leads_whole_iteration(&self, best: Move) -> bool {
        self.whole_iteration.first().is_some_and(|line| line.first == best)
    }

    fn exact_line(&self, first: Move) -> Option<Line> {
        self.latest_exact.get(&first).map(|&score| Line { first, score })
    }
}

#[cfg(test)]
mod tests {
    use herd_rules::Game;

    use super::*;

    /// Each line is `DEPTH RANK MOVE SCORE [BOUND]`.
    fn heard<'a>(board: &'a Board, lines: &str) -> Analysis<'a> {
        let mut analysis = Analysis::new(board, 3);
        for line in lines.split(", ") {
            let [depth, rank, first, score] = line.splitn(4, ' ').collect::<Vec<_>>()[..] else {
                panic!("{line}")
            };
            analysis.hear(
                &format!("info depth {depth} multipv {rank} score cp {score} pv {first}"),
                Notation::Chess,
            );
        }
        analysis
    }

    fn words(lines: Vec<Line>) -> String {
        lines.iter().map(|line| format!("{}:{}", line.first, line.score)).collect::<Vec<_>>().join(",")
    }

    const WHOLE: &str = "5 1 e2e4 30, 5 2 d2d4 20, 5 3 c2c4 10";

    #[test]
    fn the_best_move_leads_and_no_score_is_a_bound() {
        let board = Board::start(Game::Chess);
        for (last_lines, best, expected) in [
            ("6 1 e2e4 99 lowerbound, 5 2 d2d4 20, 5 3 c2c4 10", "e2e4", "e2e4:30,d2d4:20,c2c4:10"),
            ("6 1 e2e4 5, 6 2 d2d4 1 upperbound, 5 3 c2c4 10", "e2e4", "e2e4:30,d2d4:20,c2c4:10"),
            ("6 1 d2d4 8, 6 2 c2c4 8, 6 3 g1f3 2", "d2d4", "d2d4:8,c2c4:8,g1f3:2"),
            ("6 1 g1f3 40, 6 2 e2e4 35 lowerbound, 5 3 d2d4 20", "g1f3", "g1f3:40,e2e4:30,d2d4:20"),
            ("6 1 d2d4 15, 6 2 e2e4 0 upperbound, 5 3 c2c4 10", "d2d4", "d2d4:15,c2c4:10"),
            ("6 1 e2e4 30", "a2a3", ""),
        ] {
            let analysis = heard(&board, &format!("{WHOLE}, {last_lines}"));
            let best = board.parse_move(best).unwrap();
            assert!(!analysis.has_only_a_bound(best));
            assert_eq!(words(analysis.lines(best)), expected, "{last_lines}");
        }
    }

    #[test]
    fn a_late_best_move_is_scored_by_a_search_of_its_own_or_not_at_all() {
        let board = Board::start(Game::Chess);
        let best = board.parse_move("c2c4").unwrap();
        for (alone, expected) in [("7 1 c2c4 80", "c2c4:80,e2e4:30,d2d4:20"), ("7 1 c2c4 80 lowerbound", "")]
        {
            let mut analysis =
                heard(&board, &format!("{WHOLE}, 6 1 c2c4 50 lowerbound, 5 2 e2e4 30, 5 3 d2d4 20"));
            assert!(analysis.has_only_a_bound(best));
            analysis.rescore(best, &heard(&board, alone));
            assert_eq!(words(analysis.lines(best)), expected);
        }
    }
}
