//! For tests of a run's parts: an embedded cluster, and checkpoints that no trainer has made.

use std::fs;

use herd_checkpoint::{Checkpoint, Config, Family, Origin, Shape};
use herd_client::{Caller, Cluster, Observer, Settings, WorkerSettings};
use herd_rules::Game;
use tempfile::TempDir;
use tokio::sync::mpsc;

pub struct TestCluster {
    pub cluster: Cluster,
    pub home: TempDir,
}

struct Notes(mpsc::UnboundedSender<String>);

impl Observer for Notes {
    fn note(&self, text: &str) {
        let _ = self.0.send(text.into());
    }
}

impl TestCluster {
    /// Also returns the notes that its caller gets. Installed engines are hidden, since proving them is slow.
    pub fn start() -> (TestCluster, mpsc::UnboundedReceiver<String>) {
        let home = tempfile::tempdir().unwrap();
        let engines = home.path().join("engines.toml");
        fs::write(&engines, "stockfish.enabled = false\nfairy-stockfish.enabled = false\n").unwrap();
        let worker = WorkerSettings {
            device: Some("cpu".into()),
            engines: Some(engines),
            ..WorkerSettings::default()
        };
        let (sender, notes) = mpsc::unbounded_channel();
        let caller = Caller::new(Notes(sender));
        let settings = Settings { home: Some(home.path().into()), worker, caller, ..Settings::default() };
        (TestCluster { cluster: Cluster::connect(settings).unwrap(), home }, notes)
    }
}

pub fn checkpoint(step: u64) -> Checkpoint {
    let shape = Shape::of(Family::Sighted, [16, 1, 2, 16, 32]);
    let config = Config::new(Game::Xiangqi, Family::Sighted, shape).unwrap();
    let config = Config { origin: Origin { step, ..Origin::default() }, ..config };
    Checkpoint::initial(config, step).with_value_head()
}
