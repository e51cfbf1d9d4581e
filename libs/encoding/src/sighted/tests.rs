use fearless_simd::Level;
use herd_rules::{Board, Game, Move, MoveList, Position};
use rand::{Rng, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;

use super::encoder_using;
use crate::{Bags, Encoder, Family};

/// The usual start, then pieces where no game puts them, many moves and checks, and bare endings.
const XIANGQI_STARTS: [&str; 6] = [
    "rnbakabnr/9/1c5c1/p1p1p1p1p/9/9/P1P1P1P1P/1C5C1/9/RNBAKABNR w",
    "p2ak3b/3a4P/8c/b7N/3n3r1/C1B5p/7BR/1p1A1A2r/P3n3c/C2K3NR b",
    "4k4/R8/2N3N2/1C7/P1P2P2P/7C1/8R/4B4/4A4/2BAK4 w",
    "3ak4/4a4/b8/7r1/1c5c1/r8/2n3n2/p2p4p/9/5K3 b",
    "3k5/9/9/9/2c6/9/9/9/4C4/4K4 w",
    "C2k4c/9/9/9/9/9/9/9/9/c3K3C b",
];

/// The usual start, then castling, promotions, a capture in passing, many queens, and stalemates.
const CHESS_STARTS: [&str; 6] = [
    "rnbqkbnr/pppppppp/8/8/8/8/PPPPPPPP/RNBQKBNR w KQkq - 0 1",
    "r3k2r/pbp2ppp/1p6/3pP3/3Pp3/1P6/PBP2PPP/R3K2R w KQkq d6 0 1",
    "n1r1k3/1P4P1/8/8/8/8/1p4p1/N1R1K3 b - - 0 1",
    "6rk/6pp/1Q6/3Q4/Q7/2Q5/4Q3/K7 w - - 0 1",
    "k7/p7/P1K5/8/8/8/4B3/1R6 w - - 0 1",
    "8/8/8/8/3q4/1k6/1n6/K7 b - - 0 1",
];

/// Stored weights mean nothing under any other rows. If this fails, the format needs a new version.
#[test]
fn every_instruction_set_picks_the_rows_of_format_version_1() {
    for (family, expected) in [
        (Family::Sighted, [2_932_155_270_807_941_330, 1_293_735_165_934_330_507]),
        (Family::Tactical, [11_073_297_373_459_779_955, 7_227_575_583_248_011_247]),
    ] {
        for instructions in instruction_sets() {
            let digests =
                [(Game::Xiangqi, XIANGQI_STARTS), (Game::Chess, CHESS_STARTS)].map(|(game, starts)| {
                    digest(game, &starts, |start| encoder_using(instructions, family, start))
                });
            assert_eq!(digests, expected, "{family} with {instructions:?}");
        }
    }
}

/// Those that this machine has.
fn instruction_sets() -> Vec<Level> {
    let best = Level::new();
    #[cfg(target_arch = "x86_64")]
    let others = best.as_avx2().map(Level::Avx2);
    #[cfg(not(target_arch = "x86_64"))]
    let others = None;
    [best, Level::baseline()].into_iter().chain(others).collect()
}

/// Of every bag in random games that often take a move back, so that positions repeat.
fn digest(game: Game, starts: &[&str], encoder: impl Fn(Board) -> Box<dyn Encoder>) -> u64 {
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(1);
    let mut digest = 0u64;
    for (number, start) in starts.iter().cycle().take(600).enumerate() {
        let mut encoder = encoder(Board::from_fen(game, start).unwrap());
        let mut bags = Bags::default();
        let mut played: Vec<Move> = Vec::new();
        let mut legal = MoveList::new();
        while played.len() < 120 {
            encoder.board().legal_moves(&mut legal);
            legal.sort();
            encoder.push_tokens(played.is_empty(), &mut bags);
            encoder.push_choices(&legal, &mut bags);
            if legal.is_empty() {
                break;
            }
            let any = legal[(rng.next_u64() % legal.len() as u64) as usize];
            let undoes = |next: &&Move| {
                played
                    .iter()
                    .nth_back(1)
                    .is_some_and(|last| (last.to(), last.from()) == (Move::from(**next), next.to()))
            };
            let goes_back = rng.next_u64() % 8 < number as u64 % 7;
            let next = *legal.iter().find(undoes).filter(|_| goes_back).unwrap_or(&any);
            encoder.advance(next);
            played.push(next);
        }
        let numbers = bags.rows.iter().map(|&row| u32::from(row)).chain(bags.ends.iter().copied());
        digest = numbers.fold(digest, |digest, number| digest.wrapping_mul(1_000_003) ^ u64::from(number));
    }
    digest
}
