//! What Redis keeps of a job, what moves to the store, and playing a worker's items again.

use std::{fs, time::Duration};

use futures::future::abortable;
use herd_jobs::{BlobHash, GameOutcome, Item, Items, Job, JobState, Report};
use herd_proto::Message;
use herd_stats::Hypothesis;
use redis::Commands;
use tokio::sync::mpsc;

use crate::{
    deletion::interrupt,
    harness::{Cluster, ScriptedWorker, assert_refused, decisive, drawn, items, short, sprt},
};

fn redis_bytes(cluster: &Cluster, id: &str) -> u64 {
    let keys: Vec<String> = cluster.redis(&format!("keys herd:job:{id}*"));
    keys.iter().map(|key| cluster.redis::<u64>(&format!("memory usage {key} samples 0"))).sum()
}

#[track_caller]
fn assert_settled(cluster: &Cluster, id: &str) {
    assert!(cluster.redis::<Vec<String>>(&format!("keys herd:job:{id}:*")).is_empty());
    assert!(redis_bytes(cluster, id) <= 4000);
}

async fn report(cluster: &Cluster, id: &str) -> Report {
    cluster.scheduler.report(&cluster.job(id).await).await.unwrap()
}

async fn collect(cluster: &Cluster) {
    cluster.pass(3600).await;
    cluster.storage.collect_all(Duration::from_secs(600)).await.unwrap();
}

/// Takes a lease, and commits those of its pairs that `is_played` lets through.
async fn play(
    cluster: &Cluster,
    worker: &mut ScriptedWorker,
    wanted: u64,
    wins: bool,
    is_played: fn(&u64) -> bool,
) {
    let lease = worker.lease(&[], wanted).await.unwrap();
    let pairs =
        (lease.first_item..lease.end_item).rev().filter(is_played).map(|index| (index, decisive(wins)));
    cluster.scheduler.commit(items(&lease, pairs)).await.unwrap();
}

#[tokio::test(flavor = "multi_thread")]
async fn redis_keeps_a_megabyte_of_a_running_job_and_a_summary_of_one_that_has_stopped() {
    const PAIRS: u64 = 90_000;
    let cluster = Cluster::start().await;
    cluster.submit("job", "random", PAIRS).await;
    let mut worker = cluster.worker("first");
    for pairs in [1000; 55].into_iter().chain([10_000; 3]) {
        let before = redis_bytes(&cluster, "job");
        play(&cluster, &mut worker, pairs, true, |_| true).await;
        let after = redis_bytes(&cluster, "job");
        assert!(after < 1_400_000 && (pairs == 1000 || after < before + 1000), "{before} {after}");
    }
    play(&cluster, &mut worker, 3000, true, |index| index.is_multiple_of(2)).await;
    worker.close().await;
    cluster.stop("job", JobState::Cancelled).await;
    assert_settled(&cluster, "job");
    collect(&cluster).await;
    assert_eq!(report(&cluster, "job").await.items_read, 85_001);

    cluster.scheduler.resume(&cluster.job("job").await).await.unwrap();
    let mut worker = cluster.worker("second");
    play(&cluster, &mut worker, 9, false, |_| true).await;
    assert_eq!(report(&cluster, "job").await.items_read, 85_003);
    cluster.stop("job", JobState::Paused).await;
    collect(&cluster).await;

    let games = cluster.games("job").await;
    let played = (0..88_000u64).filter(|&index| index < 85_002 || index.is_multiple_of(2));
    assert!(games.iter().map(|item| item.index).eq(played));
    assert!(games.iter().all(|item| (item.worker == "second") == (item.index == 85_001)));
    assert_eq!(cluster.job("job").await.items_done, games.len() as u64);
    let usage = cluster.storage.usage().await.unwrap();
    assert_eq!(cluster.storage.delete_jobs(vec!["job".into()]).await.unwrap(), usage.jobs["job"]);
    assert!(cluster.files().is_empty());
}

#[tokio::test(flavor = "multi_thread")]
async fn an_item_that_two_replicas_commit_at_once_counts_once() {
    let cluster = Cluster::start().await;
    let replica = cluster.replica().await;
    cluster.submit("job", "random", 60).await;
    let mut worker = cluster.worker("worker");
    let lease = worker.lease(&[], 60).await.unwrap();
    for first in (0..60).step_by(3) {
        let here =
            cluster.scheduler.commit(items(&lease, [first, first + 1].map(|index| (index, drawn("h2e2")))));
        let there = replica
            .scheduler
            .commit(items(&lease, [first + 1, first + 2].map(|index| (index, drawn("b2e2")))));
        tokio::try_join!(here, there).unwrap();
    }
    let job = cluster.job("job").await;
    assert_eq!((job.state, job.items_done, job.plies_done), (JobState::Done, 60, 120));
    assert_settled(&cluster, "job");
    collect(&cluster).await;
    assert!(cluster.games("job").await.iter().map(|item| item.index).eq(0..60));
}

/// Stores a running job as Redis data 2 has it, and returns its counted items. It has a chunk of data 1, one with
/// an item that came too late, and items that are more than a segment apart.
async fn store_old_job(cluster: &Cluster, id: &str) -> Vec<Item> {
    cluster.submit(id, "random", 40_000).await;
    let item =
        |index, first_move| Item { index, lease: 1, games: drawn(first_move).into(), worker: String::new() };
    let counted = [item(0, "h2e2"), item(1, "b2e2"), item(3, "a0a1"), item(39_999, "c3c4")];
    let mut redis = cluster.connection();
    let key = format!("herd:job:{id}");
    fs::create_dir_all(cluster.path(&format!("games/{id}"))).unwrap();
    for (items, first, last) in [
        (vec![counted[0].clone(), counted[2].clone()], 0, ""),
        (vec![counted[1].clone(), item(2, "i0i1"), item(3, "i0i1"), counted[3].clone()], 1, " 39999"),
    ] {
        let chunk = Items { job: id.into(), items, precisions: Vec::new() }.encode();
        let hash = BlobHash::of(&chunk);
        fs::write(cluster.path(&format!("games/{id}/{hash}")), chunk).unwrap();
        redis.zadd::<_, _, _, ()>(format!("{key}:chunks"), format!("{hash}{last}"), first).unwrap();
    }
    for item in &counted {
        let outcomes =
            Vec::from_iter(item.games.iter().flat_map(|game| GameOutcome::of(game).unwrap().to_bytes()));
        redis.setrange::<_, _, ()>(format!("{key}:outcomes"), 24 * item.index as isize, outcomes).unwrap();
    }
    cluster.redis::<()>(&format!("hset {key} item_bytes 24 cursor 40000 done 4 plies 8"));
    cluster.redis::<()>("set herd:format 2");
    counted.into()
}

#[tokio::test(flavor = "multi_thread")]
async fn a_running_job_of_data_2_goes_on_even_from_a_redis_that_was_full() {
    let cluster = Cluster::start().await;
    let counted = store_old_job(&cluster, "job").await;
    let upgraded = cluster.replica().await;
    cluster.redis::<()>("config set maxmemory 1");
    upgraded.scheduler.settle_all().await.unwrap();
    assert_settled(&cluster, "job");
    cluster.redis::<()>("config set maxmemory 0");
    assert_eq!(cluster.games("job").await, counted);

    let mut worker = cluster.worker("worker");
    assert_eq!(worker.lease(&[], 9).await, None);
    cluster.scheduler.reopen_all().await.unwrap();
    let lease = worker.lease(&[], 9).await.unwrap();
    assert_eq!(lease.first_item..lease.end_item, 2..3);
    assert_eq!(cluster.commit(&lease, 2, drawn("i0i1")).await, 5);
    assert_eq!(worker.lease(&[], 9).await.unwrap().first_item, 4);
    assert_eq!(cluster.games("job").await[2].worker, "worker");
    assert_eq!(cluster.job("job").await.plies_done, 10);
}

/// Leaves a paused job that has yet to be migrated or settled, because its folder could not be written.
async fn unsettled_job(cluster: &Cluster, id: &str, is_old: bool) -> Vec<Item> {
    let counted = if is_old {
        let counted = store_old_job(cluster, id).await;
        cluster.redis::<()>("set herd:format 3");
        counted
    } else {
        cluster.submit(id, "random", 9).await;
        let mut worker = cluster.worker("worker");
        play(cluster, &mut worker, 5, true, |&index| index != 2).await;
        worker.close().await;
        cluster.games(id).await
    };
    let folder = cluster.path(&format!("games/{id}"));
    fs::rename(&folder, cluster.path("away")).unwrap();
    fs::write(&folder, "").unwrap();
    cluster.stop(id, JobState::Paused).await;
    assert!(cluster.scheduler.settle_all().await.is_err());
    fs::remove_file(&folder).unwrap();
    fs::rename(cluster.path("away"), &folder).unwrap();
    counted
}

#[tokio::test(flavor = "multi_thread")]
async fn migrating_and_settling_lose_nothing_to_a_failed_write_a_crash_a_collection_or_a_replica() {
    let cluster = Cluster::start().await;
    let replica = cluster.replica().await;
    for (is_old, crashes) in [(true, true), (true, false), (false, true), (false, false)] {
        for waits in 0.. {
            let id = format!("job-{is_old}-{crashes}-{waits}");
            let counted = unsettled_job(&cluster, &id, is_old).await;
            let (settling, crash) = abortable(cluster.scheduler.settle_all());
            let meanwhile = async {
                collect(&cluster).await;
                if crashes { crash.abort() } else { replica.scheduler.settle_all().await.unwrap() }
            };
            let was_interrupted = interrupt(settling, waits, meanwhile).await.is_some();
            replica.scheduler.settle_all().await.unwrap();
            assert_settled(&cluster, &id);
            collect(&cluster).await;
            assert_eq!(cluster.games(&id).await, counted);
            cluster.storage.delete_jobs(vec![id]).await.unwrap();
            if !was_interrupted {
                break;
            }
        }
    }
}

/// Redis loses its data at that wait of the work. Returns false if the work had ended before.
async fn keeps_objects_while_redis_is_lost(cluster: &Cluster, work: impl Future, waits: u32) -> bool {
    let before = cluster.files();
    let was_interrupted = interrupt(work, waits, async { cluster.redis::<()>("flushall") }).await.is_some();
    assert!(before.iter().all(|file| cluster.files().contains(file)), "at wait {waits}");
    // Numbers follow the clock, and must not recur.
    cluster.pass(1).await;
    was_interrupted
}

#[tokio::test(flavor = "multi_thread")]
async fn a_redis_that_loses_its_data_under_a_writer_takes_no_results_from_the_store() {
    let cluster = Cluster::start().await;
    for is_old in [true, false] {
        for waits in 0.. {
            unsettled_job(&cluster, &format!("job-{is_old}-{waits}"), is_old).await;
            if !keeps_objects_while_redis_is_lost(&cluster, cluster.scheduler.settle_all(), waits).await {
                break;
            }
        }
    }
    for waits in 0.. {
        cluster.submit(&format!("running-{waits}"), "random", 9).await;
        let mut worker = cluster.worker("worker");
        let lease = worker.lease(&[], 9).await.unwrap();
        cluster.commit(&lease, 0, drawn("h2e2")).await;
        let commit = cluster.scheduler.commit(items(&lease, [(1, drawn("h2e2"))]));
        if !keeps_objects_while_redis_is_lost(&cluster, commit, waits).await {
            break;
        }
        worker.close().await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_voided_worker_s_items_are_played_again_by_others_and_a_watcher_starts_over() {
    let cluster = Cluster::start().await;
    cluster.submit("job", "random", 100).await;
    let mut sound = cluster.worker("sound");
    let mut faulty = cluster.worker("faulty");
    play(&cluster, &mut sound, 20, true, |_| true).await;
    play(&cluster, &mut faulty, 20, false, |_| true).await;
    play(&cluster, &mut sound, 10, true, |_| true).await;
    let late = faulty.lease(&[], 1).await.unwrap();
    let (sender, mut receiver) = mpsc::channel(1);
    let scheduler = cluster.scheduler.clone();
    tokio::spawn(async move { scheduler.watch("job", 0, Some(0), false, sender).await });
    let mut watched = Report::new(cluster.job("job").await);
    watched.update(receiver.recv().await.unwrap());
    assert_eq!(watched.total().losses, 40);
    assert!(watched.summary().contains("are unlike the other"), "{}", watched.summary());

    assert_refused(cluster.scheduler.void_worker(&cluster.job("job").await, "absent").await, "has no games");
    for _repeated in 0..2 {
        cluster.scheduler.void_worker(&cluster.job("job").await, "faulty").await.unwrap();
    }
    assert_eq!(cluster.commit(&late, 50, decisive(false)).await, 30);
    assert_eq!(faulty.lease(&[], 9).await, None);
    faulty.close().await;
    // These games are the very same as the voided ones, and must still be told from them.
    play(&cluster, &mut sound, 1, false, |_| true).await;
    for _ in 0..2 {
        play(&cluster, &mut sound, 100, true, |_| true).await;
    }
    while let Some(progress) = receiver.recv().await {
        watched.update(progress);
    }
    assert_eq!((watched.job.state, watched.job.plies_done), (JobState::Done, 100));
    assert_eq!(watched.pairs.pentanomial(), [1, 0, 0, 0, 99]);
    assert_eq!(watched.json(), report(&cluster, "job").await.json());
    let games = cluster.games("job").await;
    assert!(games.len() == 100 && games.iter().all(|item| item.worker == "sound"));
    assert_settled(&cluster, "job");
}

#[tokio::test(flavor = "multi_thread")]
async fn an_sprt_that_a_voided_worker_decided_is_decided_again() {
    let cluster = Cluster::start().await;
    let players = [cluster.player("greedy").await, cluster.player("random").await];
    let spec = short(Job::Match { players, sprt: Some(sprt()), series: None }, 400);
    cluster.scheduler.submit("job", spec, "").await.unwrap();
    let verdict = async || report(&cluster, "job").await.test.unwrap().verdict();
    cluster.play_all(false).await;
    assert_eq!(verdict().await, Some(Hypothesis::H0));
    cluster.scheduler.void_worker(&cluster.job("job").await, "player").await.unwrap();
    assert_eq!(verdict().await, None);
    play(&cluster, &mut cluster.worker("other"), 100, true, |_| true).await;
    assert_eq!((cluster.job("job").await.state, verdict().await), (JobState::Done, Some(Hypothesis::H1)));
}
