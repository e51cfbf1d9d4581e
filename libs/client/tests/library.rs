//! The library as a program other than `herd` uses it, with a real Redis.

use std::{fs, path::Path, sync::mpsc};

use arrow_array::{
    RecordBatch,
    cast::AsArray,
    types::{Float32Type, Int64Type},
};
use futures::TryStreamExt;
use herd_checkpoint::{Checkpoint, Config, Family, Preset};
use herd_client::{
    Caller, Cluster, Error, Exports, Game, JobSettings, Observer, Publisher, Report, Settings, Stop,
    WorkerSettings, embedded::EmbeddedError, tables::Table,
};
use herd_jobs::JobState;
use parquet::arrow::arrow_reader::ParquetRecordBatchReader;

/// Installed engines are hidden, since proving them would slow every start.
fn settings(home: &Path) -> Settings {
    let engines = home.join("engines.toml");
    fs::write(&engines, "stockfish.enabled = false\nfairy-stockfish.enabled = false\n").unwrap();
    let worker =
        WorkerSettings { device: Some("cpu".into()), engines: Some(engines), ..WorkerSettings::default() };
    Settings { home: Some(home.into()), worker, ..Settings::default() }
}

async fn play(cluster: &Cluster, player: &str, games: u64) -> Result<Report, Error> {
    let settings = JobSettings { seed: Some(1), ..JobSettings::new(games) };
    cluster.play_match(player.parse().unwrap(), "random".parse().unwrap(), &settings).await
}

#[tokio::test]
async fn a_match_is_read_back_from_a_cluster_that_has_been_started_again() {
    let home = tempfile::tempdir().unwrap();
    let first = Cluster::connect(settings(home.path())).unwrap();
    let joined = Cluster::connect(settings(home.path())).unwrap();
    drop(first);
    let played = play(&joined, "greedy", 40).await.unwrap();
    assert!(played.is_done() && played.total().wins > played.total().losses, "{}", played.summary());
    assert!(play(&joined, "greedy", 7).await.is_err_and(|cause| cause.is_invalid()));
    drop(joined);
    assert!(!home.path().join("run/endpoint.json").exists());

    let cluster = Cluster::connect(settings(home.path())).unwrap();
    let read = cluster.results(&played.job.id).await.unwrap().reports.remove(0);
    assert_eq!(read.total().cells(), played.total().cells());
    let path = home.path().join("games.pgn");
    Exports::create(Some(&path), None).unwrap().write(&cluster.client, &[read]).await.unwrap();
    assert_eq!(herd_records::read(&[path], None).map(Result::unwrap).count(), 40);
}

#[tokio::test]
async fn a_published_model_plays_and_its_moves_are_a_table() {
    let home = tempfile::tempdir().unwrap();
    let cluster = Cluster::connect(settings(home.path())).unwrap();
    let config = Config::new(Game::Xiangqi, Family::Sighted, Preset::ALL[0].shape).unwrap();
    let checkpoint = herd_model::stamp(Checkpoint::initial(config, 1)).unwrap();
    let publisher = Publisher::claim(&cluster.client, "m").await.unwrap();
    publisher.publish(&checkpoint, Vec::new()).await.unwrap();
    publisher.release().await;
    assert!(cluster.fetch_model("m@latest").await.unwrap().to_bundle() == checkpoint.to_bundle());
    let reports = [play(&cluster, "model:m", 2).await.unwrap()];
    let read = async |table: Table| -> RecordBatch {
        table.batches(&cluster.client, &reports).try_collect::<Vec<_>>().await.unwrap().remove(0)
    };
    let games = read(Table::Games).await;
    let moves = read(Table::Moves).await;
    assert_eq!([games.num_rows(), moves.num_rows()], [2, reports[0].plies() as usize]);
    let text = |table: &RecordBatch, name: &str| -> Vec<String> {
        table[name].as_string::<i32>().iter().flatten().map(Into::into).collect()
    };
    assert_eq!(text(&moves, "move").join(" "), text(&games, "moves").join(" "));

    let numbers = |name: &str| Vec::from_iter(moves[name].as_primitive::<Float32Type>());
    let counts = |name: &str| moves[name].as_primitive::<Int64Type>().values().to_vec();
    for (row, player) in text(&moves, "player").iter().enumerate() {
        let is_models = counts("game")[row] % 2 == counts("ply")[row] % 2;
        assert_eq!(player, if is_models { "model:m@0" } else { "random" });
        assert_eq!(numbers("probability")[row].is_some_and(|share| share > 0.0 && share <= 1.0), is_models);
        assert_eq!([numbers("value")[row].is_some(), numbers("milliseconds")[row].is_some()], [is_models; 2]);
    }

    let path = home.path().join("moves.parquet");
    let exports = Exports::create(None, None).unwrap().with_parquet(Some(&path)).unwrap();
    exports.write(&cluster.client, &reports).await.unwrap();
    let mut written = ParquetRecordBatchReader::try_new(fs::File::open(path).unwrap(), 10_000).unwrap();
    assert_eq!(written.next().unwrap().unwrap().columns(), moves.columns());
}

#[test]
fn settings_are_read_by_the_names_of_their_flags() {
    let read = serde_json::from_str::<JobSettings>;
    let settings =
        read(r#"{"games": 10, "sprt": [0, 5], "elo_model": "normalized", "game": "chess"}"#).unwrap();
    assert_eq!((settings.games, settings.max_plies, settings.game), (10, 400, Some(Game::Chess)));
    assert_eq!(settings.test().unwrap().unwrap().model().name(), "normalized");
    assert!(read(r#"{"max_plys": 10}"#).is_err_and(|cause| cause.to_string().contains("max_plys")));
}

struct Notes(mpsc::Sender<String>);

impl Observer for Notes {
    fn note(&self, text: &str) {
        self.0.send(text.into()).unwrap();
    }
}

#[tokio::test]
async fn a_caller_that_stops_cancels_its_match_and_is_told() {
    let home = tempfile::tempdir().unwrap();
    let (sender, notes) = mpsc::channel();
    let cluster =
        Cluster::connect(Settings { caller: Caller::new(Notes(sender)), ..settings(home.path()) }).unwrap();
    cluster.caller().stop(Stop::Interrupt);
    let stopped = play(&cluster, "random", 10_000_000).await.unwrap();
    assert_eq!(cluster.client.job(&stopped.job.id).await.unwrap().state, JobState::Cancelled);
    assert!(notes.try_iter().any(|note| note.contains(&stopped.job.id)));
}

#[tokio::test]
async fn a_cluster_that_cannot_start_says_why() {
    let home = tempfile::tempdir().unwrap();
    let mut settings = settings(home.path());
    settings.worker.engines = Some(home.path().join("missing.toml"));
    let Err(Error::Embedded(EmbeddedError::Start(cause))) = Cluster::connect(settings) else {
        panic!("it started")
    };
    assert!(cause.contains("missing.toml"), "{cause}");
}
