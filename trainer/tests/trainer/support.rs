use std::{
    fs,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use herd_checkpoint::{Checkpoint, Config, Preset};
use herd_model::Device;
use herd_rules::{Board, Game, Move, MoveList, Position};
use herd_trainer::{Budget, Cache, Changes, Corpus, GameBatches, Imitation, Recipe, Run, State, TrainError};
use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;

/// The default recipe for a very small model, with changes.
pub fn recipe(changes: &str) -> Recipe {
    let small = "learning_rate = 1e-2\nprecision = 'f32'\noptimiser = 'adamw'\nmirror = false\n\
                 shape = { width = 32, layers = 1, heads = 2, feed_forward_width = 32, context = 16 }";
    let mut all = Changes::from_toml(small).unwrap();
    all.add(Changes::from_toml(changes).unwrap());
    all.apply(&Preset::ALL[0].into()).unwrap()
}

pub fn run(recipe: Recipe, budget: Budget) -> Run {
    let (devices, save_every) = (vec![Device::cpu()], Duration::MAX);
    Run {
        recipe,
        budget,
        devices,
        threads: 1,
        seed: 0,
        checkpoints: 1,
        save_every,
        data: vec![],
        parent: None,
        own_settings: None,
        parent_self_play: None,
        is_self_play: false,
        published: None,
    }
}

pub fn config(recipe: &Recipe) -> Config {
    Config::new(Game::Xiangqi, recipe.family, recipe.shape).unwrap()
}

pub fn new_state(recipe: &Recipe) -> Arc<State> {
    State::new(Checkpoint::initial(config(recipe), 0)).into()
}

pub fn games(text: &str, run: &Run) -> GameBatches {
    let shelf = Shelf::new();
    shelf.write("a.pgn", text);
    GameBatches::new(
        shelf.load(&["a.pgn"], &run.recipe).unwrap(),
        &config(&run.recipe),
        &run.recipe,
        run.seed,
    )
    .unwrap()
}

pub fn imitation(recipe: &Recipe) -> impl Fn(Device) -> Imitation + use<> {
    let objective = Imitation::new(&config(recipe), recipe);
    move |_| objective.clone()
}

pub fn random_moves(seed: u64, plies: usize) -> Vec<Move> {
    let (mut rng, mut legal) = (Xoshiro256PlusPlus::seed_from_u64(seed), MoveList::new());
    let mut board = Board::start(Game::Xiangqi);
    let play = || {
        board.legal_moves(&mut legal);
        let played = *legal.get(rng.random_range(0..legal.len().max(1)))?;
        board.play_unchecked(played);
        Some(played)
    };
    std::iter::from_fn(play).take(plies).collect()
}

pub fn pgn(tags: &str, moves: &[Move], result: &str) -> String {
    let moves: Vec<String> = moves.iter().map(Move::to_string).collect();
    format!("[Game \"Chinese Chess\"]\n{tags}\n\n{} {result}\n\n", moves.join(" "))
}

pub fn random_games(seeds: std::ops::Range<u64>) -> String {
    seeds.map(|seed| pgn("", &random_moves(seed, 20), "1-0")).collect()
}

pub struct Shelf(pub tempfile::TempDir);

impl Shelf {
    pub fn new() -> Shelf {
        Shelf(tempfile::tempdir().unwrap())
    }

    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), contents).unwrap();
    }

    pub fn load(&self, names: &[&str], recipe: &Recipe) -> Result<Corpus, TrainError> {
        let paths: Vec<PathBuf> = names.iter().map(|name| self.path(name)).collect();
        Corpus::load(
            &paths,
            None,
            recipe,
            &Cache { folder: &self.path("cache"), threads: 2, moves_column: None, on_skip: &|_| {} },
        )
    }

    pub fn cached(&self) -> Vec<PathBuf> {
        fs::read_dir(self.path("cache")).unwrap().map(|entry| entry.unwrap().path()).collect()
    }
}
