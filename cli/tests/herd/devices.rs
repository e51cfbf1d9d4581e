//! A worker on a machine that is short of memory, is taken away, or computes a model wrongly.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering::SeqCst},
};

use herd_arena::{Evaluation, Evaluator, EvaluatorError, SequenceId, engine::EngineConfig};
use herd_checkpoint::{Checkpoint, Config, Family, Origin, Precision, Shape};
use herd_client::Publisher;
use herd_model::{Device, ModelError, stamp};
use herd_proto::Client;
use herd_rules::{Board, Game, Position, Referee};
use herd_worker::{DeviceHost, LoadError, LoadedModel, ModelHost, ModelLoader, Settings};
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::harness::{self, Desk, Farm, TOKEN, eventually, moves_of};

fn untrained(seed: u64) -> Checkpoint {
    let shape = Shape::of(Family::Sighted, [32, 1, 2, 32, 32]);
    Checkpoint::initial(Config::new(Game::Xiangqi, Family::Sighted, shape).unwrap(), seed)
}

fn cpu() -> DeviceHost {
    DeviceHost::new(Device::cpu(), None, None).unwrap()
}

const SETS_OFF_A_BUG: &str = "rnbakabnr/9/9/p1p1p1p1p/9/9/P1P1P1P1P/9/9/RNBAKABNR w - - 0 1";

#[derive(Default)]
struct Meters {
    /// A step fails if its batch holds more sequences than this.
    room: AtomicUsize,
    overflows: AtomicUsize,
    most_sequences: AtomicUsize,
    models: AtomicUsize,
    most_models: AtomicUsize,
}

/// The real thing, metered.
struct Metered<T>(T, Arc<Meters>);

impl ModelHost for Metered<DeviceHost> {
    fn describe(&self) -> String {
        self.0.describe()
    }

    fn batch_games(&self) -> usize {
        self.0.batch_games()
    }

    fn is_asynchronous(&self) -> bool {
        self.0.is_asynchronous()
    }

    fn cache_bytes(&self) -> usize {
        self.0.cache_bytes()
    }

    fn check_alive(&self) -> Result<(), ModelError> {
        self.0.check_alive()
    }
}

impl ModelLoader for Metered<DeviceHost> {
    fn load(&self, bundle: &[u8], precision: Option<Precision>) -> Result<Arc<dyn LoadedModel>, LoadError> {
        self.1.most_models.fetch_max(self.1.models.fetch_add(1, SeqCst) + 1, SeqCst);
        Ok(Arc::new(MeteredModel(self.0.load(bundle, precision)?, self.1.clone())))
    }
}

struct MeteredModel(Arc<dyn LoadedModel>, Arc<Meters>);

impl Drop for MeteredModel {
    fn drop(&mut self) {
        self.1.models.fetch_sub(1, SeqCst);
    }
}

impl LoadedModel for MeteredModel {
    fn bytes_per_sequence(&self, plies: usize) -> usize {
        self.0.bytes_per_sequence(plies)
    }

    fn bytes_per_fork(&self) -> usize {
        self.0.bytes_per_fork()
    }

    fn precision(&self) -> Precision {
        self.0.precision()
    }

    fn evaluator(&self) -> Result<Box<dyn Evaluator>, EvaluatorError> {
        Ok(Box::new(Cramped { real: self.0.evaluator()?, sequences: 0, meters: self.1.clone() }))
    }
}

struct Cramped {
    real: Box<dyn Evaluator>,
    sequences: usize,
    meters: Arc<Meters>,
}

impl Evaluator for Cramped {
    fn begin(&mut self, start: &Board, depth: usize) -> Result<SequenceId, EvaluatorError> {
        self.sequences += 1;
        self.meters.most_sequences.fetch_max(self.sequences, SeqCst);
        self.real.begin(start, depth)
    }

    fn fork(&mut self, sequence: SequenceId) -> SequenceId {
        self.sequences += 1;
        self.real.fork(sequence)
    }

    fn end(&mut self, sequence: SequenceId) {
        self.sequences -= 1;
        self.real.end(sequence)
    }

    fn ask(&mut self, sequence: SequenceId, game: &Referee) {
        assert!(game.start().fen() != SETS_OFF_A_BUG || game.moves().len() < 4, "the test's bug");
        self.real.ask(sequence, game)
    }

    fn submit(&mut self) {
        self.real.submit()
    }

    fn collect(&mut self) -> Result<(), EvaluatorError> {
        if self.sequences <= self.meters.room.load(SeqCst) {
            return self.real.collect();
        }
        self.meters.overflows.fetch_add(1, SeqCst);
        Err(EvaluatorError::OutOfMemory("the test's device is out of memory".into()))
    }

    fn evaluation(&self, sequence: SequenceId) -> Evaluation<'_> {
        self.real.evaluation(sequence)
    }
}

/// It works until the guard is dropped.
fn metered_worker(farm: &Farm, host: DeviceHost, most_models: usize) -> (Arc<Meters>, DropGuard) {
    let meters = Arc::new(Meters { room: usize::MAX.into(), ..Meters::default() });
    let settings = Settings {
        threads: 1,
        models: Arc::new(Metered(host, meters.clone())),
        most_models,
        own_families: Default::default(),
        engines: EngineConfig::load(Some(&farm.desk.path("no-engines.toml"))).unwrap(),
        engine_pool: 1,
    };
    let (client, shutdown) = (Client::new(&farm.address, TOKEN).unwrap(), CancellationToken::new());
    let guard = shutdown.clone().drop_guard();
    tokio::spawn(async move { herd_worker::run(&client, settings, shutdown).await.unwrap() });
    (meters, guard)
}

#[tokio::test(flavor = "multi_thread")]
async fn running_out_of_memory_shrinks_the_batch_and_changes_no_game() {
    let farm = Farm::new(Desk::new());
    let (desk, (meters, _worker)) = (&farm.desk, metered_worker(&farm, cpu(), 8));
    untrained(1).save(&desk.path("m")).unwrap();
    let command = "match model:./m,sims=4 alphabeta:depth=1 --games 120 --max-plies 24 --seed 5";
    desk.run(&format!("{command} --pgn roomy.pgn")).ok();
    meters.room.store(20, SeqCst);
    desk.run(&format!("{command} --pgn cramped.pgn")).ok();
    assert!((1..12).contains(&meters.overflows.load(SeqCst)), "{:?}", meters.overflows);
    assert_eq!(moves_of(&desk.games("cramped.pgn")), moves_of(&desk.games("roomy.pgn")));

    meters.room.store(0, SeqCst);
    desk.run(command).fails(1, "the test's device is out of memory");
}

#[tokio::test(flavor = "multi_thread")]
async fn running_out_of_memory_also_shrinks_the_batch_of_a_model_with_no_cache() {
    let farm = Farm::new(Desk::new());
    let (meters, _worker) = metered_worker(&farm, cpu(), 8);
    let shape = Shape { attention: false, ..Shape::of(Family::Tactical, [16, 1, 1, 16, 32]) };
    let config = Config::new(Game::Xiangqi, Family::Tactical, shape).unwrap();
    Checkpoint::initial(config, 1).save(&farm.desk.path("m")).unwrap();
    meters.room.store(20, SeqCst);
    assert_eq!(farm.desk.json("match model:./m random --games 400 --max-plies 24")["games"], 400);
    assert!(meters.overflows.load(SeqCst) > 0);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_panic_fails_its_own_job_and_changes_no_game_of_another_on_the_same_model() {
    let farm = Farm::new(Desk::new());
    let desk = &farm.desk;
    untrained(1).save(&desk.path("m")).unwrap();
    desk.write("bug.epd", SETS_OFF_A_BUG);
    let sound = "match model:./m random --games 400 --max-plies 40 --seed 5";
    let beside = desk.start(&format!("{sound} --id sound --pgn beside.pgn"));
    let faulty = desk.start("match model:./m random --games 20 --openings bug.epd --id faulty");
    ["sound", "faulty"].into_iter().for_each(|id| desk.wait_for_job(id));
    let _worker = metered_worker(&farm, cpu(), 8);
    faulty.finish().fails(1, "the test's bug");
    beside.finish().ok();
    desk.run(&format!("{sound} --pgn alone.pgn")).ok();
    assert_eq!(moves_of(&desk.games("beside.pgn")), moves_of(&desk.games("alone.pgn")));
}

#[tokio::test(flavor = "multi_thread")]
async fn short_games_fit_more_to_the_cache_and_those_that_go_on_are_not_changed() {
    let farm = Farm::new(Desk::new());
    let shape = Shape::of(Family::Sighted, [16, 1, 1, 16, 512]);
    let config = Config::new(Game::Xiangqi, Family::Sighted, shape).unwrap();
    Checkpoint::initial(config, 1).save(&farm.desk.path("m")).unwrap();
    let command =
        "match model:./m,precision=f32,temperature=1 alphabeta:depth=2 --games 300 --max-plies 500 --seed 5";
    // Four games at their longest: 512 positions, each with a key and a value of 16 numbers.
    let host = DeviceHost::new(Device::cpu(), None, Some(4 * 512 * 2 * 16 * size_of::<f32>())).unwrap();
    let (meters, cramped) = metered_worker(&farm, host, 8);
    farm.desk.run(&format!("{command} --pgn cramped.pgn")).ok();
    assert!((12..64).contains(&meters.most_sequences.load(SeqCst)), "{:?}", meters.most_sequences);
    drop(cramped);
    farm.wait_until_deserted();

    let _roomy = metered_worker(&farm, cpu(), 8);
    farm.desk.run(&format!("{command} --pgn roomy.pgn")).ok();
    assert_eq!(moves_of(&farm.desk.games("cramped.pgn")), moves_of(&farm.desk.games("roomy.pgn")));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_tournament_of_more_models_than_the_cap_is_played_a_few_at_a_time() {
    let farm = Farm::new(Desk::new());
    let (meters, _worker) = metered_worker(&farm, cpu(), 2);
    (0..6).for_each(|seed| untrained(seed).save(&farm.desk.path(&format!("m{seed}"))).unwrap());
    let players = "model:./m0 model:./m1 model:./m2 model:./m3 model:./m4 model:./m5";
    farm.desk.run(&format!("tournament {players} --games 4 --max-plies 16")).ok();
    // The next job's models may arrive a moment before a thread lets go of the last one's.
    assert!((2..=4).contains(&meters.most_models.load(SeqCst)), "{:?}", meters.most_models);
}

#[test]
fn workers_that_are_told_to_stop_cast_no_suspicion_on_the_game_that_they_leave() {
    let farm = Farm::new(Desk::new());
    untrained(1).save(&farm.desk.path("m")).unwrap();
    farm.desk.run("match model:./m alphabeta:depth=8 --games 2 --seed 1 --detach --id slow").ok();
    // As many deaths would fail the job.
    for _ in 0..6 {
        let worker = farm.desk.start("worker --threads 1 --device cpu");
        eventually("it has the lease", || worker.stderr().contains("loaded").then_some(()));
        worker.signal("TERM");
        worker.finish().ok();
        farm.wait_until_deserted();
        assert_eq!(farm.desk.job("slow")["state"], "running");
    }
}

#[test]
fn a_model_is_checked_against_its_stored_outputs_and_plays_in_the_precision_asked_for_or_not_at_all() {
    let load = |checkpoint: &Checkpoint, precision| {
        let loaded = cpu().load(&checkpoint.to_bundle(), precision);
        loaded.map(|model| model.precision()).map_err(|cause| cause.to_string())
    };
    let precision_used = |checkpoint: &Checkpoint| load(checkpoint, Some(Precision::Bf16));
    let calm = untrained(1);
    assert_eq!(precision_used(&calm), Ok(Precision::Bf16), "it has no probe");
    assert_eq!(precision_used(&stamp(untrained(1)).unwrap()), Ok(Precision::Bf16));

    // All that tells this head's weights apart lies below bf16's last digit.
    let mut values = Vec::new();
    for (name, _) in calm.config().tensors() {
        let weights = calm.tensor(&name).iter().enumerate();
        let delicate = |index: usize| 64.0 + 0.12 * ((index * index % 1009) as f32).sin();
        values.extend(
            weights.map(|(index, &value)| if name == "head.weight" { delicate(index) } else { value }),
        );
    }
    let delicate = stamp(Checkpoint::new(calm.config().clone(), values).unwrap()).unwrap();
    assert!(precision_used(&delicate).unwrap_err().contains("in bf16, a probability is"));
    let unasked = |checkpoint: &Checkpoint| load(checkpoint, None);
    assert_eq!(unasked(&delicate), Ok(Precision::F32));

    let in_int8 = |checkpoint: &Checkpoint| load(checkpoint, Some(Precision::Int8));
    assert_eq!(in_int8(&stamp(untrained(1)).unwrap()), Ok(Precision::Int8));
    // Likewise for int8, where one large weight in each row sets the scale, and meets only zeros.
    let mut coarse = Vec::new();
    for (name, _) in calm.config().tensors() {
        let (width, part) = (calm.config().shape.width, name.rsplit('.').nth(1).unwrap());
        coarse.extend(calm.tensor(&name).iter().enumerate().map(|(index, &value)| {
            match (part, index % width) {
                ("feed_forward_norm", 0) => 0.0,
                ("up", 0) => 1e4,
                ("up" | "down" | "head", _) => 30.0 * value,
                _ => value,
            }
        }));
    }
    let coarse = stamp(Checkpoint::new(calm.config().clone(), coarse).unwrap()).unwrap();
    assert!(in_int8(&coarse).unwrap_err().contains("in int8, a probability is"));

    let mixed_up = Checkpoint::new(delicate.config().clone(), calm.values().to_vec()).unwrap();
    assert!(unasked(&mixed_up).unwrap_err().contains("in f32, a probability is"));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_worker_s_metrics_follow_its_work() {
    let farm = Farm::new(Desk::new());
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/../libs/arena/tests/engine/scripted_pikafish.py");
    let dies_once = "network = 'net'\nargs = ['--fault', 'exit', '--after', '3', '--once', 'died']";
    let engines =
        format!("{}[pikafish]\ncommand = {script:?}\n{dies_once}\n", farm.desk.read("no-engines.toml"));
    farm.desk.write("engines.toml", engines);
    farm.desk.write("net", "weights");
    let worker = farm.worker("--device cpu --batch-games 8 --engines engines.toml --metrics 127.0.0.1:0");
    let config = Config { origin: Origin { step: 7, ..Origin::default() }, ..untrained(1).config().clone() };
    let publisher = Publisher::claim(&Client::new(&farm.address, TOKEN).unwrap(), "m").await.unwrap();
    publisher.publish(&Checkpoint::initial(config, 1), vec![]).await.unwrap();
    let plies =
        ["selfplay model:m --games 30 --out games.pgn", "match engine:pikafish,nodes=50 random --games 2"]
            .map(|command| {
                farm.desk.json(&format!("{command} --max-plies 20 --seed 1"))["plies"].as_f64().unwrap()
            });

    let log = worker.stderr();
    let page = harness::get(log.split_once("metrics are at ").unwrap().1.lines().next().unwrap());
    let metric = |name: &str| -> f64 {
        let line = page.lines().find_map(|line| line.strip_prefix(&format!("herd_worker_{name} ")));
        line.unwrap_or_else(|| panic!("no {name} in {page}")).parse().unwrap()
    };
    assert_eq!(
        [
            "games_total",
            "plies_total",
            "model_step",
            "stale_models",
            "model_load_seconds_count",
            "engine_restarts_total"
        ]
        .map(metric),
        [32.0, plies.iter().sum(), 7.0, 0.0, 1.0, 1.0]
    );
    let steps = metric("step_seconds_count");
    assert!(steps >= 12.0 && (steps / 8.0..=steps).contains(&metric("batch_fill_ratio_sum")), "{page}");
}
