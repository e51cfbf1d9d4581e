use std::fs;

use herd_client::Client;
use herd_jobs::Run;
use tokio::{
    net::{TcpListener, TcpStream},
    sync::{mpsc, watch},
};

use super::*;
use crate::runs::test_cluster::{TestCluster, checkpoint};

/// A publisher of the name `m`, whose link to the cluster can be cut.
struct Fixture {
    publisher: Publisher,
    unpublished: Unpublished,
    is_linked: watch::Sender<bool>,
    embedded: TestCluster,
}

async fn relay(listener: TcpListener, address: String, is_linked: watch::Receiver<bool>) {
    while let Ok((mut caller, _)) = listener.accept().await {
        let mut server = TcpStream::connect(&address).await.unwrap();
        let mut is_linked = is_linked.clone();
        tokio::spawn(async move {
            tokio::select! {
                biased;
                _ = is_linked.wait_for(|&is_linked| !is_linked) => {}
                _ = tokio::io::copy_bidirectional(&mut caller, &mut server) => {}
            }
        });
    }
}

impl Fixture {
    async fn new() -> (Fixture, UnboundedReceiver<String>) {
        let (embedded, notes) = TestCluster::start();
        let endpoint = &embedded.cluster.embedded().unwrap().endpoint;
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let client = Client::new(&listener.local_addr().unwrap().to_string(), &endpoint.token).unwrap();
        let is_linked = watch::Sender::new(true);
        tokio::spawn(relay(listener, endpoint.address.replace("http://", ""), is_linked.subscribe()));
        let publisher = Publisher::claim(&client.with_patience(Duration::ZERO), "m").await.unwrap();
        let unpublished = Unpublished::new(embedded.home.path(), "m");
        (Fixture { publisher, unpublished, is_linked, embedded }, notes)
    }

    /// The outbox of a run that gave out these events and ended.
    fn outbox(&self, events: impl IntoIterator<Item = Event>) -> Outbox<'_> {
        let (sender, receiver) = mpsc::unbounded_channel();
        events.into_iter().for_each(|event| sender.send(event).unwrap());
        let caller = self.embedded.cluster.caller();
        Outbox { moves_best: true, ..Outbox::new(caller, &self.publisher, &self.unpublished, receiver) }
    }

    async fn run(&self) -> Run {
        self.embedded.cluster.client.run("m").await.unwrap()
    }
}

fn state(steps: u64) -> Event {
    let mut state = State::new(checkpoint(steps));
    state.record.steps = steps;
    state.moments = [(); 2].map(|()| vec![0.0; state.checkpoint.values().len()]);
    Event::State(state.into())
}

fn plain(step: u64) -> Snapshot {
    Snapshot { checkpoint: checkpoint(step).into(), validation: None, is_best: false, is_transient: false }
}

fn best(step: u64) -> Snapshot {
    Snapshot { is_best: true, ..plain(step) }
}

fn transient(snapshot: Snapshot) -> Snapshot {
    Snapshot { is_transient: true, ..snapshot }
}

fn sample(step: u64, curve: &str) -> Event {
    Event::Sample(Sample { step, seconds: 1.0, values: [(curve.to_owned(), 0.5)].into() })
}

fn steps(run: &Run) -> Vec<u64> {
    run.model.checkpoints.iter().map(|model| model.step).collect()
}

#[tokio::test]
async fn all_that_waits_is_sent_but_for_states_and_transient_checkpoints_that_are_outdone() {
    let (fixture, _) = Fixture::new().await;
    let snapshots = [best(1), transient(plain(2)), transient(best(3)), transient(plain(4)), plain(5)];
    let others = [sample(1, "loss"), sample(1, "validation_loss"), sample(2, "loss"), state(1), state(5)];
    let mut outbox = fixture.outbox(others.into_iter().chain(snapshots.map(Event::Checkpoint)));
    let mut heard = Vec::new();
    outbox.deliver(|model, _| heard.push(model.step)).await.unwrap();

    let run = fixture.run().await;
    assert_eq!([heard, steps(&run)], [[1, 3, 5]; 2]);
    assert_eq!([run.model.tags["best"], run.model.tags["latest"], run.state.unwrap().step], [3, 5, 5]);
    assert_eq!(Vec::from_iter(run.samples.iter().map(|sample| sample.values.len())), [2, 1]);
    assert_eq!(outbox.latest.unwrap().step, 5);
}

#[tokio::test]
async fn samples_that_are_refused_hold_no_checkpoint_up() {
    let (fixture, mut notes) = Fixture::new().await;
    let events = [sample(1, &"too long ".repeat(1000)), Event::Checkpoint(plain(2))];
    fixture.outbox(events).deliver(|_, _| {}).await.unwrap();
    assert_eq!(steps(&fixture.run().await), [2]);
    assert!(notes.try_recv().unwrap().starts_with("samples were not recorded"));
}

#[tokio::test]
async fn the_state_and_the_best_are_kept_at_home_until_the_cluster_is_back() {
    let (fixture, mut notes) = Fixture::new().await;
    fixture.is_linked.send_replace(false);
    let events = [sample(1, "loss"), Event::Checkpoint(best(1)), state(2), Event::Checkpoint(plain(2))];
    let mut outbox = fixture.outbox(events);
    let outage = async {
        assert!(notes.recv().await.unwrap().contains("`--resume` finds the state"));
        assert_eq!(fixture.unpublished.state().unwrap().unwrap().steps(), 2);
        assert_eq!(fixture.unpublished.best().unwrap().unwrap().config().origin.step, 1);
        fixture.is_linked.send_replace(true);
    };
    tokio::join!(outbox.deliver(|_, _| {}), outage).0.unwrap();

    let run = fixture.run().await;
    assert_eq!(steps(&run), [1, 2]);
    assert_eq!([run.state.unwrap().step, run.samples[0].step], [2, 1]);
    assert!(fixture.unpublished.state().unwrap().is_none() && fixture.unpublished.best().unwrap().is_none());
}

#[tokio::test]
async fn an_interrupted_run_gives_up_on_its_cluster_only_once_its_state_is_safe() {
    let (fixture, mut notes) = Fixture::new().await;
    fixture.is_linked.send_replace(false);
    fixture.embedded.cluster.caller().stop(Stop::Interrupt);
    let folder = fixture.unpublished.state_path().parent().unwrap().to_owned();
    fs::write(&folder, "a file where the folder belongs").unwrap();
    let mut outbox = fixture.outbox([state(2), Event::Checkpoint(plain(1)), Event::Checkpoint(plain(2))]);
    tokio::select! {
        ended = outbox.deliver(|_, _| {}) => panic!("it ended with its state only in memory: {ended:?}"),
        note = notes.recv() => assert!(note.unwrap().contains("nor can the state be kept")),
    }

    fs::remove_file(folder).unwrap();
    assert!(matches!(outbox.deliver(|_, _| {}).await, Err(RunError::Unpublished { .. })));
    assert_eq!(fixture.unpublished.state().unwrap().unwrap().steps(), 2);
    assert_eq!(outbox.newest_checkpoint().unwrap().config().origin.step, 2);
}

#[tokio::test]
async fn checkpoints_that_pile_up_are_thinned_to_the_best_and_the_newest() {
    let (fixture, _) = Fixture::new().await;
    for (snapshots, kept) in [
        (vec![best(1), best(2), plain(3), plain(4)], vec![2, 4]),
        (vec![best(1), plain(2), best(3)], vec![3]),
    ] {
        let mut outbox = fixture.outbox(snapshots.into_iter().map(Event::Checkpoint));
        outbox.take_in();
        outbox.thin();
        let left = outbox.snapshots.iter().map(|snapshot| snapshot.checkpoint.config().origin.step);
        assert_eq!(Vec::from_iter(left), kept);
    }
}
