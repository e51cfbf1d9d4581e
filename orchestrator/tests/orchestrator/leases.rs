//! Who gets which items, and what happens to them when workers go silent, sit still or die.

use herd_jobs::{EngineOffer, JobSpec, JobState, Lease, Refusal, Wait};
use herd_rules::Game;

use crate::harness::{Cluster, ScriptedWorker, drawn};

fn range(lease: &Lease) -> std::ops::Range<u64> {
    lease.first_item..lease.end_item
}

#[tokio::test(flavor = "multi_thread")]
async fn a_silent_worker_loses_its_leases_after_15_seconds_and_counts_nothing_when_it_wakes() {
    let cluster = Cluster::start().await;
    cluster.submit("job", "random", 2).await;
    let mut frozen = cluster.worker("frozen");
    let old = frozen.lease(&[], 2).await.unwrap();
    let mut other = cluster.worker("other");

    cluster.pass(14).await;
    cluster.scheduler.sweep().await.unwrap();
    assert_eq!(other.lease(&[], 2).await, None);
    cluster.pass(1).await;
    cluster.scheduler.sweep().await.unwrap();
    let new = other.lease(&[], 2).await.unwrap();
    assert_eq!(range(&new), 0..2);

    assert_eq!(cluster.commit(&old, 0, drawn("h2e2")).await, 0);
    assert_eq!(frozen.poll(&[old.id], 0).await.1, [old.id]);
    assert_eq!(cluster.commit(&new, 0, drawn("h2e2")).await, 1);
}

#[tokio::test(flavor = "multi_thread")]
async fn items_that_a_live_worker_sits_on_are_also_offered_to_another_and_the_first_commit_counts() {
    let cluster = Cluster::start().await;
    cluster.submit("job", "random", 3).await;
    let mut slow = cluster.worker("slow");
    let old = slow.lease(&[], 3).await.unwrap();
    cluster.pass(4).await;
    cluster.commit(&old, 0, drawn("h2e2")).await;
    let mut other = cluster.worker("other");

    cluster.pass(40).await;
    assert_eq!(other.lease(&[], 3).await, None, "it has ten times its slowest commit");
    cluster.pass(1).await;
    assert_eq!(slow.lease(&[old.id], 3).await, None, "they are not offered to the same worker");
    let new = other.lease(&[], 3).await.unwrap();
    assert_eq!(range(&new), 1..3);
    assert_eq!(cluster.commit(&old, 1, drawn("h2e2")).await, 2);
    assert_eq!(cluster.commit(&new, 1, drawn("b2e2")).await, 2);
    assert_eq!(cluster.commit(&new, 2, drawn("b2e2")).await, 3);
    assert_eq!(cluster.job("job").await.state, JobState::Done);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_lower_priority_waits_until_the_higher_has_nothing_left_to_lease() {
    let cluster = Cluster::start().await;
    for (id, priority) in [("low", -1), ("high", 1), ("usual", 0)] {
        let spec = JobSpec { priority, ..cluster.match_of("random", 2).await };
        cluster.scheduler.submit(id, spec, "").await.unwrap();
    }
    let mut worker = cluster.worker("worker");
    let mut held = Vec::new();
    let mut order = Vec::new();
    while let Some(lease) = worker.lease(&held, 1).await {
        held.push(lease.id);
        order.push(lease.job.id);
    }
    assert_eq!(order, ["high", "high", "usual", "usual", "low", "low"]);
}

fn with_engine(cluster: &Cluster, id: &str, identity: &str) -> ScriptedWorker {
    let mut worker = cluster.worker(id);
    worker.status.engines =
        vec![EngineOffer { name: "fish".into(), games: vec![Game::Xiangqi], identity: identity.into() }];
    worker
}

#[tokio::test(flavor = "multi_thread")]
async fn a_job_is_pinned_to_the_first_engine_that_plays_it_and_says_why_it_waits() {
    let cluster = Cluster::start().await;
    assert_eq!(cluster.submit("job", "engine:fish", 9).await.wait, Some(Wait::NoWorker));
    let mut bare = cluster.worker("bare");
    assert_eq!(bare.lease(&[], 1).await, None);
    assert!(cluster.job("job").await.is_stuck());
    bare.close().await;

    let mut first = with_engine(&cluster, "first", "version 1");
    assert_eq!(first.lease(&[], 1).await.unwrap().job.engines["fish"], "version 1");
    let mut second = with_engine(&cluster, "second", "version 2");
    assert_eq!(second.lease(&[], 1).await, None);
    first.close().await;
    assert!(
        cluster
            .job("job")
            .await
            .message()
            .ends_with("its engine fish is version 2, and the job's is version 1")
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn a_job_that_every_worker_has_given_up_fails_and_can_be_resumed() {
    let cluster = Cluster::start().await;
    let attempt = cluster.submit("job", "random", 1).await.attempt;
    let mut worker = cluster.worker("worker");
    worker.status.refusals.push(Refusal { attempt, reason: "no memory".into() });
    assert_eq!(worker.lease(&[], 1).await, None);
    cluster.scheduler.sweep().await.unwrap();
    let job = cluster.job("job").await;
    assert_eq!((job.state, job.message().as_str()), (JobState::Failed, "no memory (on worker worker)"));
    cluster.scheduler.resume(&job).await.unwrap();
    assert!(worker.lease(&[], 1).await.is_some());
}

/// Three workers die holding all three items of a job.
async fn with_suspects() -> Cluster {
    let cluster = Cluster::start().await;
    cluster.submit("job", "random", 3).await;
    for name in ["first", "second", "third"] {
        let mut worker = cluster.worker(name);
        assert_eq!(range(&worker.lease(&[], 3).await.unwrap()), 0..3);
        worker.close().await;
    }
    cluster
}

#[tokio::test(flavor = "multi_thread")]
async fn an_item_that_kills_three_workers_alone_fails_its_job_and_no_other() {
    let cluster = with_suspects().await;
    cluster.submit("other", "random", 5).await;
    let mut worker = cluster.worker("a");
    let harmless = worker.lease(&[], 9).await.unwrap();
    assert_eq!((harmless.job.id.as_str(), range(&harmless)), ("job", 0..1));
    assert_eq!(worker.lease(&[harmless.id], 9).await, None, "it gets nothing beside a suspect");
    cluster.commit(&harmless, 0, drawn("h2e2")).await;

    for next in ["b", "c", "d"] {
        assert_eq!(range(&worker.lease(&[], 9).await.unwrap()), 1..2);
        std::mem::replace(&mut worker, cluster.worker(next)).close().await;
    }
    cluster.play_all(true).await;
    assert_eq!(cluster.job("other").await.state, JobState::Done);
    assert_eq!(cluster.job("job").await.state, JobState::Running, "the last worker may still come back");
    cluster.pass(16).await;
    cluster.play_all(true).await;
    let job = cluster.job("job").await;
    assert_eq!(job.state, JobState::Failed);
    assert_eq!(job.message(), "item 2 has killed 3 workers that played it alone: see the logs of a, b, c");

    cluster.scheduler.resume(&job).await.unwrap();
    cluster.play_all(true).await;
    assert_eq!(cluster.job("job").await.state, JobState::Done);
}

#[tokio::test(flavor = "multi_thread")]
async fn preemption_and_broken_links_never_fail_a_job() {
    let cluster = with_suspects().await;
    for number in 0..4 {
        let mut preempted = cluster.worker(&format!("preempted-{number}"));
        let lease = preempted.lease(&[], 9).await.unwrap();
        preempted.leaving = true;
        preempted.poll(&[lease.id], 0).await;
        preempted.close().await;

        let name = format!("cut-off-{number}");
        let mut cut_off = cluster.worker(&name);
        let lease = cut_off.lease(&[], 9).await.unwrap();
        cut_off.close().await;
        let mut back = cluster.worker(&name);
        assert_eq!(back.poll(&[lease.id], 0).await.1, [lease.id]);
        back.close().await;
    }
    cluster.pass(16).await;
    cluster.play_all(true).await;
    assert_eq!(cluster.job("job").await.state, JobState::Done);
}

#[tokio::test(flavor = "multi_thread")]
async fn links_that_break_again_and_again_make_no_suspects_and_an_old_stream_takes_nothing_back() {
    let cluster = Cluster::start().await;
    cluster.submit("job", "random", 50).await;
    for _ in 0..6 {
        let mut worker = cluster.worker("flaky");
        assert_eq!(range(&worker.lease(&[], 50).await.unwrap()), 0..50);
        worker.close().await;
        cluster.pass(1).await;
    }
    let mut old = cluster.worker("flaky");
    let mut new = cluster.worker("flaky");
    let lease = old.lease(&[], 50).await.unwrap();
    new.poll(&[lease.id], 0).await;
    old.close().await;
    assert!(new.poll(&[lease.id], 0).await.1.is_empty());
}
