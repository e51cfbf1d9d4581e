//! Which games to learn from.

use herd_rules::{Outcome, Position};
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use crate::{Record, limits, record::find_tag};

#[derive(Clone, Debug)]
pub struct Filter {
    /// Of both players. 0 keeps unrated games too.
    pub min_rating: u32,
    pub only_mates: bool,
    /// Keeps only games that one side has won.
    pub only_winners: bool,
    /// For a model that sees only the moves.
    pub only_usual_start: bool,
    pub results: Vec<Option<Outcome>>,
    pub min_plies: usize,
    pub max_plies: usize,
    /// The share of the games that is kept, chosen by their hashes.
    pub fraction: f64,
}

impl Default for Filter {
    fn default() -> Filter {
        Filter {
            min_rating: 0,
            only_mates: false,
            only_winners: false,
            only_usual_start: false,
            results: Outcome::ALL.into_iter().map(Some).chain([None]).collect(),
            min_plies: 1,
            max_plies: limits::PLIES,
            fraction: 1.0,
        }
    }
}

/// What a [`Filter`] asks of a game.
pub trait GameFacts {
    /// The lower of the two players'. 0 if either has none.
    fn rating(&self) -> u32;
    fn outcome(&self) -> Option<Outcome>;
    fn plies(&self) -> usize;
    fn looks_like_start(&self) -> bool;
    fn ends_in_mate(&self) -> bool;
    /// A hash of the start and the moves.
    fn digest(&self) -> u64;
}

/// A hash as a number from 0 to 1.
pub fn share_of_hash(hash: u64) -> f64 {
    (hash >> 11) as f64 / (1u64 << 53) as f64
}

impl Filter {
    /// Why the game is not kept, if it is not.
    pub fn refusal(&self, game: &impl GameFacts) -> Option<&'static str> {
        if self.only_usual_start && !game.looks_like_start() {
            return Some("from a FEN, which this family cannot see");
        }
        // Hashed again, so that the choice has nothing to do with a split by hashes.
        let share = || share_of_hash(xxh3_64(&game.digest().to_le_bytes()));
        self.refusal_of_rating(|| game.rating())
            .or_else(|| (self.only_mates && !game.ends_in_mate()).then_some("not ended in mate"))
            .or_else(|| self.refusal_of_ending(game.outcome(), game.plies()))
            .or_else(|| (self.fraction < 1.0 && share() >= self.fraction).then_some("outside the fraction"))
    }

    /// Needs no move to be read.
    pub(crate) fn refusal_of_rating(&self, rating: impl FnOnce() -> u32) -> Option<&'static str> {
        (self.min_rating > 0 && rating() < self.min_rating).then_some("not rated min_rating or more")
    }

    /// Needs no move to be played.
    pub(crate) fn refusal_of_ending(&self, outcome: Option<Outcome>, plies: usize) -> Option<&'static str> {
        let refusals = [
            (self.only_winners && matches!(outcome, None | Some(Outcome::Draw)), "with no winner"),
            (!self.results.contains(&outcome), "with another result"),
            (plies > 0 && plies < self.min_plies, "shorter than min_plies"),
            (plies > self.max_plies, "longer than max_plies"),
        ];
        refusals.into_iter().find_map(|(holds, cause)| holds.then_some(cause))
    }
}

pub(crate) const RATING_TAGS: [&str; 3] = ["WhiteElo", "RedElo", "BlackElo"];

pub(crate) fn rating_of(tags: &[(String, String)]) -> u32 {
    let [white, red, black] = RATING_TAGS.map(|name| find_tag(tags, name).and_then(parse_rating));
    red.or(white).min(black).unwrap_or(0)
}

/// A number's character as Rust parses it.
pub(crate) fn plain_digit(character: char) -> char {
    match character {
        '０'..='９' => char::from(b'0' + (character as u32 - '０' as u32) as u8),
        ',' | '．' | '，' => '.',
        '−' | '－' => '-',
        other => other,
    }
}

/// Spreadsheets and data frames also write `1,850`, `1 850`, `1850.0`, `1.85E+03` and `１８５０`.
pub(crate) fn parse_rating(text: &str) -> Option<u32> {
    let as_written_otherwise = || {
        let mut text: Vec<char> = text.trim().chars().map(plain_digit).collect();
        // No rating is below 10, so a mark between one digit and three divides the thousands.
        if matches!(text[..], [_, mark, _, _, '0'..='9'] | [_, mark, _, _, '0'..='9', '.', ..] if !mark.is_alphanumeric())
        {
            text.remove(1);
        }
        let number: f64 = text.into_iter().collect::<String>().parse().ok()?;
        (0.0..=f64::from(u16::MAX)).contains(&number).then_some(number as u16)
    };
    text.parse::<u16>().ok().or_else(as_written_otherwise).map(u32::from)
}

impl GameFacts for Record {
    fn rating(&self) -> u32 {
        rating_of(&self.tags)
    }

    fn outcome(&self) -> Option<Outcome> {
        self.outcome
    }

    fn plies(&self) -> usize {
        self.moves.len()
    }

    fn looks_like_start(&self) -> bool {
        self.start.looks_like_start()
    }

    fn ends_in_mate(&self) -> bool {
        let mut end = self.start.clone();
        self.moves.iter().for_each(|&played| end.play_unchecked(played));
        end.count_legal_moves() == 0 && end.verdict_without_moves().outcome != Outcome::Draw
    }

    fn digest(&self) -> u64 {
        let moves: Vec<u8> = self.moves.iter().flat_map(|played| played.bits().to_le_bytes()).collect();
        xxh3_64_with_seed(&moves, self.start.key())
    }
}
