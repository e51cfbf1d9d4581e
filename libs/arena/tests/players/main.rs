mod checker;
mod game_loop;

use std::sync::atomic::AtomicBool;

use herd_arena::*;
use herd_rules::{Board, Ending, Game, Position, Referee, Side, Verdict};

fn game(fen: &str, moves: &str) -> Referee {
    let mut referee = Referee::new(Board::from_fen(Game::Xiangqi, fen).unwrap());
    moves
        .split_whitespace()
        .for_each(|text| referee.play_unchecked(referee.board().parse_move(text).unwrap()));
    referee
}

fn searched(game: &Referee, depth: u8, seed: u64) -> String {
    alphabeta(game, depth, &mut stream(seed, Stream::Game(0)), &AtomicBool::new(false)).to_string()
}

#[test]
fn greedy_takes_the_dearest_piece_and_alphabeta_sees_the_recapture() {
    let bait = game("3k5/9/9/2r1c4/9/9/9/9/n3R4/4K4 w", "");
    assert_eq!(greedy(&bait, &mut stream(0, Stream::Game(0))).to_string(), "e1e6");
    assert!((0..20).all(|seed| searched(&bait, 1, seed) != "e1e6"));
}

#[test]
fn alphabeta_mates_in_two_and_never_checks_perpetually() {
    let mut ladder = game("4k4/9/9/9/9/9/9/9/RR7/3K5 w", "");
    for _ in 0..3 {
        if ladder.verdict().is_none() {
            ladder.play_unchecked(ladder.board().parse_move(&searched(&ladder, 4, 0)).unwrap());
        }
    }
    assert_eq!(ladder.verdict().unwrap().outcome.half_points(Side::First), 2);
    let checking = game("3k5/R8/9/9/9/9/9/8r/7r1/4K4 w", "a8a9 d9d8 a9a8 d8d9");
    assert!((0..20).all(|seed| searched(&checking, 3, seed) != "a8a9"));
}

#[test]
fn sampling_follows_temperature_and_top_k() {
    let shares = |temperature, top_k| {
        let (sampling, rng, mut counts) =
            (Sampling { temperature, top_k, rank: None }, &mut stream(1, Stream::Game(0)), [0.0; 3]);
        (0..40_000)
            .for_each(|_| counts[sampling.draw(&[2f32.ln(), 0.0, 4f32.ln()], rng).index] += 1.0 / 40_000.0);
        counts
    };
    for (found, weights) in [
        (shares(None, None), [0.0, 0.0, 1.0]),
        (shares(Some(1.0), None), [2.0, 1.0, 4.0]),
        (shares(Some(0.5), None), [4.0, 1.0, 16.0]),
        (shares(None, Some(2)), [2.0, 0.0, 4.0]),
        (shares(Some(1e-30), None), [0.0, 0.0, 1.0]),
    ] {
        let total: f64 = weights.iter().sum();
        assert!(
            found
                .iter()
                .zip(weights)
                .all(|(found, weight): (&f64, f64)| (found - weight / total).abs() < 0.01),
            "{found:?}"
        );
    }
}

#[test]
fn rank_plays_the_nth_best_move_or_the_last() {
    let choice = |rank| {
        Sampling { rank: Some(rank), ..Sampling::default() }
            .draw(&[2.0, 1.0, 4.0], &mut stream(1, Stream::Game(0)))
            .index
    };
    assert_eq!([1, 2, 3, 9].map(choice), [2, 0, 1, 1]);
}

#[test]
fn made_up_openings_leave_both_sides_all_their_pieces_and_a_game_to_play() {
    for (kind, item) in
        [Game::Xiangqi, Game::Chess].into_iter().flat_map(|kind| (0..200).map(move |item| (kind, item)))
    {
        let opening = level_opening(kind, &mut stream(9, Stream::Opening(item)));
        let referee = Referee::replay(Board::start(kind), opening.iter().copied()).unwrap();
        assert!(opening.len() == 8 && referee.verdict().is_none() && referee.board().evaluate().abs() <= 200);
    }
}

#[test]
fn a_spec_reads_back_from_how_it_prints() {
    for (typed, printed) in [
        ("alphabeta", "alphabeta:depth=3"),
        (
            "engine:e,depth=1,option.UCI_Elo=1400",
            "engine:e,depth=1,option.UCI_Elo=1400,option.UCI_LimitStrength=true",
        ),
        (
            "model:m@best, top-k=3 ,temperature=0.5,precision=bf16",
            "model:m@best,temperature=0.5,top-k=3,precision=bf16",
        ),
        ("engine:pikafish,option.Skill Level=0", "engine:pikafish,nodes=10000,option.Skill Level=0"),
    ] {
        let spec: PlayerSpec = typed.parse().unwrap();
        assert_eq!((spec.to_string().as_str(), &printed.parse().unwrap()), (printed, &spec));
    }
    for bad in [
        "",
        "model",
        "random:depth=1",
        "alphabeta:depth=0",
        "model:m,temperature=NaN",
        "model:m,top-k=1,top-k=2",
        "engine:e,option.A=1\nquit",
    ] {
        assert!(bad.parse::<PlayerSpec>().is_err(), "{bad}");
    }
}

#[test]
fn adjudication_needs_every_engine_to_agree_for_long_enough() {
    let rules = Adjudication {
        resign: Some(ResignRule { score: 500, moves: 2 }),
        draw: Some(DrawRule { score: 10, moves: 1, after: 4 }),
    };
    let verdicts = |scores: &[i32]| {
        let mut judge = Adjudicator::new(rules, [true, true]);
        let each = scores
            .iter()
            .enumerate()
            .map(|(ply, &score)| judge.observe(Side::BOTH[ply % 2], Some(score), ply + 1));
        each.enumerate().find_map(|(ply, verdict)| Some((ply + 1, verdict?)))
    };
    assert_eq!(
        verdicts(&[-600, 600, -600, 600]),
        Some((4, Verdict::loss_for(Side::First, Ending::AdjudicatedWin)))
    );
    assert_eq!(verdicts(&[-600, 600, -400, 600, -600, 600]), None);
    assert_eq!(verdicts(&[600, 600, 600, 600, 600]), None);
    assert_eq!(verdicts(&[0, 0, 0, 0]), Some((4, Verdict::draw(Ending::AdjudicatedDraw))));
}
