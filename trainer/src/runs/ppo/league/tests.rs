use herd_client::Publisher;
use herd_jobs::{JobAction, JobState};
use herd_rules::Side;

use super::*;
use crate::runs::test_cluster::{TestCluster, checkpoint};

/// Takes the place of the trainer of a run named `m`.
struct Fixture {
    publisher: Publisher,
    published: watch::Sender<Option<u64>>,
    embedded: TestCluster,
}

impl Fixture {
    async fn new() -> Fixture {
        let (embedded, _) = TestCluster::start();
        // A league gives up on an embedded cluster that has no worker.
        embedded.cluster.workers().await.unwrap();
        let publisher = Publisher::claim(&embedded.cluster.client, "m").await.unwrap();
        publisher.publish(&checkpoint(0), vec![START_TAG.into()]).await.unwrap();
        Fixture { publisher, published: watch::Sender::new(Some(0)), embedded }
    }

    async fn publish(&self, step: u64) {
        self.publisher.publish(&checkpoint(step), Vec::new()).await.unwrap();
        self.published.send_replace(Some(step));
    }

    /// It is open, with seats for `random`, `greedy`, the start and two past checkpoints.
    async fn league(&self) -> League<'_> {
        let mut state = PpoState::new(checkpoint(0), false);
        state.settings = Settings { batch_games: 4, max_plies: 12, pool_every: 10, ..Settings::default() };
        let (batches, _) = mpsc::channel(1);
        let league = League::new(&self.embedded.cluster, "m", &state, self.published.subscribe(), batches);
        let mut league = league.await.unwrap();
        league.open().await.unwrap();
        league
    }
}

/// Returns the share of the pairs so far that were stale.
async fn take_a_batch(league: &mut League<'_>) -> f64 {
    let batch = league.batch().await.unwrap();
    assert_eq!(Vec::from_iter(batch.games.iter().map(|game| game.learner)), Side::BOTH.repeat(2));
    batch.curves.iter().find(|(name, _)| name == "stale_share").unwrap().1
}

async fn collect_until(league: &mut League<'_>, holds: impl Fn(&League) -> bool) {
    let collecting = async {
        while !holds(league) {
            league.collect(6).await.unwrap();
            tokio::time::sleep(POLL).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(180), collecting).await.expect("the games come");
}

fn past_seats<'a>(league: &'a League) -> Vec<(&'a str, u64)> {
    let past = &league.opponents[league.start_seat() + 1..];
    past.iter().map(|opponent| (opponent.label.as_str(), opponent.step())).collect()
}

#[tokio::test]
async fn every_opponent_is_played_with_both_sides_and_no_job_is_left() {
    let fixture = Fixture::new().await;
    let mut league = fixture.league().await;
    assert_eq!(take_a_batch(&mut league).await, 0.0);
    collect_until(&mut league, |league| league.scores().len() == 3).await;
    assert_eq!(
        Vec::from_iter(league.scores().into_iter().map(|(label, _)| label)),
        ["random", "greedy", "start"]
    );
    league.close().await.unwrap();
    assert!(league.client.jobs().await.unwrap().is_empty());
}

#[tokio::test]
async fn a_checkpoint_that_is_due_takes_an_empty_seat_or_the_oldest_and_keeps_it_on_resuming() {
    let fixture = Fixture::new().await;
    let mut league = fixture.league().await;
    for (step, seats) in [
        (9, vec![]),
        (10, vec![("pool-1", 10)]),
        (19, vec![("pool-1", 10)]),
        (22, vec![("pool-1", 10), ("pool-2", 22)]),
        (32, vec![("pool-1", 32), ("pool-2", 22)]),
    ] {
        fixture.publish(step).await;
        league.follow().await.unwrap();
        assert_eq!(past_seats(&league), seats, "at step {step}");
    }
    assert_eq!(past_seats(&fixture.league().await), past_seats(&league));
}

#[tokio::test]
async fn games_of_a_checkpoint_that_is_too_old_are_dropped_and_counted() {
    let fixture = Fixture::new().await;
    let mut league = fixture.league().await;
    // The workers still play step 0.
    let step = league.settings.max_staleness + 1;
    fixture.published.send_replace(Some(step));
    collect_until(&mut league, |league| league.stale + league.fresh > 0).await;
    assert!(league.waiting.is_empty() && league.scores().is_empty());
    fixture.publish(step).await;
    assert!(take_a_batch(&mut league).await > 0.0);
}

#[tokio::test]
async fn a_job_that_is_lost_is_submitted_again_and_one_that_is_cancelled_ends_the_run() {
    let fixture = Fixture::new().await;
    let mut league = fixture.league().await;
    let id = job_id(METHOD, "m", 2);
    league.opponents[1].job.delete(&league.client).await.unwrap();
    league.collect(6).await.unwrap();
    assert_eq!(league.client.job(&id).await.unwrap().state, JobState::Running);

    league.client.change_job(&id, JobAction::Cancel).await.unwrap();
    let error = league.collect(6).await.unwrap_err();
    assert_eq!(error.to_string(), format!("the opponent greedy: job {id} was cancelled"));
}
