//! What goes by itself, what `herd gc` takes, and what both spare.

use std::{fs, time::Duration};

use herd_jobs::{BlobHash, JobState, ModelInfo, ModelUsage};

use crate::harness::{Cluster, WRITER, assert_refused, checkpoint};

const GRACE: Duration = Duration::from_secs(600);

async fn collect_after(cluster: &Cluster, seconds: u64) {
    cluster.pass(seconds).await;
    cluster.storage.collect_released().await.unwrap();
}

#[tokio::test(flavor = "multi_thread")]
async fn pruning_spares_what_a_tag_an_unfinished_job_or_a_loop_needs() {
    let cluster = Cluster::start().await;
    cluster.publish("m", 1..=6).await;
    cluster.submit("finished", "model:m@4", 1).await;
    cluster.play_all(true).await;
    cluster.registry.set_tag(&"m@1".into(), "keeper").await.unwrap();
    cluster.submit("unfinished", "model:m@2", 1).await;
    cluster.stop("unfinished", JobState::Cancelled).await;
    cluster.loops.set(cluster.loop_of("other", "model:m@3").await).await.unwrap();

    cluster.storage.prune("m", 0, false).await.unwrap();
    assert_eq!(cluster.steps("m").await.len(), 6);
    cluster.storage.prune("m", 1, false).await.unwrap();
    assert_eq!(cluster.steps("m").await, [1, 2, 3, 6]);
    collect_after(&cluster, 4).await;
    assert!(cluster.has("m@4").await, "someone may just have looked it up");
    collect_after(&cluster, 1).await;
    assert!(!cluster.has("m@4").await && !cluster.has("m@5").await && cluster.has("m@2").await);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_default_limit_prunes_only_what_was_published_under_one() {
    let cluster = Cluster::start().await;
    cluster.try_publish("m", 1, "kept").await.unwrap();
    for step in 2..=3 {
        let model = ModelInfo { expendable: true, ..checkpoint("m", step, cluster.upload("weights").await) };
        cluster.registry.publish(&model, WRITER, &[]).await.unwrap();
    }
    cluster.storage.prune("m", 1, true).await.unwrap();
    assert_eq!(cluster.steps("m").await, [1, 3]);
    collect_after(&cluster, 5).await;
    assert!(cluster.has("weights").await, "step 3 has the same weights");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_pruned_checkpoint_that_is_uploaded_again_waits_for_the_call_that_refers_to_it() {
    let cluster = Cluster::start().await;
    cluster.publish("m", 1..=2).await;
    cluster.storage.prune("m", 1, false).await.unwrap();
    cluster.upload("m@1").await;
    collect_after(&cluster, 599).await;
    assert!(cluster.has("m@1").await);
    collect_after(&cluster, 65).await;
    assert!(!cluster.has("m@1").await);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_replaced_state_stays_for_a_backup_of_redis_unless_that_is_private() {
    let mut cluster = Cluster::start().await;
    cluster.registry.claim("m", WRITER, false).await.unwrap();
    cluster.save_state("m", "first").await;
    cluster.save_state("m", "second").await;
    cluster.orchestrator = cluster.orchestrator.clone().with_private_redis();
    cluster.save_state("m", "third").await;
    collect_after(&cluster, 5).await;
    assert!(cluster.has("first").await && !cluster.has("second").await);
    collect_after(&cluster, 600).await;
    assert!(!cluster.has("first").await && cluster.has("third").await);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_collection_takes_what_nothing_refers_to_once_its_grace_is_over() {
    let cluster = Cluster::start().await;
    cluster.publish("m", 1..=2).await;
    cluster.submit("done", "random", 2).await;
    cluster.play_all(true).await;
    cluster.submit("running", "random", 2).await;
    cluster.storage.prune("m", 1, false).await.unwrap();
    let stray = cluster.upload("on its way").await;
    for object in [format!("games/done/{stray}"), format!("games/running/{stray}"), "blobs/notes.txt".into()]
    {
        fs::create_dir_all(cluster.path(&object).parent().unwrap()).unwrap();
        fs::write(cluster.path(&object), "text").unwrap();
    }
    assert_eq!(cluster.storage.collect_all(GRACE).await.unwrap().bytes, "m@1".len() as u64);
    cluster.pass(3600).await;
    assert_eq!(cluster.storage.collect_all(GRACE).await.unwrap().objects, 2);
    assert!(
        cluster.path(&format!("games/running/{stray}")).exists() && cluster.path("blobs/notes.txt").exists()
    );
    assert!(cluster.has("m@2").await);
    assert_eq!(cluster.games("done").await.len(), 2);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_redis_that_has_lost_its_data_does_not_take_the_store_with_it() {
    let cluster = Cluster::start().await;
    cluster.publish("m", 1..=2).await;
    cluster.redis::<()>("flushall");
    collect_after(&cluster, 3600).await;
    assert_refused(cluster.storage.collect_all(Duration::ZERO).await, "another Redis");
    assert_eq!(cluster.files().len(), 2);
}

#[tokio::test(flavor = "multi_thread")]
async fn an_upload_that_does_not_match_its_hash_leaves_nothing() {
    let cluster = Cluster::start().await;
    let pieces = futures::stream::iter([Ok("other bytes".into())]);
    assert_refused(cluster.blobs.upload(BlobHash::of(b"weights"), pieces).await, "does not match");
    assert!(cluster.files().is_empty());
}

#[tokio::test(flavor = "multi_thread")]
async fn usage_accounts_for_every_byte_of_the_store() {
    let cluster = Cluster::start().await;
    cluster.publish("m", 1..=2).await;
    cluster.save_state("m", "state").await;
    cluster.try_publish("copy", 1, "m@1").await.unwrap();
    cluster.submit("job", "model:m", 2).await;
    cluster.play_all(true).await;
    cluster.upload("unused").await;

    let usage = cluster.storage.usage().await.unwrap();
    assert_eq!(usage.bytes, cluster.files().iter().map(|file| file.metadata().unwrap().len()).sum::<u64>());
    assert_eq!(usage.models["m"], ModelUsage { bytes: 11, checkpoints: 2, state_bytes: 5 });
    assert_eq!(usage.models["copy"].bytes, 3);
    assert_eq!(usage.unused_bytes, 6);
    assert_eq!(usage.jobs["job"], usage.bytes - 11 - 6);
}
