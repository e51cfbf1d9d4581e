//! The store on a real S3-compatible server. `make services-test` fetches one.

use std::{fs, process::Command};

use herd_proto::Client;

use crate::harness::{Desk, Process, TOKEN, eventually, moves_of, spare_address, start_redis};

const KEY: &str = "a-test-key";
const SECRET: &str = "a-test-secret";

/// MinIO with an empty `bucket`, and Redis. Every command of the desk is given MinIO's endpoint and keys.
struct Site {
    minio: Option<Process>,
    _redis: Process,
    endpoint: String,
    desk: Desk,
}

impl Site {
    fn new() -> Site {
        let (mut desk, endpoint) = (Desk::new(), spare_address().to_string());
        fs::create_dir_all(desk.path("minio/bucket")).unwrap();
        desk.variables.extend([
            ("HERD_TOKEN", TOKEN.into()),
            ("AWS_ENDPOINT", format!("http://{endpoint}")),
            ("AWS_ENDPOINT_URL", format!("http://{endpoint}")),
            ("AWS_ENDPOINT_URL_S3", format!("http://{endpoint}")),
            ("AWS_ALLOW_HTTP", "true".into()),
            ("AWS_ACCESS_KEY_ID", KEY.into()),
            ("AWS_SECRET_ACCESS_KEY", SECRET.into()),
        ]);
        let mut site = Site { minio: None, _redis: start_redis(&desk, ""), endpoint, desk };
        site.start_minio();
        site
    }

    fn start_minio(&mut self) {
        let mut command = Command::new("minio");
        command.args(["server", "minio", "--quiet", "--certs-dir", "certs", "--address", &self.endpoint]);
        command.envs([("MINIO_ROOT_USER", KEY), ("MINIO_ROOT_PASSWORD", SECRET)]);
        command.envs([("MINIO_UPDATE", "off"), ("MINIO_BROWSER", "off")]);
        self.minio = Some(Process::start(command.current_dir(self.desk.path(""))));
        let health = format!("http://{}/minio/health/cluster", self.endpoint);
        eventually("MinIO is ready", || ureq::get(&health).call().ok());
    }

    fn start_orchestrator(&self, store: &str) -> Process {
        let redis = self.desk.path("redis.sock");
        let redis = redis.display();
        self.desk.start(&format!(
            "orchestrator --redis unix://{redis} --store {store} --listen 127.0.0.1:0 --json"
        ))
    }

    /// With its address.
    fn orchestrator(&self) -> (Process, String) {
        let mut orchestrator = self.start_orchestrator("s3://bucket/herd");
        let address = orchestrator.first_json()["cluster"].as_str().unwrap().to_owned();
        (orchestrator, address)
    }

    /// MinIO keeps each object as a folder of its name.
    fn objects_in(&self, prefix: &str) -> usize {
        fs::read_dir(self.desk.path("minio/bucket/herd").join(prefix)).map_or(0, Iterator::count)
    }
}

#[test]
#[ignore = "needs MinIO: `make services-test` runs it"]
fn replicas_share_games_through_a_bucket_that_goes_away_for_a_while() {
    let mut site = Site::new();
    let ((_first, first), (_second, second)) = (site.orchestrator(), site.orchestrator());
    let words = "match greedy random --games 400 --max-plies 40 --seed 1";
    site.desk.run(&format!("{words} --pgn in-a-folder.pgn")).ok();

    site.desk.run(&format!("{words} --id j --detach --cluster {first}")).ok();
    site.minio = None;
    let worker = site.desk.start(&format!("worker --threads 1 --cluster {second}"));
    eventually("a commit has failed", || worker.stderr().contains("WARN").then_some(()));
    site.start_minio();
    assert_eq!(site.desk.json(&format!("jobs wait j --cluster {first}"))["games"], 400);
    site.desk.run(&format!("report j --pgn in-a-bucket.pgn --cluster {first}")).ok();
    assert_eq!(moves_of(&site.desk.games("in-a-bucket.pgn")), moves_of(&site.desk.games("in-a-folder.pgn")));

    assert!(site.objects_in("games/j") > 0);
    site.desk.run(&format!("jobs delete j --cluster {second}")).ok();
    assert_eq!(site.objects_in("games/j"), 0);
}

#[cfg(feature = "training")]
#[test]
#[ignore = "needs MinIO: `make services-test` runs it"]
fn a_checkpoint_goes_from_a_trainer_through_a_bucket_to_a_worker() {
    let site = Site::new();
    let ((_first, first), (_second, second)) = (site.orchestrator(), site.orchestrator());
    let _worker = site.desk.start(&format!("worker --threads 1 --cluster {second}"));
    site.desk
        .run(&format!("selfplay greedy --games 40 --max-plies 20 --out games.pgn --cluster {first}"))
        .ok();
    let train = format!("train games.pgn --name m --threads 1 --checkpoints 1 --resume --cluster {first}");
    site.desk.run(&format!("{train} --steps 2")).ok();
    let resumed = site.desk.run(&format!("{train} --steps 3 --json")).ok();
    assert!(resumed.stderr.contains("from step 2"), "{}", resumed.stderr);

    let result = site.desk.json(&format!("match model:m random --games 4 --max-plies 20 --cluster {second}"));
    let hash = resumed.json()["hash"].as_str().unwrap().to_owned();
    assert_eq!((&result["games"], &result["players"][0]["model_hash"]), (&4.into(), &hash.into()));
    assert!(site.objects_in("blobs") >= 3);
}

#[tokio::test]
#[ignore = "needs MinIO: `make services-test` runs it"]
async fn an_object_of_several_parts_comes_back_whole_until_it_is_collected() {
    let site = Site::new();
    let (_orchestrator, address) = site.orchestrator();
    let client = Client::new(&address, TOKEN).unwrap();
    let blob: Vec<u8> = (0..3_000_001_u32).flat_map(u32::to_le_bytes).collect();
    let hash = client.upload(blob.clone().into()).await.unwrap();
    assert!(client.download(hash).await.unwrap() == blob);
    assert_eq!(site.objects_in("blobs"), 1);

    eventually("nothing names it", || {
        (site.desk.json(&format!("gc --grace 0 --cluster {address}"))["objects"] == 1).then_some(())
    });
    assert_eq!(site.objects_in("blobs"), 0);
}

#[test]
#[ignore = "needs MinIO: `make services-test` runs it"]
fn a_missing_bucket_or_a_wrong_key_stops_an_orchestrator_at_once() {
    let mut site = Site::new();
    site.start_orchestrator("s3://missing/herd").finish().fails(1, "NoSuchBucket");
    site.desk.variables.push(("AWS_SECRET_ACCESS_KEY", "a-wrong-secret".into()));
    let refused = site.start_orchestrator("s3://bucket/herd").finish().fails(1, "SignatureDoesNotMatch");
    assert!(!refused.stderr.contains("a-wrong-secret"));
}
