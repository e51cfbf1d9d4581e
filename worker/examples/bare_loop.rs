//! The games of `herd match model:CHECKPOINT,... random --openings none`, with no cluster and nothing kept.
//! The benchmark sets it beside that command.
//!
//!     bare_loop PLAYER GAMES MAX_PLIES SEED THREADS

use std::{
    error::Error,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    time::Instant,
};

use herd_arena::{GameLoop, GameSetup, LoadedModel, LoopSettings, PlayerSpec, Seat};
use herd_checkpoint::Checkpoint;
use herd_model::Device;
use herd_rules::{Board, Game, Referee};
use herd_worker::{DeviceHost, ModelHost, ModelLoader};

type Failure = Box<dyn Error + Send + Sync>;

struct Match {
    game: Game,
    player: PlayerSpec,
    games: u64,
    max_plies: usize,
    seed: u64,
    settings: LoopSettings,
    begun: AtomicU64,
}

impl Match {
    /// One thread's share. Returns its plies.
    fn play(&self, model: &Arc<dyn LoadedModel>) -> Result<usize, Failure> {
        let mut game_loop = GameLoop::new(self.settings);
        let mut playing = 0;
        let mut plies = 0;
        loop {
            while playing < self.settings.batch_games
                && let number = self.begun.fetch_add(1, Ordering::Relaxed)
                && number < self.games
            {
                let model = Seat::new(self.player.player(), Some(model.clone()));
                let seats = vec![model, Seat::new(PlayerSpec::Random.player(), None)];
                let start = Referee::new(Board::start(self.game));
                game_loop
                    .begin(GameSetup::new(self.seed, number, start, seats, self.max_plies), self.max_plies);
                playing += 1;
            }
            if playing == 0 {
                return Ok(plies);
            }
            for ended in game_loop.step(false) {
                ended.record.transpose()?;
                plies += ended.plies;
                playing -= 1;
            }
        }
    }
}

fn main() -> Result<(), Failure> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [player, games, max_plies, seed, threads] = &arguments[..] else {
        return Err("give PLAYER GAMES MAX_PLIES SEED THREADS".into());
    };
    let player = player.parse()?;
    let PlayerSpec::Model(spec) = &player else { return Err("the player must be a model".into()) };
    let checkpoint = Checkpoint::load(spec.model.as_ref())?;
    let bundle = checkpoint.to_bundle();
    let host = DeviceHost::new(Device::cpu(), None, None)?;
    let threads: usize = threads.parse()?;
    let job = Match {
        game: checkpoint.config().game,
        player: player.clone(),
        games: games.parse()?,
        max_plies: max_plies.parse()?,
        seed: seed.parse()?,
        settings: LoopSettings {
            batch_games: host.batch_games(),
            groups: 1,
            cache_bytes: host.cache_bytes(),
        },
        begun: 0.into(),
    };

    // A match's time also includes making its model ready.
    let started = Instant::now();
    let model = host.load(&bundle, spec.precision)?;
    let plies: Result<usize, Failure> = std::thread::scope(|scope| {
        let playing: Vec<_> = (0..threads).map(|_| scope.spawn(|| job.play(&model))).collect();
        playing.into_iter().map(|thread| thread.join().expect("a game loop does not panic")).sum()
    });
    println!(r#"{{"plies": {}, "seconds": {}}}"#, plies?, started.elapsed().as_secs_f64());
    Ok(())
}
