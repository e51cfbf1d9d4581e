//! The whole worker, with the test in the orchestrator's place.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex},
    time::Duration,
};

use herd_arena::{PlayerSpec, engine::EngineConfig};
use herd_checkpoint::{Checkpoint, Config, Family, Shape};
use herd_jobs::{
    Answer, BlobHash, Item, Items, Job, JobSpec, JobStatus, Lease, ModelInfo, Opening, Orders, Player, Poll,
    Question,
};
use herd_model::Device;
use herd_proto::ClientError;
use herd_rules::{Game, Rules};
use tokio::{sync::mpsc, task::JoinHandle};
use tokio_util::sync::CancellationToken;

use crate::{
    DeviceHost, Settings, WorkerError,
    coordinator::Coordinator,
    link::{Call, Link, LinkEvent, LinkEvents},
    queues::locked,
};

enum Heard {
    Connected(LinkEvents),
    Poll(Box<Poll>),
    Commit(Items),
    Answer(Answer),
}

struct FakeLink {
    heard: mpsc::UnboundedSender<Heard>,
    blobs: Mutex<BTreeMap<BlobHash, Vec<u8>>>,
}

impl FakeLink {
    fn tell(&self, heard: Heard) -> Call<'_, ()> {
        let _ = self.heard.send(heard);
        Box::pin(async { Ok(()) })
    }
}

impl Link for FakeLink {
    fn exchange<'a>(&'a self, polls: &'a mut mpsc::Receiver<Poll>, events: &'a LinkEvents) -> Call<'a, ()> {
        Box::pin(async move {
            self.tell(Heard::Connected(events.clone())).await?;
            let _ = events.send(LinkEvent::Connected);
            while let Some(poll) = polls.recv().await {
                self.tell(Heard::Poll(Box::new(poll))).await?;
            }
            Ok(())
        })
    }

    fn download(&self, hash: BlobHash) -> Call<'_, Vec<u8>> {
        let missing =
            || ClientError::Refused(Box::new(tonic::Status::not_found("the test has no such blob")));
        Box::pin(std::future::ready(locked(&self.blobs).get(&hash).cloned().ok_or_else(missing)))
    }

    fn commit(&self, items: Items) -> Call<'_, ()> {
        self.tell(Heard::Commit(items))
    }

    fn reply(&self, answer: Answer) -> Call<'_, ()> {
        self.tell(Heard::Answer(answer))
    }
}

struct Rig {
    link: Arc<FakeLink>,
    heard: mpsc::UnboundedReceiver<Heard>,
    events: LinkEvents,
    tags: BTreeMap<herd_jobs::ModelRef, ModelInfo>,
    shutdown: CancellationToken,
    worker: JoinHandle<Result<(), WorkerError>>,
}

impl Rig {
    async fn start() -> Rig {
        let (sender, mut heard) = mpsc::unbounded_channel();
        let link = Arc::new(FakeLink { heard: sender, blobs: Mutex::default() });
        let settings = Settings {
            threads: 2,
            models: Arc::new(DeviceHost::new(Device::cpu(), None, None).unwrap()),
            own_families: Default::default(),
            most_models: 4,
            engines: EngineConfig::load(None).unwrap(),
            engine_pool: 1,
        };
        let shutdown = CancellationToken::new();
        let worker = tokio::spawn(Coordinator::start(link.clone(), settings).unwrap().run(shutdown.clone()));
        let Some(Heard::Connected(events)) = heard.recv().await else { panic!("it did not connect") };
        Rig { link, heard, events, tags: BTreeMap::new(), shutdown, worker }
    }

    fn order(&self, orders: Orders) {
        let _ = self.events.send(LinkEvent::Orders(Box::new(orders)));
    }

    fn answer_poll(&self, lease: Option<Lease>, revoked: Vec<u64>) {
        self.order(Orders::Polled { lease, revoked, tags: self.tags.clone() });
    }

    /// Polls that it does not want are answered with nothing.
    async fn wait_for<T>(&mut self, mut wanted: impl FnMut(Heard) -> Option<T>) -> T {
        let waiting = async {
            loop {
                let heard = self.heard.recv().await.unwrap();
                let is_poll = matches!(heard, Heard::Poll(_));
                match wanted(heard) {
                    Some(found) => return found,
                    None if is_poll => self.answer_poll(None, Vec::new()),
                    None => {}
                }
            }
        };
        tokio::time::timeout(Duration::from_secs(60), waiting).await.expect("the worker never said it")
    }

    /// The test must answer it.
    async fn poll(&mut self, is_wanted: impl Fn(&Poll) -> bool) -> Poll {
        self.order(Orders::Wake);
        self.wait_for(
            |heard| if let Heard::Poll(poll) = heard { Some(*poll).filter(&is_wanted) } else { None },
        )
        .await
    }

    async fn lease(&mut self, id: u64, job: &JobStatus, items: std::ops::Range<u64>) {
        self.poll(|_| true).await;
        self.answer_poll(
            Some(Lease { id, job: job.clone(), first_item: items.start, end_item: items.end }),
            Vec::new(),
        );
    }

    /// In the order of their indices.
    async fn committed(&mut self, count: usize) -> Vec<Item> {
        let mut items = Vec::new();
        while items.len() < count {
            items.extend(
                self.wait_for(
                    |heard| if let Heard::Commit(items) = heard { Some(items.items) } else { None },
                )
                .await,
            );
        }
        items.sort_by_key(|item| item.index);
        items
    }

    /// Stores an untrained checkpoint, and moves `m@latest` to it.
    fn publish(&mut self, step: u64) -> ModelInfo {
        let config =
            Config::new(Game::Xiangqi, Family::Sighted, Shape::of(Family::Sighted, [32, 1, 2, 32, 32]));
        let bundle = Checkpoint::initial(config.unwrap(), step).to_bundle();
        let info = ModelInfo {
            name: "m".into(),
            step,
            hash: BlobHash::of(&bundle),
            game: Some(Game::Xiangqi),
            family: "sighted".into(),
            parameters: 0,
            validation_loss: None,
            expendable: false,
        };
        locked(&self.link.blobs).insert(info.hash, bundle);
        self.tags.insert("m".into(), info.clone());
        info
    }
}

fn player(spec: &str) -> Player {
    spec.parse::<PlayerSpec>().unwrap().into()
}

fn follower(info: ModelInfo) -> Player {
    Player { model: Some(info), follows_tag: true, ..player("model:m@latest") }
}

fn job(attempt: u64, job: Job) -> JobStatus {
    let spec = JobSpec { seed: 1, max_plies: 20, ..JobSpec::new(job, None, Rules::default(), 1000) };
    JobStatus { attempt, ..JobStatus::new(&format!("job-{attempt}"), spec) }
}

fn versus(attempt: u64, specs: [&str; 2]) -> JobStatus {
    job(attempt, Job::plain_match(specs.map(player)))
}

#[tokio::test(flavor = "multi_thread")]
async fn each_item_is_committed_once_and_is_the_same_in_any_lease() {
    let mut rig = Rig::start().await;
    let job = versus(1, ["alphabeta:depth=1", "random"]);
    rig.lease(7, &job, 3..9).await;
    let first = rig.committed(6).await;
    assert_eq!(
        Vec::from_iter(first.iter().map(|item| (item.lease, item.index))),
        Vec::from_iter((3..9).map(|index| (7, index)))
    );
    rig.lease(8, &job, 5..6).await;
    let moves = |item: &Item| Vec::from_iter(item.games.iter().map(|game| game.moves.clone()));
    assert_eq!(moves(&rig.committed(1).await[0]), moves(&first[2]));
    assert_ne!(moves(&first[1]), moves(&first[2]));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_revoked_lease_frees_its_threads_and_commits_nothing() {
    let mut rig = Rig::start().await;
    rig.lease(1, &versus(1, ["alphabeta:depth=8", "alphabeta:depth=8"]), 0..50).await;
    let poll = rig.poll(|poll| poll.wanted_items.contains_key("job-1")).await;
    assert_eq!(poll.leases, [1]);
    rig.answer_poll(None, vec![1]);
    rig.lease(2, &versus(2, ["alphabeta:depth=1", "random"]), 0..2).await;
    assert!(rig.committed(2).await.iter().all(|item| item.lease == 2));
    assert!(!rig.poll(|_| true).await.leases.contains(&1));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_job_whose_model_cannot_be_fetched_is_refused_with_the_cause() {
    let mut rig = Rig::start().await;
    let info = rig.publish(1);
    locked(&rig.link.blobs).clear();
    rig.lease(1, &job(5, Job::SelfPlay { player: follower(info) }), 0..2).await;
    let poll = rig.poll(|poll| !poll.worker.refusals.is_empty()).await;
    assert_eq!(poll.worker.refusals[0].attempt, 5);
    assert!(poll.worker.refusals[0].reason.contains("m@1 could not be loaded: the test has no such blob"));
    assert!(poll.leases.is_empty());
}

#[tokio::test(flavor = "multi_thread")]
async fn self_play_follows_its_tag() {
    let mut rig = Rig::start().await;
    let job = job(1, Job::SelfPlay { player: follower(rig.publish(1)) });
    for step in 1..=2 {
        rig.publish(step);
        if step > 1 {
            rig.poll(|poll| poll.worker.models == [format!("m@{step}")]).await;
            rig.answer_poll(None, Vec::new());
        }
        rig.lease(step, &job, step..step + 1).await;
        assert_eq!(rig.committed(1).await[0].games[0].followed.unwrap().step, step);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_question_is_answered_with_a_move_and_the_model_s_view_of_all() {
    let mut rig = Rig::start().await;
    let player = follower(rig.publish(1));
    let referee = Rules::default().referee(Game::Xiangqi).into();
    rig.order(Orders::Question(Question {
        id: 9,
        game: Game::Xiangqi,
        player,
        position: Opening::default(),
        seed: 0,
        referee,
    }));
    let answer =
        rig.wait_for(|heard| if let Heard::Answer(answer) = heard { Some(answer) } else { None }).await;
    let opinion = answer.opinion.unwrap();
    assert_eq!((answer.id, opinion.candidates.len()), (9, 44));
    assert_eq!(opinion.chosen, opinion.candidates[0].legal);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_worker_that_is_told_to_stop_says_that_it_is_leaving() {
    let mut rig = Rig::start().await;
    rig.lease(1, &versus(1, ["alphabeta:depth=8", "alphabeta:depth=8"]), 0..2).await;
    rig.shutdown.cancel();
    assert!(rig.poll(|poll| poll.leaving).await.leases.is_empty());
    rig.worker.await.unwrap().unwrap();
}
