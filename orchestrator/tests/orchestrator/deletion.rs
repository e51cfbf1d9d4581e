//! Deleting models and jobs on request.

use std::{future::poll_fn, pin::pin, sync::mpsc, task::Poll};

use herd_jobs::{BookChoice, Job, JobSpec, JobState, ModelDeletion, Openings, Player, Sample};
use herd_orchestrator::Error;

use crate::{
    harness::{Cluster, WRITER, assert_refused, checkpoint, drawn, items, short},
    loops::rate,
};

async fn delete(cluster: &Cluster, name: &str, tag: Option<&str>) -> Result<ModelDeletion, Error> {
    let plan = cluster.storage.delete_model(name, tag, None).await?;
    cluster.storage.delete_model(name, tag, Some(plan.fingerprint)).await
}

async fn follow(cluster: &Cluster, id: &str, player: &str) {
    let player = Player { follows_tag: true, ..cluster.player(player).await };
    cluster.scheduler.submit(id, short(Job::SelfPlay { player }, 9), "").await.unwrap();
}

#[tokio::test(flavor = "multi_thread")]
async fn a_checkpoint_goes_at_once_with_its_tags_and_only_as_it_was_shown() {
    let cluster = Cluster::start().await;
    cluster.publish("m", 1..=2).await;
    let early = cluster.storage.delete_model("m", Some("latest"), None).await.unwrap();
    cluster.publish("m", [3]).await;
    assert_refused(
        cluster.storage.delete_model("m", Some("latest"), Some(early.fingerprint)).await,
        "has changed",
    );
    cluster.registry.set_tag(&"m@3".into(), "good").await.unwrap();
    cluster.save_state("m", "state").await;

    let plan = cluster.storage.delete_model("m", Some("good"), None).await.unwrap();
    assert_eq!((plan.bytes, plan.is_whole_name, plan.has_state), (3, false, false));
    assert_eq!(cluster.steps("m").await, [1, 2, 3]);
    assert_eq!(delete(&cluster, "m", Some("good")).await.unwrap(), plan);
    assert!(!cluster.has("m@3").await && cluster.has("state").await);
    assert_eq!(cluster.registry.model("m").await.unwrap().tags, [("latest".into(), 2)].into());

    delete(&cluster, "m", Some("1")).await.unwrap();
    assert!(delete(&cluster, "m", Some("2")).await.unwrap().is_whole_name);
    assert!(cluster.files().is_empty());
    assert_refused(delete(&cluster, "m", None).await, "no model named m");
    cluster.registry.claim("m", "another", false).await.unwrap();
}

#[tokio::test(flavor = "multi_thread")]
async fn what_a_running_job_run_or_loop_needs_is_refused() {
    let cluster = Cluster::start().await;
    cluster.publish("m", 1..=5).await;
    cluster.submit("match", "model:m@1", 1).await;
    cluster.registry.set_tag(&"m@2".into(), "good").await.unwrap();
    follow(&cluster, "follower", "model:m@good").await;
    cluster.registry.set_tag(&"m@3".into(), "good").await.unwrap();
    cluster.loops.set(cluster.loop_of("other", "model:m@4").await).await.unwrap();
    for (tag, cause) in
        [("1", "running job match"), ("3", "running job follower"), ("4", "running loop other")]
    {
        assert_refused(delete(&cluster, "m", Some(tag)).await, cause);
    }
    assert_refused(delete(&cluster, "m", None).await, "is in use");
    assert_refused(delete(&cluster, "other", None).await, "its loop is running");
    cluster.registry.claim("m", WRITER, true).await.unwrap();
    assert_refused(delete(&cluster, "m", Some("5")).await, "a run is training it");
    assert_eq!(cluster.files().len(), 5);
    cluster.pass(10).await;
    delete(&cluster, "m", Some("5")).await.unwrap();
}

#[tokio::test(flavor = "multi_thread")]
async fn weights_stay_for_a_paused_job_or_another_name_and_a_cancelled_job_says_what_it_lacks() {
    let cluster = Cluster::start().await;
    cluster.publish("m", 1..=3).await;
    cluster.try_publish("copy", 7, "m@1").await.unwrap();
    cluster.submit("paused", "model:m@2", 1).await;
    cluster.stop("paused", JobState::Paused).await;
    follow(&cluster, "cancelled", "model:m@latest").await;
    cluster.stop("cancelled", JobState::Cancelled).await;

    let deletion = delete(&cluster, "m", None).await.unwrap();
    assert_eq!(deletion.kept_for, ["copy@7", "job paused"]);
    assert_eq!((deletion.bytes, cluster.files().len()), (3, 2));
    assert_refused(cluster.scheduler.resume(&cluster.job("cancelled").await).await, "has been deleted");
    cluster.scheduler.resume(&cluster.job("paused").await).await.unwrap();
    cluster.play_all(true).await;
    cluster.pass(601).await;
    cluster.storage.collect_released().await.unwrap();
    assert!(cluster.has("m@1").await && !cluster.has("m@2").await);
    let result = cluster.job("paused").await;
    assert_eq!(result.spec.players()[0].model, Some(deletion.model.checkpoints[1].clone()));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_stopped_loop_whose_candidate_is_deleted_goes_on_with_the_checkpoint_before() {
    let cluster = Cluster::start().await;
    let settings = cluster.loop_of("m", "random").await;
    cluster.publish("m", 1..=2).await;
    cluster.loops.set(settings.clone()).await.unwrap();
    cluster.advance_loops().await.unwrap();
    cluster.loops.end("m").await.unwrap();
    assert_eq!(delete(&cluster, "m", Some("2")).await.unwrap().bytes, 3);

    cluster.loops.set(settings).await.unwrap();
    cluster.advance_loops().await.unwrap();
    rate(&cluster, true).await;
    assert_eq!(cluster.registry.resolve(&"m@best".into()).await.unwrap().step, 1);
}

#[tokio::test(flavor = "multi_thread")]
async fn after_deleting_every_model_and_job_the_store_is_empty_and_redis_is_like_a_new_one() {
    for models_first in [true, false] {
        let cluster = Cluster::start().await;
        let new = cluster.keys();
        cluster.publish("teacher", 1..=3).await;
        cluster.storage.prune("teacher", 2, false).await.unwrap();
        cluster.registry.claim("crashed", WRITER, false).await.unwrap();
        for name in ["teacher", "crashed"] {
            let validated =
                Sample { step: 1, seconds: 0.0, values: [("validation_loss".into(), 1.0)].into() };
            cluster.registry.record(name, WRITER, &[Sample::default(), validated]).await.unwrap();
        }
        cluster.save_state("teacher", "replaced state").await;
        cluster.save_state("teacher", "state").await;

        let mut settings = cluster.loop_of("m", "model:teacher").await;
        settings.anchors[0].model = Some(checkpoint("", 0, cluster.upload("replaced anchor").await));
        cluster.loops.set(settings).await.unwrap();
        cluster.loops.set(cluster.loop_of("m", "model:teacher").await).await.unwrap();
        cluster.publish("m", [1]).await;
        rate(&cluster, true).await;
        cluster.publish("m", [2]).await;

        let book = BookChoice { hash: cluster.upload("book").await, size: 1, source: String::new() };
        let mut outsider = cluster.player("model:m").await;
        outsider.model = Some(checkpoint("", 0, cluster.upload("from a path").await));
        let job = Job::plain_match([outsider, cluster.player("model:teacher@2").await]);
        let spec = JobSpec { openings: Openings::Book(book), ..short(job, 20) };
        cluster.scheduler.submit("half", spec, "").await.unwrap();
        let mut worker = cluster.worker("worker");
        let lease = worker.lease(&[], 5).await.unwrap();
        cluster.commit(&lease, 1, drawn("h2e2")).await;
        worker.poll(&[], 0).await;
        worker.close().await;
        cluster.advance_loops().await.unwrap();
        cluster.pause_everything().await.unwrap();
        cluster.pass(10).await;

        let jobs: Vec<_> = cluster.scheduler.jobs().await.unwrap().into_iter().map(|job| job.id).collect();
        assert_eq!(jobs.len(), 4);
        if !models_first {
            cluster.storage.delete_jobs(jobs.clone()).await.unwrap();
        }
        for name in ["teacher", "m", "crashed"] {
            delete(&cluster, name, None).await.unwrap();
        }
        cluster.storage.delete_jobs(jobs).await.unwrap();
        assert_eq!(cluster.files(), [""; 0].map(std::path::PathBuf::from));
        assert_eq!(cluster.keys(), new);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_full_redis_lets_models_and_jobs_be_deleted_and_a_running_job_saves_them_all() {
    let cluster = Cluster::start().await;
    cluster.publish("m", 1..=2).await;
    cluster.submit("done", "model:m", 1).await;
    cluster.play_all(true).await;
    cluster.submit("running", "random", 1).await;
    cluster.redis::<()>("config set maxmemory 1");
    let ids = vec!["done".to_owned(), "running".to_owned()];
    assert_refused(cluster.storage.delete_jobs(ids.clone()).await, "cancel it first");
    assert_eq!(cluster.games("done").await.len(), 1);

    cluster.stop("running", JobState::Cancelled).await;
    cluster.storage.delete_jobs(ids).await.unwrap();
    delete(&cluster, "m", Some("2")).await.unwrap();
    delete(&cluster, "m", None).await.unwrap();
    assert_eq!(cluster.storage.usage().await.unwrap().bytes, 0);
}

/// With one thread for tasks and one for files, a test decides the order in which things happen.
fn in_order(test: impl Future<Output = ()>) {
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    runtime.max_blocking_threads(1).enable_all().build().unwrap().block_on(test)
}

/// Runs all of `second` once `first` has waited this many times. Returns `None` if `first` ends before that.
pub async fn interrupt<A, B>(
    first: impl Future<Output = A>,
    waits: u32,
    second: impl Future<Output = B>,
) -> Option<(A, B)> {
    let mut first = pin!(first);
    let mut waited = 0;
    let has_ended = poll_fn(|context| {
        // The thread for files is kept busy during the poll, so that every use of the store has to wait.
        let (_until_polled, polled) = mpsc::channel::<()>();
        tokio::task::spawn_blocking(move || polled.recv());
        match first.as_mut().poll(context) {
            Poll::Ready(_) => Poll::Ready(true),
            Poll::Pending if waited == waits => Poll::Ready(false),
            Poll::Pending => {
                waited += 1;
                Poll::Pending
            }
        }
    });
    if has_ended.await {
        return None;
    }
    let second = second.await;
    Some((first.await, second))
}

/// Each of the two is interrupted by the other at every point where it waits for Redis or the store.
async fn race<A, B>(
    prepare: impl AsyncFn(&Cluster) -> A,
    call: impl AsyncFn(&Cluster, &A) -> B,
    check: impl AsyncFn(&Cluster, bool, B),
) {
    let cluster = Cluster::start().await;
    for deletion_first in [true, false] {
        for waits in 0.. {
            cluster.redis::<()>("flushall");
            cluster.files().into_iter().try_for_each(std::fs::remove_file).unwrap();
            cluster.publish("m", [1]).await;
            let prepared = prepare(&cluster).await;
            let deleting = delete(&cluster, "m", None);
            let calling = call(&cluster, &prepared);
            let results = match deletion_first {
                true => interrupt(deleting, waits, calling).await,
                false => interrupt(calling, waits, deleting).await.map(|(called, deleted)| (deleted, called)),
            };
            let Some((deleted, called)) = results else { break };
            check(&cluster, deleted.is_ok(), called).await;
        }
    }
}

#[test]
fn a_job_that_is_submitted_during_a_deletion_is_refused_or_has_its_weights() {
    in_order(race(
        async |cluster| cluster.match_of("model:m", 1).await,
        async |cluster, spec| {
            let is_running = cluster.scheduler.submit("job", spec.clone(), "").await.is_ok();
            (is_running, cluster.steps("m").await == [1])
        },
        async |cluster, is_deleted, (is_running, was_listed)| {
            assert!(!is_running || cluster.has("m@1").await);
            assert!(!(is_running && was_listed && is_deleted), "a running job's model was deleted");
        },
    ));
}

#[test]
fn a_checkpoint_that_is_published_during_a_deletion_is_refused_or_stays_whole() {
    for name in ["m", "copy"] {
        in_order(race(
            async |_| (),
            async |cluster, ()| cluster.try_publish(name, 2, "m@1").await.is_ok(),
            async |cluster, _, is_published| {
                assert_eq!(cluster.steps(name).await.contains(&2), is_published);
                assert!(cluster.registry.models().await.unwrap().is_empty() || cluster.has("m@1").await);
            },
        ));
    }
}

#[test]
fn a_commit_that_is_under_way_when_another_replica_deletes_its_job_leaves_no_games() {
    in_order(async {
        let cluster = Cluster::start().await;
        let mut worker = cluster.worker("worker");
        for waits in 0.. {
            cluster.submit("job", "random", 2).await;
            let lease = worker.lease(&[], 2).await.unwrap();
            let replica = cluster.replica().await;
            let committing = replica.scheduler.commit(items(&lease, [(0, drawn("h2e2"))]));
            let deleting = async {
                cluster.stop("job", JobState::Cancelled).await;
                cluster.storage.delete_jobs(vec!["job".into()]).await.unwrap();
            };
            if interrupt(committing, waits, deleting).await.is_none() {
                break;
            }
            assert!(cluster.files().is_empty());
        }
    });
}
