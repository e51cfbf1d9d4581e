//! Search on an evaluator whose opinions the test chooses.

use std::time::Duration;

use herd_arena::*;
use herd_rules::{Board, Ending, Game, Move, Position, Referee};

const SIMS: Option<Search> = Some(Search::Simulations(64));
const LOOKAHEAD: Option<Search> = Some(Search::Lookahead);
const FORK_BYTES: usize = 16 << 10;

/// It also checks that it is used as a real one must be.
struct Toy {
    logit: fn(&Board, Move) -> f32,
    value: Option<fn(&Board) -> f32>,
    lines: Vec<Option<Seen>>,
    /// Whether it leaves out the logits where it may.
    defers: bool,
    material_share: f32,
    alive: usize,
    most_alive: usize,
    scored: usize,
    deepest: usize,
    asked: usize,
    steps: usize,
}

#[derive(Clone, Default)]
struct Seen {
    moves: Option<Vec<Move>>,
    logits: Vec<f32>,
    chances: Option<Chances>,
    is_waiting: bool,
    is_deferred: bool,
}

impl Toy {
    fn new(logit: fn(&Board, Move) -> f32, value: Option<fn(&Board) -> f32>) -> Toy {
        Toy {
            logit,
            value,
            lines: Vec::new(),
            defers: true,
            material_share: 0.0,
            alive: 0,
            most_alive: 0,
            scored: 0,
            deepest: 0,
            asked: 0,
            steps: 0,
        }
    }

    fn keep(&mut self, line: Seen) -> SequenceId {
        self.lines.push(Some(line));
        self.alive += 1;
        self.most_alive = self.most_alive.max(self.alive);
        SequenceId(self.lines.len() - 1)
    }

    fn chooser(&mut self, game: &Referee, search: Option<Search>) -> MoveChooser {
        let mut chooser = MoveChooser::new(self, game.start(), search).unwrap();
        chooser.material_share = self.material_share;
        chooser
    }

    fn try_solve(
        &mut self,
        sampling: Sampling,
        search: Option<Search>,
        game: &Referee,
        seed: u64,
    ) -> Result<Choice, EvaluatorError> {
        let mut chooser = self.chooser(game, search);
        chooser.start(self, game, sampling, search);
        let choice = self.finish(&mut chooser, game, seed);
        chooser.end(self);
        assert!(self.lines.drain(..).all(|line| line.is_none()), "a sequence was not ended");
        choice
    }

    fn finish(
        &mut self,
        chooser: &mut MoveChooser,
        game: &Referee,
        seed: u64,
    ) -> Result<Choice, EvaluatorError> {
        let rng = &mut stream(seed, Stream::Game(0));
        loop {
            self.step()?;
            chooser.receive(self, game, rng)?;
            if let Some(choice) = chooser.advance(self, game) {
                return Ok(choice);
            }
        }
    }

    /// The chooser after its search, within this much memory.
    fn searched(&mut self, search: Search, bytes: Option<usize>, game: &Referee) -> MoveChooser {
        let mut chooser = self.chooser(game, Some(search));
        chooser.resources.bytes = bytes;
        chooser.start(self, game, Sampling::default(), Some(search));
        self.finish(&mut chooser, game, 0).unwrap();
        chooser
    }

    /// How many steps a timed search takes, if each takes a millisecond.
    fn milliseconds(&mut self, budget: TimeBudget, game: &Referee) -> u64 {
        let mut chooser = self.chooser(game, Some(Search::Open));
        chooser.start(self, game, Sampling::default(), Some(Search::Open));
        let is_last = |&elapsed: &u64| {
            self.step().unwrap();
            chooser.receive(self, game, &mut stream(0, Stream::Game(0))).unwrap();
            chooser.check_time(budget, Duration::from_millis(elapsed));
            chooser.advance(self, game).is_some()
        };
        (1..10_000).find(is_last).unwrap()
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
        Ok(self.keep(Seen::default()))
    }

    fn fork(&mut self, sequence: SequenceId) -> SequenceId {
        let line = self.lines[sequence.0].clone().unwrap();
        assert!(!line.is_waiting);
        self.keep(line)
    }

    fn end(&mut self, sequence: SequenceId) {
        self.lines[sequence.0].take().unwrap();
        self.alive -= 1;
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
        line.is_waiting = true;
        line.is_deferred = false;
        self.asked += 1;
        self.scored += 1;
        self.deepest = self.deepest.max(game.moves().len());
    }

    fn ask_value(&mut self, sequence: SequenceId, game: &Referee) {
        self.ask(sequence, game);
        self.lines[sequence.0].as_mut().unwrap().is_deferred = self.defers;
        self.scored -= usize::from(self.defers);
    }

    fn deferred_logits(&mut self, sequence: SequenceId, legal: &[Move]) -> Option<&[f32]> {
        let line = self.lines[sequence.0].as_mut().unwrap();
        assert!(
            std::mem::take(&mut line.is_deferred) && !line.is_waiting && legal.len() == line.logits.len()
        );
        self.scored += 1;
        Some(&line.logits)
    }

    fn bytes_per_fork(&self) -> usize {
        FORK_BYTES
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
        Evaluation { logits: if line.is_deferred { &[] } else { &line.logits }, chances: line.chances }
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
    assert!(choice.nodes < 400, "a proof ends the search");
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
        assert_eq!((toy.asked, choice.nodes), (sims + 1, sims + 1));
        assert!(
            toy.steps <= if sims < 64 { 1 + sims.div_ceil(2) } else { sims / 4 },
            "{sims} took {} steps",
            toy.steps
        );
        assert!(toy.most_alive - 1 <= search.bytes(1) - search.bytes(0));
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

fn start_of_xiangqi() -> Referee {
    Referee::new(Board::start(Game::Xiangqi))
}

/// A policy with clear favourites, as a trained model has.
fn opinionated(board: &Board, legal: Move) -> f32 {
    let hash = (board.key() ^ u64::from(legal.bits())).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    (hash >> 56) as f32 / 16.0
}

#[test]
fn only_positions_that_are_visited_again_have_their_moves_scored() {
    let game = start_of_xiangqi();
    let outcomes = [true, false].map(|defers| {
        let mut toy = Toy { defers, ..Toy::new(opinionated, MATERIAL) };
        let line = toy.searched(Search::Simulations(2000), None, &game).lines(&game, 1).remove(0);
        assert_eq!(toy.scored < toy.asked * 3 / 4, defers, "{} of {}", toy.scored, toy.asked);
        (line.moves, line.visits, line.value)
    });
    assert_eq!(outcomes[0], outcomes[1]);
}

#[test]
fn the_tree_is_kept_from_move_to_move() {
    let mut game = start_of_xiangqi();
    let mut toy = Toy::new(opinionated, MATERIAL);
    let mut chooser = toy.searched(Search::Simulations(1000), None, &game);
    let expected = chooser.lines(&game, 1).remove(0).moves;
    expected[..2].iter().for_each(|&played| game.play_unchecked(played));

    chooser.start(&mut toy, &game, Sampling::default(), Some(Search::Open));
    chooser.stop();
    assert_eq!(toy.finish(&mut chooser, &game, 0).unwrap().nodes, 1);
    assert!(expected.len() > 4 && chooser.lines(&game, 1)[0].moves == expected[2..], "{expected:?}");

    // The searches may differ in kind, and go on past where the forks must be made anew.
    for search in [None, SIMS, Some(Search::Simulations(400)), LOOKAHEAD, SIMS].into_iter().cycle().take(20) {
        game.play_unchecked(chooser.lines(&game, 1)[0].moves[0]);
        chooser.start(&mut toy, &game, Sampling::default(), search);
        toy.finish(&mut chooser, &game, 0).unwrap();
    }
    chooser.end(&mut toy);
    assert_eq!(toy.alive, 0);
}

#[test]
fn a_search_goes_as_deep_and_as_far_as_its_memory_allows() {
    let game = start_of_xiangqi();
    let mut toy = Toy::new(|board, legal| 4.0 * opinionated(board, legal), LEVEL);
    let bytes = 8 << 20;
    let chooser = toy.searched(Search::Open, Some(bytes), &game);
    assert!((10_001..20_000).contains(&chooser.nodes()), "{}", chooser.nodes());
    assert!(toy.deepest > 20, "{}", toy.deepest);
    assert!(toy.most_alive * FORK_BYTES <= bytes / 2, "{}", toy.most_alive);
    assert!(toy.steps < chooser.nodes() / 8, "{} steps", toy.steps);
}

#[test]
fn a_search_that_is_given_up_between_steps_frees_its_forks() {
    let game = start_of_xiangqi();
    let mut toy = Toy::new(opinionated, MATERIAL);
    let mut chooser = toy.chooser(&game, SIMS);
    chooser.start(&mut toy, &game, Sampling::default(), SIMS);
    for _ in 0..3 {
        toy.step().unwrap();
        chooser.receive(&mut toy, &game, &mut stream(0, Stream::Game(0))).unwrap();
        assert!(chooser.advance(&mut toy, &game).is_none());
    }
    chooser.end(&mut toy);
    assert_eq!(toy.alive, 0);
}

#[test]
fn another_evaluator_can_run_a_share_of_the_simulations() {
    let game = start_of_xiangqi();
    let search = Some(Search::Simulations(3000));
    let [mut main, mut helper] = [(); 2].map(|()| Toy::new(opinionated, MATERIAL));
    let mut chooser = main.chooser(&game, search);
    chooser.resources.threads = 2;
    chooser.start(&mut main, &game, Sampling::default(), search);
    for _ in 0..60 {
        main.step().unwrap();
        chooser.receive(&mut main, &game, &mut stream(0, Stream::Game(0))).unwrap();
        assert!(chooser.advance(&mut main, &game).is_none());
    }
    // The main thread's leaves wait all the while.
    chooser.shared().unwrap().help(&mut helper, &game, &false.into()).unwrap();
    assert_eq!(main.finish(&mut chooser, &game, 0).unwrap().nodes, 3001);
    assert_eq!(chooser.lines(&game, 99).iter().map(|line| line.visits).sum::<u32>(), 3000);
    assert!(helper.asked > 1000 && helper.alive == 0, "{}", helper.asked);
}

#[test]
fn a_mate_comes_with_its_whole_line() {
    let mut toy = Toy::new(likes_checks, LEVEL);
    for (fen, plies) in [
        ("kbK5/pp6/1P6/8/8/8/8/R7 w - - 0 1", 3i16),
        ("kbK5/pp6/RP6/8/8/8/8/8 b - - 0 1", -2),
        ("r1b1kb1r/pppp1ppp/5q2/4n3/3KP3/2N3PN/PPP4P/R1BQ1B1R b kq - 0 1", 5),
    ] {
        let mut game = position(Game::Chess, fen, "");
        let line = toy.searched(Search::Simulations(2000), None, &game).lines(&game, 1).remove(0);
        assert_eq!((line.mate_in_plies, line.moves.len() as i16), (Some(plies), plies.abs()), "{line:?}");
        line.moves.iter().for_each(|&played| game.play(played).unwrap());
        assert_eq!(game.verdict().map(|verdict| verdict.ending), Some(Ending::Checkmate));
    }
}

#[test]
fn the_improved_policy_moves_its_weight_to_what_the_search_found() {
    let free_rook = position(Game::Chess, "4k3/7p/8/3r4/8/8/7P/3QK3 w - - 0 1", "");
    let back_rank = position(Game::Chess, "4r1k1/5ppp/8/p7/8/8/5PPP/R5K1 w - - 0 1", "");
    let share = |game: &Referee, targets: &SearchTargets, text: &str| {
        assert!((targets.policy.iter().sum::<f32>() - 1.0).abs() < 1e-4);
        targets.policy[game.legal_moves().iter().position(|legal| legal.to_string() == text).unwrap()]
    };
    for sims in [32, 500] {
        let mut toy = Toy::new(|_, legal| 0.5 * rank_among(&["d1d5", "d1c1", "a1a5"], legal), MATERIAL);
        let targets = toy.searched(Search::Simulations(sims), None, &free_rook).targets(&free_rook).unwrap();
        assert!(share(&free_rook, &targets, "d1d5") > 0.5 && targets.value > 0.6, "{targets:?}");
        assert!(share(&free_rook, &targets, "d1c1") > 0.0, "a move that is merely worse is not ruled out");
        let targets = toy.searched(Search::Simulations(sims), None, &back_rank).targets(&back_rank).unwrap();
        assert_eq!(share(&back_rank, &targets, "a1a5"), 0.0);
    }
}

#[test]
fn a_fixed_time_is_used_up_and_a_clock_is_spared_when_the_move_is_clear() {
    let milliseconds = Duration::from_millis;
    let fixed = TimeBudget::fixed(milliseconds(100));
    let on_the_clock = TimeBudget { usual: Some(milliseconds(100)), most: milliseconds(300) };
    let only_move = position(Game::Chess, "7k/7p/8/8/8/8/1r5P/K2q4 w - - 0 1", "");
    let free_queen =
        position(Game::Chess, "rnb1kbnr/pppp1ppp/8/4p1q1/4P3/5N2/PPPP1PPP/RNBQKB1R w KQkq - 2 3", "");
    let mut toy = Toy::new(|_, legal| 6.0 * rank_among(&["f3g5"], legal), MATERIAL);
    assert_eq!(toy.milliseconds(fixed, &free_queen), 100);
    assert!((30..90).contains(&toy.milliseconds(on_the_clock, &free_queen)));
    assert_eq!(toy.milliseconds(on_the_clock, &only_move), 1);
    assert_eq!(Toy::new(likes_captures, None).milliseconds(fixed, &free_queen), 1);
}

#[test]
fn a_clock_never_runs_out_even_if_every_move_takes_its_most() {
    let overhead = Duration::from_millis(10);
    for (start, increment, period) in
        [(2000, 20, None), (60_000, 0, None), (100, 5000, None), (5000, 0, Some(40))]
    {
        let start = Duration::from_millis(start);
        let mut clock =
            TimeLeft { remaining: start, increment: Duration::from_millis(increment), moves_to_go: period };
        let first = TimeBudget::from_clock(clock, overhead);
        assert!(first.usual >= Some(start / 40), "{first:?}");
        for _ in 0..200 {
            let spent = TimeBudget::from_clock(clock, overhead).most + overhead / 10;
            clock.remaining = clock.remaining.checked_sub(spent).expect("a loss on time") + clock.increment;
            clock.moves_to_go = clock.moves_to_go.map(|moves| moves - 1);
            if clock.moves_to_go == Some(0) {
                clock.remaining += start;
                clock.moves_to_go = period;
            }
        }
    }
}

#[test]
fn material_tells_a_free_piece_from_a_defended_one_when_the_model_cannot() {
    let both = position(Game::Chess, "4k3/8/2p5/3p4/7r/8/8/3QK2R w - - 0 1", "");
    let mut toy = Toy::new(|_, legal| rank_among(&["h1h4", "d1d5"], legal), LEVEL);
    let search = Some(Search::Simulations(2));
    assert_eq!(toy.best(search, &both), "d1d5");
    toy.material_share = herd_arena::MATERIAL_SHARE;
    assert_eq!([search, LOOKAHEAD].map(|search| toy.best(search, &both)), ["h1h4", "d1d5"]);

    // With no bound on the captures that are tried, each of these simulations would take minutes.
    let brawl = position(Game::Chess, "7k/6pp/qQqQqQ2/QqQqQq2/qQqQ4/8/6PP/7K w - - 0 1", "");
    assert!(brawl.legal_moves().contains(&toy.solve(SIMS, &brawl).chosen));
}
