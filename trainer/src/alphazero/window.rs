//! The games that the trainer draws its batches from.

use herd_model::ModelError;
use herd_rules::{Board, Outcome};
use rand::{RngExt, SeedableRng, seq::IndexedRandom};
use rand_xoshiro::Xoshiro256PlusPlus;

use super::{ParentPolicy, SearchedGame, Settings, TrainingGame};
use crate::{Corpus, GameBatch, Recipe, TrainError};

/// The window holds this part of all the games so far, until it is full. The first games are soon outdated.
const GROWTH: usize = 4;
/// About how many of the latest games the curves are of.
const CURVE_GAMES: f64 = 400.0;

struct Entry {
    game: TrainingGame,
    uses_left: u32,
}

/// A game leaves when it has been used `reuse` times, and no batch is drawn until another has taken its place.
pub struct ReplayWindow<I> {
    arriving: I,
    parent: ParentPolicy,
    recorded: Option<Corpus>,
    settings: Settings,
    batch_games: usize,
    mirrors: bool,
    rng: Xoshiro256PlusPlus,
    entries: Vec<Entry>,
    received: usize,
    mean_plies: f64,
    decisive_share: f64,
}

impl<I: Iterator<Item = SearchedGame>> ReplayWindow<I> {
    /// `arriving` may block. `recorded` has games to train on.
    pub fn new(
        arriving: I,
        parent: ParentPolicy,
        recorded: Option<Corpus>,
        settings: &Settings,
        recipe: &Recipe,
        seed: u64,
    ) -> Self {
        ReplayWindow {
            arriving,
            parent,
            recorded,
            settings: settings.clone(),
            batch_games: recipe.batch_games,
            mirrors: recipe.mirror,
            rng: Xoshiro256PlusPlus::seed_from_u64(seed),
            entries: Vec::new(),
            received: 0,
            mean_plies: 0.0,
            decisive_share: 0.0,
        }
    }

    /// Returns false once no more games will come.
    fn fill(&mut self) -> Result<bool, ModelError> {
        while self.entries.len()
            < (self.received / GROWTH).min(self.settings.window_games).max(self.batch_games)
        {
            let Some(mut game) = self.arriving.next() else { return Ok(false) };
            self.parent.mix_into(&mut game)?;
            self.received += 1;
            let weight = (self.received as f64).min(CURVE_GAMES).recip();
            let is_decisive = game.outcome.is_some_and(|outcome| outcome != Outcome::Draw);
            self.mean_plies += weight * (game.moves.len() as f64 - self.mean_plies);
            self.decisive_share += weight * (f64::from(is_decisive) - self.decisive_share);
            let game = TrainingGame::searched(game, &self.settings);
            self.entries.push(Entry { game, uses_left: self.settings.reuse });
        }
        Ok(true)
    }

    fn draw_recorded(&mut self) -> Option<TrainingGame> {
        let corpus = self.recorded.as_ref().filter(|_| self.rng.random_bool(self.settings.data_share))?;
        let game = corpus.game(*corpus.training.choose(&mut self.rng)?);
        let start = game.start().unwrap_or_else(|| Board::start(corpus.game));
        Some(TrainingGame::recorded(start, game.moves().collect()))
    }
}

impl<I: Iterator<Item = SearchedGame>> Iterator for ReplayWindow<I> {
    type Item = Result<GameBatch<TrainingGame>, TrainError>;

    fn next(&mut self) -> Option<Self::Item> {
        match self.fill() {
            Ok(true) => {}
            Ok(false) => return None,
            Err(cause) => return Some(Err(TrainError::Source(cause.into()))),
        }
        let mut games = Vec::from_iter((0..self.batch_games).filter_map(|_| self.draw_recorded()));
        for index in
            rand::seq::index::sample(&mut self.rng, self.entries.len(), self.batch_games - games.len())
        {
            self.entries[index].uses_left -= 1;
            games.push(self.entries[index].game.clone());
        }
        self.entries.retain(|entry| entry.uses_left > 0);
        games.iter_mut().filter(|_| self.mirrors && self.rng.random()).for_each(TrainingGame::mirror);
        let curves = [("game_plies", self.mean_plies), ("decisive_share", self.decisive_share)];
        Some(Ok(GameBatch { games, curves: curves.map(|(name, value)| (name.to_owned(), value)).into() }))
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use herd_checkpoint::Preset;

    use super::{super::game::tests::searched, *};

    #[test]
    fn no_game_is_used_more_than_reuse_times_and_the_trainer_waits_for_new_ones() {
        let settings = Settings { reuse: 3, window_games: 20, ..Settings::default() };
        let recipe = Recipe { batch_games: 4, mirror: false, ..Preset::ALL[0].into() };
        let received = Cell::new(0);
        // The last move stands for a game's number.
        let arriving = (1..=200).map(|number| {
            received.set(number);
            let mut game = searched(None);
            game.moves[3] = herd_rules::Move::from_bits(number as u16);
            game
        });
        let mut uses = [0; 201];
        let mut oldest_age = 0;
        let parent = ParentPolicy { session: None, share: 0.0, later_parents: crossbeam_channel::never() };
        for batch in ReplayWindow::new(arriving, parent, None, &settings, &recipe, 1) {
            let number = |game: &TrainingGame| usize::from(game.moves[3].bits());
            let numbers = std::collections::BTreeSet::from_iter(batch.unwrap().games.iter().map(number));
            assert_eq!(numbers.len(), 4);
            numbers.iter().for_each(|&number| uses[number] += 1);
            oldest_age = oldest_age.max(received.get() - numbers.first().unwrap());
        }
        assert_eq!(uses.iter().max(), Some(&3));
        // Only what is left in the window has been used less.
        assert!((1..20).contains(&uses[1..].iter().filter(|&&count| count < 3).count()));
        assert!(oldest_age > 20);
    }
}
