//! What is counted, and how jobs begin and end.

use std::time::Duration;

use herd_jobs::{Annotations, FollowedModel, Job, JobSpec, JobState, PlayedGame, Player};
use herd_rules::{Ending, Side, Verdict};
use herd_stats::Hypothesis;

use crate::harness::{Cluster, assert_refused, decisive, drawn, game, items, short, sprt};

#[tokio::test(flavor = "multi_thread")]
async fn each_item_counts_once_and_only_under_its_lease() {
    let cluster = Cluster::start().await;
    cluster.submit("job", "random", 3).await;
    let mut first = cluster.worker("first");
    let lease = first.lease(&[], 2).await.unwrap();
    assert_eq!(lease.first_item..lease.end_item, 0..2);
    assert_eq!(cluster.commit(&lease, 2, drawn("h2e2")).await, 0, "an item outside the lease");
    assert_eq!(cluster.commit(&lease, 1, drawn("h2e2")).await, 1);
    assert_eq!(cluster.commit(&lease, 1, drawn("b2e2")).await, 1, "a second result for one item");
    let report = cluster.scheduler.report(&lease.job).await.unwrap();
    assert_eq!(report.items_read, 0, "a rating reads only the unbroken prefix");

    // A lease that is no longer listed is handed back. Only its uncounted item goes to the next worker.
    first.poll(&[], 0).await;
    let mut second = cluster.worker("second");
    let again = second.lease(&[], 9).await.unwrap();
    assert_eq!(again.first_item..again.end_item, 0..1);
    assert_eq!(cluster.commit(&lease, 0, drawn("a0a1")).await, 1, "a lease that has ended");

    let last = second.lease(&[again.id], 9).await.unwrap();
    let mut mixed = items(&again, [(0, drawn("c3c4"))]);
    mixed.items.extend(items(&lease, [(1, drawn("i0i1"))]).items);
    mixed.items.extend(items(&last, [(2, drawn("g3g4"))]).items);
    cluster.scheduler.commit(mixed).await.unwrap();
    let counted: Vec<_> = cluster.games("job").await.into_iter().map(|item| item.games).collect();
    assert_eq!(counted, ["c3c4", "h2e2", "g3g4"].map(drawn));
}

#[tokio::test(flavor = "multi_thread")]
async fn commits_that_arrive_together_and_twice_count_once() {
    let cluster = Cluster::start().await;
    cluster.submit("job", "random", 50).await;
    let mut worker = cluster.worker("worker");
    let lease = worker.lease(&[], 50).await.unwrap();
    let commit = |number: u64| cluster.scheduler.commit(items(&lease, [(number % 40, drawn("h2e2"))]));
    futures::future::try_join_all((0..80).map(commit)).await.unwrap();
    let job = cluster.job("job").await;
    assert_eq!((job.items_done, job.plies_done), (40, 80));
    assert!(cluster.games("job").await.iter().map(|item| item.index).eq(0..40));
}

#[tokio::test(flavor = "multi_thread")]
async fn only_what_the_referee_confirms_is_counted() {
    let cluster = Cluster::start().await;
    cluster.submit("job", "random", 3).await;
    let mut worker = cluster.worker("worker");
    let lease = worker.lease(&[], 3).await.unwrap();
    let draw = Verdict::draw(Ending::MaxPlies);
    let noted =
        PlayedGame { annotations: Annotations::Notes(vec![Default::default(); 2]), ..game(&["h2e2"], draw) };
    for (index, played, cause) in [
        (0, game(&["a0a5"], draw), "a0a5 is not legal"),
        (
            0,
            game(&["h2e2"], Verdict::loss_for(Side::Second, Ending::Checkmate)),
            "does not end 1-0 by checkmate",
        ),
        (0, game(&["h2e2", "h9g7"], draw), "more than 1 plies"),
        (0, noted, "a note for each move"),
        (3, game(&["h2e2"], draw), "not a whole item"),
    ] {
        assert_refused(
            cluster.scheduler.commit(items(&lease, [(index, [played.clone(), played])])).await,
            cause,
        );
    }
    assert_eq!(cluster.job("job").await.items_done, 0);
    assert!(cluster.files().is_empty());
}

#[tokio::test(flavor = "multi_thread")]
async fn only_a_mover_on_a_clock_loses_on_time_and_each_player_s_thinking_counts_once() {
    let cluster = Cluster::start().await;
    assert!(cluster.submit("job", "alphabeta,tc=1", 2).await.ms_per_move.is_empty());
    let mut worker = cluster.worker("worker");
    let lease = worker.lease(&[], 2).await.unwrap();
    let late = |side| game(&[], Verdict::loss_for(side, Ending::TimeForfeit));
    let moved = PlayedGame {
        thinking: [Duration::from_millis(30), Duration::ZERO],
        ..game(&["h2e2"], Verdict::draw(Ending::MaxPlies))
    };
    // The player with the clock moves first in the first game.
    for pair in [[late(Side::Second), moved.clone()], [moved.clone(), late(Side::First)]] {
        assert_refused(cluster.scheduler.commit(items(&lease, [(0, pair)])).await, "by time-forfeit");
    }
    assert_eq!(cluster.commit(&lease, 0, [late(Side::First), moved]).await, 1);
    assert_eq!(cluster.commit(&lease, 0, drawn("h2e2")).await, 1);
    assert_eq!(cluster.job("job").await.ms_per_move, [0.0, 30.0]);
    cluster.commit(&lease, 1, drawn("h2e2")).await;
    assert_eq!(cluster.job("job").await.ms_per_move, [0.0, 15.0]);
}

#[tokio::test(flavor = "multi_thread")]
async fn an_id_is_joined_by_the_same_request_and_refused_to_another() {
    let cluster = Cluster::start().await;
    let spec = cluster.match_of("random", 1).await;
    let first = cluster.scheduler.submit("job", spec.clone(), "a match").await.unwrap();
    let reseeded = JobSpec { seed: spec.seed + 1, ..spec.clone() };
    assert_eq!(cluster.scheduler.submit("job", reseeded, "a match").await.unwrap(), first);
    assert_refused(cluster.scheduler.submit("job", spec.clone(), "another").await, "asked for: a match");
    assert_refused(cluster.scheduler.submit("a:b", spec, "").await, "cannot be a job's id");
}

#[tokio::test(flavor = "multi_thread")]
async fn what_was_decided_about_an_earlier_attempt_does_not_touch_a_resumed_job() {
    let cluster = Cluster::start().await;
    cluster.submit("job", "random", 1).await;
    cluster.stop("job", JobState::Paused).await;
    let paused = cluster.job("job").await;
    cluster.scheduler.resume(&paused).await.unwrap();
    cluster.scheduler.stop(&paused, JobState::Failed, "late").await.unwrap();
    assert_refused(cluster.scheduler.delete_stopped(&paused).await, "try again");
    assert_eq!(cluster.job("job").await.state, JobState::Running);
}

#[tokio::test(flavor = "multi_thread")]
async fn an_sprt_stops_its_match_when_the_unbroken_prefix_decides() {
    let cluster = Cluster::start().await;
    let players = [cluster.player("greedy").await, cluster.player("random").await];
    let spec = short(Job::Match { players, sprt: Some(sprt()), series: None }, 1000);
    cluster.scheduler.submit("job", spec, "").await.unwrap();
    let mut slow = cluster.worker("slow");
    let lease = slow.lease(&[], 1).await.unwrap();
    let mut other = cluster.worker("other");
    let held_back = other.lease(&[], 1).await.unwrap();
    cluster.commit(&held_back, 1, drawn("h2e2")).await;
    let later = other.lease(&[], 200).await.unwrap();
    let pairs = (later.first_item..later.end_item).map(|index| (index, decisive(index % 9 > 0)));
    cluster.scheduler.commit(items(&later, pairs)).await.unwrap();
    assert_eq!(cluster.job("job").await.state, JobState::Running);

    cluster.commit(&lease, 0, drawn("h2e2")).await;
    let job = cluster.job("job").await;
    assert_eq!((job.state, job.items_done), (JobState::Done, 202));
    assert_eq!(cluster.scheduler.report(&job).await.unwrap().test.unwrap().verdict(), Some(Hypothesis::H1));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_learner_that_searches_against_another_player_is_refused_at_once() {
    let cluster = Cluster::start().await;
    cluster.publish("m", [1]).await;
    let spec = "model:m@latest,sims=8".parse().unwrap();
    let learner = Player { spec, follows_tag: true, ..cluster.player("model:m@latest").await };
    let spec = short(Job::Rollout { players: [learner, cluster.player("random").await] }, 100);
    assert_refused(cluster.scheduler.submit("job", spec, "").await, "searches only if it plays itself");
}

#[tokio::test(flavor = "multi_thread")]
async fn rollouts_are_played_as_allowed_taken_once_and_deleted_when_their_trainer_has_gone() {
    let cluster = Cluster::start().await;
    cluster.publish("m", [1]).await;
    let learner = Player { follows_tag: true, ..cluster.player("model:m@latest").await };
    let hash = learner.model.as_ref().unwrap().hash;
    let spec = short(Job::Rollout { players: [learner, cluster.player("random").await] }, 100);
    cluster.scheduler.submit("job", spec, "").await.unwrap();
    let mut worker = cluster.worker("worker");
    assert_eq!(worker.lease(&[], 9).await, None);
    cluster.scheduler.take_rollouts("job", 2, 0).await.unwrap();
    let lease = worker.lease(&[], 9).await.unwrap();
    assert_eq!(lease.end_item, 2);

    let by_step = |step: u64| {
        let mut pair =
            drawn("h2e2").map(|game| PlayedGame { followed: Some(FollowedModel { hash, step }), ..game });
        pair[0].annotations = Annotations::Choices { log_probabilities: vec![-1.0], values: vec![0.0] };
        pair
    };
    cluster.commit(&lease, 0, by_step(2)).await;
    cluster.scheduler.commit(items(&lease, [(0, by_step(2)), (1, by_step(1))])).await.unwrap();
    cluster.pass(200).await;
    let taken = cluster.scheduler.take_rollouts("job", 2, 2).await.unwrap();
    assert_eq!((taken.items.len(), taken.stale_items), (1, 1));

    for (seconds, jobs) in [(300, 1), (1, 0)] {
        cluster.pass(seconds).await;
        cluster.scheduler.sweep().await.unwrap();
        assert_eq!(cluster.scheduler.jobs().await.unwrap().len(), jobs);
    }
}
