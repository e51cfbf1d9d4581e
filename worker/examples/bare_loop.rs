//! The games of `herd match model:CHECKPOINT,... random --openings none`, with no cluster and nothing kept.
//! The benchmark sets it beside that command.
//!
//!     bare_loop PLAYER GAMES MAX_PLIES SEED THREADS

use std::{
    error::Error,
    sync::atomic::{AtomicU64, Ordering},
    time::Instant,
};

use herd_arena::{GameRng, PlayerSpec, Sampling, SequenceId, Stream, Thought, random, stream};
use herd_checkpoint::Checkpoint;
use herd_model::Device;
use herd_rules::{Board, Game, Referee};
use herd_worker::{DeviceHost, LoadedModel, ModelHost};

type Failure = Box<dyn Error + Send + Sync>;

struct Match {
    game: Game,
    sampling: Sampling,
    games: u64,
    max_plies: usize,
    seed: u64,
    batch_games: usize,
    begun: AtomicU64,
}

struct Playing {
    referee: Referee,
    rng: GameRng,
    sequence: SequenceId,
}

impl Match {
    fn is_over(&self, game: &Playing) -> bool {
        game.referee.verdict().is_some() || game.referee.moves().len() >= self.max_plies
    }

    fn reply(&self, game: &mut Playing) {
        if !self.is_over(game) {
            let reply = random(&game.referee, &mut game.rng);
            game.referee.play_unchecked(reply);
        }
    }

    /// One thread's share. Returns its plies.
    fn play(&self, model: &dyn LoadedModel) -> Result<usize, Failure> {
        let (mut evaluator, mut games, mut plies) = (model.evaluator()?, Vec::new(), 0);
        loop {
            while games.len() < self.batch_games
                && let number = self.begun.fetch_add(1, Ordering::Relaxed)
                && number < self.games
            {
                let referee = Referee::new(Board::start(self.game));
                let (rng, sequence) =
                    (stream(self.seed, Stream::Game(number)), evaluator.begin(referee.start(), 0)?);
                let mut game = Playing { referee, rng, sequence };
                if number % 2 == 1 {
                    self.reply(&mut game);
                }
                games.push(game);
            }
            if games.is_empty() {
                return Ok(plies);
            }
            let begin = |game: &Playing| {
                Thought::begin(self.sampling, None, &mut *evaluator, game.sequence, &game.referee)
            };
            let thoughts: Vec<Thought> = games.iter().map(begin).collect();
            evaluator.step()?;
            for (game, mut thought) in games.iter_mut().zip(thoughts) {
                thought.hear(&mut *evaluator, &game.referee, &mut game.rng)?;
                let choice = thought.go_on(&mut *evaluator, &game.referee).expect("nothing is searched");
                game.referee.play_unchecked(choice.chosen);
                self.reply(game);
            }
            for game in games.extract_if(.., |game| self.is_over(game)) {
                plies += game.referee.moves().len();
                evaluator.end(game.sequence);
            }
        }
    }
}

fn main() -> Result<(), Failure> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [player, games, max_plies, seed, threads] = &arguments[..] else {
        return Err("give PLAYER GAMES MAX_PLIES SEED THREADS".into());
    };
    let PlayerSpec::Model(spec) = player.parse()? else { return Err("the player must be a model".into()) };
    let (checkpoint, host) =
        (Checkpoint::load(spec.model.as_ref())?, DeviceHost::new(Device::cpu(), None, None)?);
    let bundle = checkpoint.to_bundle();
    let (game, sampling, batch_games) = (checkpoint.config().game, spec.sampling, host.batch_games());
    let (games, max_plies, seed) = (games.parse()?, max_plies.parse()?, seed.parse()?);
    let (job, threads) =
        (Match { game, sampling, games, max_plies, seed, batch_games, begun: 0.into() }, threads.parse()?);

    // A match's time also includes making its model ready.
    let started = Instant::now();
    let model = host.load(&bundle, spec.precision)?;
    let plies: Result<usize, Failure> = std::thread::scope(|scope| {
        let lanes: Vec<_> = (0usize..threads).map(|_| scope.spawn(|| job.play(&*model))).collect();
        lanes.into_iter().map(|lane| lane.join().expect("a lane does not panic")).sum()
    });
    println!(r#"{{"plies": {}, "seconds": {}}}"#, plies?, started.elapsed().as_secs_f64());
    Ok(())
}
