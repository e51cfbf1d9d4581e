//! A worker whose model has gone wrong is found, and its pairs are played again.

use std::sync::Arc;

use herd_arena::{Evaluation, Evaluator, EvaluatorError, LoadedModel, SequenceId};
use herd_checkpoint::Precision;
use herd_client::{Cluster, Settings, WorkerSettings, weights::WeightsSettings};
use herd_rules::{Board, Move, Position, Referee};
use herd_worker::{LoadError, ModelLoader, OwnFamilies};
use tokio::runtime::Runtime;
use tokio_util::sync::CancellationToken;

use crate::harness::{Desk, Farm, TOKEN, eventually};

const MATCH: &str = "match model:m greedy --games 200 --max-plies 200 --seed 1";

/// A model of a user's own family. It searches a little, unless it is faulty: then all moves are alike to it.
#[derive(Clone, Default)]
struct Searcher {
    is_faulty: bool,
    logits: Vec<Vec<f32>>,
}

impl ModelLoader for Searcher {
    fn load(&self, _: &[u8], _: Option<Precision>) -> Result<Arc<dyn LoadedModel>, LoadError> {
        Ok(Arc::new(self.clone()))
    }
}

impl LoadedModel for Searcher {
    fn bytes_per_sequence(&self, _: usize) -> usize {
        0
    }

    fn bytes_per_fork(&self) -> usize {
        0
    }

    fn precision(&self) -> Precision {
        Precision::F32
    }

    fn evaluator(&self) -> Result<Box<dyn Evaluator>, EvaluatorError> {
        Ok(Box::new(self.clone()))
    }
}

impl Evaluator for Searcher {
    fn begin(&mut self, _: &Board, _: usize) -> Result<SequenceId, EvaluatorError> {
        Ok(self.fork(SequenceId(0)))
    }

    fn fork(&mut self, _: SequenceId) -> SequenceId {
        self.logits.push(Vec::new());
        SequenceId(self.logits.len() - 1)
    }

    fn end(&mut self, _: SequenceId) {}

    fn ask(&mut self, sequence: SequenceId, game: &Referee) {
        let mut rng = rand::SeedableRng::seed_from_u64(game.board().key());
        let best = (!self.is_faulty).then(|| herd_arena::alphabeta(game, 2, &mut rng, &false.into()));
        let logit = |&legal: &Move| if Some(legal) == best { 50.0 } else { 0.0 };
        self.logits[sequence.0] = game.legal_moves().iter().map(logit).collect();
    }

    fn submit(&mut self) {}

    fn collect(&mut self) -> Result<(), EvaluatorError> {
        Ok(())
    }

    fn evaluation(&self, sequence: SequenceId) -> Evaluation<'_> {
        Evaluation { logits: &self.logits[sequence.0], chances: None }
    }
}

#[test]
fn a_worker_that_plays_a_weaker_model_is_an_outlier_and_voiding_it_mends_the_rating() {
    let farm = Farm::new(Desk::new());
    let desk = &farm.desk;
    let runtime = Runtime::new().unwrap();
    let _inside = runtime.enter();
    let settings =
        Settings { address: Some(farm.address.clone()), token: Some(TOKEN.into()), ..Settings::default() };
    let cluster = Cluster::connect(settings).unwrap();
    let weights =
        WeightsSettings { name: "m".into(), family: "searcher".into(), ..WeightsSettings::default() };
    runtime.block_on(cluster.publish_weights(b"weights".into(), &weights)).unwrap();
    let start_worker = |is_faulty: bool| {
        let loader: Arc<dyn ModelLoader> = Arc::new(Searcher { is_faulty, ..Searcher::default() });
        let usual = WorkerSettings {
            device: Some("cpu".into()),
            threads: 1.try_into().ok(),
            engines: Some(desk.path("no-engines.toml")),
            ..WorkerSettings::default()
        };
        let own_families =
            OwnFamilies { loaders: [("searcher".into(), loader)].into(), ..OwnFamilies::default() };
        let settings = herd_worker::Settings { own_families, ..usual.open().unwrap() };
        let client = cluster.client.clone();
        let stop = CancellationToken::new();
        let guard = stop.clone().drop_guard();
        runtime.spawn(async move { herd_worker::run(&client, settings, stop).await });
        eventually("the worker is listed", || desk.json("workers")["workers"].get(0).map(drop));
        guard
    };

    // Three workers play a part each, and the second is faulty.
    let playing = desk.start_held(MATCH, "hurt");
    let mut ids = Vec::new();
    for (is_faulty, games) in [(false, 70), (true, 130), (false, 200)] {
        let worker = start_worker(is_faulty);
        ids.push(desk.json("workers")["workers"][0]["id"].as_str().unwrap().to_owned());
        desk.allow("hurt", games);
        desk.wait_for_games("hurt", games);
        drop(worker);
        farm.wait_until_deserted();
    }
    let faulty = &ids[1];
    let warning = format!("the results of {faulty} are unlike");
    assert!(playing.finish().ok().stdout.contains(&warning));
    let bent = desk.json("report hurt");
    let rows = ids.iter().map(|id| &bent["by_worker"][id]);
    let rows = Vec::from_iter(rows.map(|row| (row["games"].as_u64().unwrap(), row["outlier"] == true)));
    assert_eq!(rows, [(70, false), (60, true), (70, false)]);
    let text = desk.run("report hurt").ok().stdout;
    assert!(text.lines().any(|line| line.starts_with(faulty) && line.ends_with("outlier")), "{text}");
    let page = desk.run("report hurt --html -").ok().stdout;
    assert!(page.contains(&warning[1..]) && ids.iter().all(|id| page.contains(id)));

    desk.run("jobs void hurt nobody").fails(1, "nobody has no games in job hurt");
    assert_eq!(desk.json(&format!("jobs void hurt {faulty}"))["state"], "running");
    let _worker = start_worker(false);
    let mended = desk.json("jobs wait hurt");
    assert_eq!(mended["voided_workers"], serde_json::json!([faulty]));
    assert!(mended["by_worker"].as_object().unwrap().values().all(|row| row["outlier"] == false));
    let calm = desk.json(&format!("{MATCH} --id calm"));
    assert!(mended["elo"] == calm["elo"] && mended["score"].as_f64() > bent["score"].as_f64());
    let csv = |id: &str| desk.run(&format!("report {id} --csv")).ok().stdout;
    assert!(csv("hurt").replace("hurt,", "calm,") == csv("calm"));
}
