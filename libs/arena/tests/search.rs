//! Search on an evaluator whose opinions the test chooses.

use std::sync::atomic::AtomicBool;

use herd_arena::*;
use herd_rules::{Board, Ending, Game, Move, Position, Referee};

const SIMS: Option<Search> = Some(Search::Simulations(64));
const LOOKAHEAD: Option<Search> = Some(Search::Lookahead);

/// It also checks that it is used as a real one must be.
struct Toy {
    logit: fn(&Board, Move) -> f32,
    value: Option<fn(&Board) -> f32>,
    lines: Vec<Option<Line>>,
    most_alive: usize,
    asked: usize,
    steps: usize,
}

#[derive(Clone, Default)]
struct Line {
    moves: Option<Vec<Move>>,
    logits: Vec<f32>,
    chances: Option<Chances>,
    is_waiting: bool,
}

impl Toy {
    fn new(logit: fn(&Board, Move) -> f32, value: Option<fn(&Board) -> f32>) -> Toy {
        Toy { logit, value, lines: Vec::new(), most_alive: 0, asked: 0, steps: 0 }
    }

    fn keep(&mut self, line: Line) -> SequenceId {
        self.lines.push(Some(line));
        self.most_alive = self.most_alive.max(self.lines.iter().flatten().count());
        SequenceId(self.lines.len() - 1)
    }

    fn try_solve(
        &mut self,
        sampling: Sampling,
        search: Option<Search>,
        game: &Referee,
        seed: u64,
    ) -> Result<Choice, EvaluatorError> {
        let problem =
            Problem { sampling, search, game, only: Vec::new(), abandoned: &AtomicBool::new(false) };
        let solved = problem.solve(self, &mut stream(seed, Stream::Game(0)));
        assert!(self.lines.drain(..).all(|line| line.is_none()), "a sequence was not ended");
        solved.map(|solution| solution.choice)
    }

    fn solve(&mut self, search: Option<Search>, game: &Referee) -> Choice {
        self.try_solve(Sampling::default(), search, game, 0).unwrap()
    }

    fn best(&mut self, search: Option<Search>, game: &Referee) -> String {
        self.solve(search, game).chosen.to_string()
    }
}

impl Evaluator for Toy {
    fn begin(&mut self, _: &Board, _: usize) -> Result<SequenceId, EvaluatorError> {
        Ok(self.keep(Line::default()))
    }

    fn fork(&mut self, sequence: SequenceId) -> SequenceId {
        let line = self.lines[sequence.0].clone().unwrap();
        assert!(!line.is_waiting);
        self.keep(line)
    }

    fn end(&mut self, sequence: SequenceId) {
        self.lines[sequence.0].take().unwrap();
    }

    fn ask(&mut self, sequence: SequenceId, game: &Referee) {
        let line = self.lines[sequence.0].as_mut().unwrap();
        if let Some(earlier) = line.moves.replace(game.moves().to_vec()) {
            assert!(game.moves().starts_with(&earlier) && game.moves().len() > earlier.len());
        }
        assert_eq!(game.verdict(), None);
        line.logits = game.legal_moves().iter().map(|&legal| (self.logit)(game.board(), legal)).collect();
        let chances = |value: f32| Chances { loss: (1.0 - value) / 2.0, draw: 0.0, win: (1.0 + value) / 2.0 };
        line.chances = self.value.map(|value| chances(value(game.board())));
        (line.is_waiting, self.asked) = (true, self.asked + 1);
    }

    fn submit(&mut self) {}

    fn collect(&mut self) -> Result<(), EvaluatorError> {
        self.lines.iter_mut().flatten().for_each(|line| line.is_waiting = false);
        self.steps += 1;
        Ok(())
    }

    fn evaluation(&self, sequence: SequenceId) -> Evaluation<'_> {
        let line = self.lines[sequence.0].as_ref().unwrap();
        assert!(!line.is_waiting);
        Evaluation { logits: &line.logits, chances: line.chances }
    }
}

fn position(game: Game, fen: &str, moves: &str) -> Referee {
    let mut referee = Referee::new(Board::from_fen(game, fen).unwrap());
    moves
        .split_whitespace()
        .for_each(|text| referee.play_unchecked(referee.board().parse_move(text).unwrap()));
    referee
}

fn likes_checks(board: &Board, legal: Move) -> f32 {
    let mut next = board.clone();
    next.play_unchecked(legal);
    if next.in_check() { 6.0 } else { 0.0 }
}

/// Counted from 1, and 0 for any other move.
fn rank_among(liked: &[&str], legal: Move) -> f32 {
    liked.iter().position(|&text| text == legal.to_string()).map_or(0.0, |index| index as f32 + 1.0)
}

fn likes_captures(board: &Board, legal: Move) -> f32 {
    if board.captured_value(legal) > 0 { 1.0 } else { 0.0 }
}

const LEVEL: Option<fn(&Board) -> f32> = Some(|_| 0.0);
const MATERIAL: Option<fn(&Board) -> f32> = Some(|board| (board.evaluate() as f32 / 800.0).tanh());

#[test]
fn a_win_in_one_is_taken_whatever_the_model_thinks() {
    let mate = position(Game::Chess, "6k1/5ppp/8/8/8/8/8/R3K3 w - - 0 1", "");
    let stalemate = position(Game::Xiangqi, "3k5/9/R8/9/9/9/9/9/9/4K4 w", "");
    for (search, value) in [(LOOKAHEAD, None), (LOOKAHEAD, LEVEL), (SIMS, LEVEL)] {
        let mut toy = Toy::new(|board, legal| -9.0 * likes_checks(board, legal), value);
        assert_ne!(toy.best(None, &mate), "a1a8");
        assert_eq!(toy.best(search, &mate), "a1a8");
        let mut after = stalemate.clone();
        after.play_unchecked(toy.solve(search, &stalemate).chosen);
        assert_eq!(after.verdict().map(|verdict| verdict.ending), Some(Ending::Stalemate));
    }
}

#[test]
fn a_mate_in_two_is_found_although_the_model_would_never_play_its_quiet_first_move() {
    let morphy = position(Game::Chess, "kbK5/pp6/1P6/8/8/8/8/R7 w - - 0 1", "");
    let mut toy = Toy::new(|_, legal| if legal.to_string() == "a1a6" { -50.0 } else { 0.0 }, LEVEL);
    let choice = toy.solve(Some(Search::Simulations(2)), &morphy);
    assert_eq!((choice.chosen.to_string().as_str(), choice.value), ("a1a6", Some(1.0)));

    let mut ladder = position(Game::Xiangqi, "4k4/9/9/9/9/9/9/9/RR7/3K5 w", "");
    while ladder.verdict().is_none() && ladder.moves().len() < 3 {
        ladder.play_unchecked(toy.solve(SIMS, &ladder).chosen);
    }
    assert!(ladder.legal_moves().is_empty() && ladder.moves().len() == 3, "{:?}", ladder.moves());
}

#[test]
fn a_deeper_mate_is_proven_by_the_tree_against_the_value_head() {
    let fen = "r1b1kb1r/pppp1ppp/5q2/4n3/3KP3/2N3PN/PPP4P/R1BQ1B1R b kq - 0 1";
    let choice =
        Toy::new(likes_checks, LEVEL).solve(Some(Search::Simulations(400)), &position(Game::Chess, fen, ""));
    assert_eq!((choice.chosen.to_string().as_str(), choice.value), ("f8c5", Some(1.0)));
    assert!(choice.evaluations < 400, "a proof ends the search");
}

#[test]
fn a_check_that_loses_by_repetition_is_not_given() {
    let fen = "3k5/R8/9/9/9/9/9/8r/7r1/4K4 w";
    // The third occurrence would come with the opponent's reply, and in the other with the check itself.
    let before_the_reply = position(Game::Xiangqi, fen, "a8a9 d9d8 a9a8 d8d9 a8a9 d9d8");
    let mut toy = Toy::new(|_, legal| 9.0 * rank_among(&["a9a8", "a8a9"], legal), LEVEL);
    let fen = "R2k5/9/9/9/9/9/9/8r/7r1/4K4 b";
    let at_once = position(Game::Xiangqi, fen, "d9d8 a9a8 d8d9 a8a9 d9d8 a9a8 d8d9");
    for search in [None, LOOKAHEAD, SIMS] {
        assert_eq!(toy.best(search, &position(Game::Xiangqi, fen, "d9d8 a9a8 d8d9")), "a8a9");
        assert_ne!(toy.best(search, &before_the_reply), "a9a8");
        assert_ne!(toy.best(search, &at_once), "a8a9");
    }

    // The other moves are equally likely, and share all the probability.
    let sampling = Sampling { temperature: Some(1.0), ..Sampling::default() };
    let drawn = toy.try_solve(sampling, None, &at_once, 0).unwrap();
    let others = at_once.legal_moves().len() as f32 - 1.0;
    assert!((drawn.log_probability + others.ln()).abs() < 1e-5);
}

#[test]
fn a_move_that_allows_mate_is_avoided_and_a_lost_game_still_gets_a_move() {
    let back_rank = position(Game::Chess, "4r1k1/5ppp/8/p7/8/8/5PPP/R5K1 w - - 0 1", "");
    let mut toy = Toy::new(likes_captures, None);
    assert_eq!(toy.best(None, &back_rank), "a1a5");
    assert_ne!(toy.best(LOOKAHEAD, &back_rank), "a1a5");
    let lost = position(Game::Chess, "kbK5/pp6/RP6/8/8/8/8/8 b - - 0 1", "");
    let choice = Toy::new(likes_captures, LEVEL).solve(SIMS, &lost);
    assert!(lost.legal_moves().contains(&choice.chosen) && choice.value == Some(-1.0));
}

#[test]
fn values_overrule_the_policy_as_far_as_the_search_sees() {
    let defended_pawn = position(Game::Chess, "4k3/8/2p5/3p4/8/8/8/3QK3 w - - 0 1", "");
    let mut toy = Toy::new(|board, legal| 2.0 * likes_captures(board, legal), MATERIAL);
    assert_eq!(toy.best(LOOKAHEAD, &defended_pawn), "d1d5");
    assert_ne!(toy.best(SIMS, &defended_pawn), "d1d5");
    let free_rook = position(Game::Chess, "4k3/7p/8/3r4/8/8/7P/3QK3 w - - 0 1", "");
    let mut toy = Toy::new(|_, legal| 0.5 * rank_among(&["d1d5", "d1c1"], legal), MATERIAL);
    assert_eq!([None, LOOKAHEAD].map(|search| toy.best(search, &free_rook)), ["d1c1", "d1d5"]);
}

#[test]
fn a_search_spends_its_simulations_in_few_steps_and_bounded_cache() {
    let start = Referee::new(Board::start(Game::Xiangqi));
    for sims in [2, 3, 17, 64, 1500] {
        let (mut toy, search) = (Toy::new(likes_captures, MATERIAL), Search::Simulations(sims));
        let choice = toy.solve(Some(search), &start);
        assert_eq!((toy.asked, choice.evaluations), (sims + 1, sims + 1));
        assert!(
            toy.steps <= if sims < 64 { 1 + sims.div_ceil(2) } else { sims / 4 },
            "{sims} took {} steps",
            toy.steps
        );
        assert!(toy.most_alive - 1 <= search.bytes(1) - search.bytes(0) && toy.most_alive < 300);
        assert_eq!(
            toy.try_solve(Sampling::default(), Some(search), &start, 9).unwrap().chosen,
            choice.chosen
        );
    }
}

#[test]
fn with_nothing_to_learn_a_search_samples_as_the_policy_does() {
    let three_moves = position(Game::Chess, "7k/7p/8/8/8/p7/P7/K7 w - - 0 1", "a1b1 h8g8");
    let mut toy = Toy::new(|_, legal| rank_among(&["b1a1", "b1c1", "b1c2"], legal) * 2f32.ln(), LEVEL);
    for (temperature, top_k, weights) in [(1.0, None, [1.0, 2.0, 4.0]), (0.5, Some(2), [0.0, 4.0, 16.0])] {
        let sampling = Sampling { temperature: Some(temperature), top_k, rank: None };
        for search in [None, Some(Search::Simulations(6))] {
            let choices: Vec<Choice> =
                (0..3000).map(|seed| toy.try_solve(sampling, search, &three_moves, seed).unwrap()).collect();
            for (text, weight) in ["b1a1", "b1c1", "b1c2"].into_iter().zip(weights) {
                let expected = weight / weights.iter().sum::<f32>();
                let drawn: Vec<_> =
                    choices.iter().filter(|choice| choice.chosen.to_string() == text).collect();
                assert!((drawn.len() as f32 / 3000.0 - expected).abs() < 0.03, "{text} by {search:?}");
                let is_reported = |choice: &&Choice| (choice.log_probability - expected.ln()).abs() < 1e-5;
                assert!(search.is_some() || drawn.iter().all(is_reported));
            }
        }
    }
}

#[test]
fn simulations_need_a_value_head() {
    let start = Referee::new(Board::start(Game::Chess));
    let error = Toy::new(likes_checks, None).try_solve(Sampling::default(), SIMS, &start, 0).unwrap_err();
    assert!(error.to_string().contains("needs a model with a value head"));
}
