//! Rounds, and what moves `best`.

use herd_jobs::{JobState, Loop, Round, RoundVerdict};

use crate::harness::{Cluster, assert_refused};

async fn rounds(cluster: &Cluster) -> Vec<Round> {
    cluster.loops.run("m", 0).await.unwrap().rounds
}

/// Opens the next round twice at once, as two replicas would. Then plays it and ends it.
pub async fn rate(cluster: &Cluster, candidate_wins: bool) {
    tokio::try_join!(cluster.advance_loops(), cluster.advance_loops()).unwrap();
    cluster.play_all(candidate_wins).await;
    cluster.advance_loops().await.unwrap();
}

#[tokio::test(flavor = "multi_thread")]
async fn only_a_passed_gate_moves_best_and_old_rounds_are_tidied() {
    let cluster = Cluster::start().await;
    let settings = Loop { keep_checkpoints: 1, keep_rounds: 1, ..cluster.loop_of("m", "random").await };
    cluster.loops.set(settings).await.unwrap();
    for (step, wins) in [(1, false), (2, true), (3, false), (4, false)] {
        cluster.publish("m", [step]).await;
        rate(&cluster, wins).await;
    }
    let rounds = rounds(&cluster).await;
    let verdicts: Vec<_> = rounds.iter().map(|round| round.verdict.name()).collect();
    assert_eq!(verdicts, ["first", "promoted", "refused", "refused"]);
    assert_eq!((rounds[1].anchors[0].wins, rounds[1].anchors[0].draws), (6, 2));
    assert_eq!(cluster.registry.resolve(&"m@best".into()).await.unwrap().step, 2);
    assert_refused(cluster.registry.set_tag(&"m@4".into(), "best").await, "only a passed gate");
    assert_refused(cluster.registry.remove_tag("m", "best").await, "only a passed gate");

    assert_eq!(cluster.steps("m").await, [2, 4]);
    let jobs: Vec<_> = cluster.scheduler.jobs().await.unwrap().into_iter().map(|job| job.id).collect();
    assert_eq!(jobs, ["loop.m.4.1", "loop.m.4.gate"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_round_is_paused_with_its_loop_and_does_not_promote_over_a_best_that_it_has_not_played() {
    let cluster = Cluster::start().await;
    let settings = cluster.loop_of("m", "random").await;
    cluster.publish("m", 1..=3).await;
    cluster.registry.set_tag(&"m@1".into(), "best").await.unwrap();
    cluster.loops.set(settings.clone()).await.unwrap();
    cluster.advance_loops().await.unwrap();
    cluster.loops.end("m").await.unwrap();
    assert_eq!(cluster.job("loop.m.1.gate").await.state, JobState::Paused);

    cluster.registry.set_tag(&"m@2".into(), "best").await.unwrap();
    cluster.loops.set(settings).await.unwrap();
    rate(&cluster, true).await;
    assert_eq!(rounds(&cluster).await[0].verdict, RoundVerdict::Undecided);
    assert_eq!(cluster.registry.resolve(&"m@best".into()).await.unwrap().step, 2);
}

#[tokio::test(flavor = "multi_thread")]
async fn rounds_keep_their_interval_while_a_trainer_holds_the_name() {
    let cluster = Cluster::start().await;
    cluster.loops.set(Loop { interval_seconds: 8, ..cluster.loop_of("m", "random").await }).await.unwrap();
    cluster.try_publish("m", 1, "first").await.unwrap();
    rate(&cluster, true).await;
    cluster.try_publish("m", 2, "second").await.unwrap();
    for (seconds, expected) in [(7, 1), (1, 2)] {
        cluster.pass(seconds).await;
        cluster.advance_loops().await.unwrap();
        assert_eq!(rounds(&cluster).await.len(), expected);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn an_anchor_that_no_worker_has_holds_a_round_up_for_30_seconds() {
    let cluster = Cluster::start().await;
    cluster.loops.set(cluster.loop_of("m", "engine:absent").await).await.unwrap();
    cluster.publish("m", [1]).await;
    let mut worker = cluster.worker("worker");
    worker.poll(&[], 1).await;
    for (seconds, state) in [(0, JobState::Running), (30, JobState::Running), (1, JobState::Failed)] {
        cluster.pass(seconds).await;
        cluster.advance_loops().await.unwrap();
        assert_eq!(cluster.job("loop.m.1.1").await.state, state);
    }
    cluster.advance_loops().await.unwrap();
    assert!(rounds(&cluster).await[0].anchors[0].failure.as_ref().unwrap().contains("no engine absent"));
}
