//! Names, their writers, tags and curves.

use herd_jobs::{BlobHash, Sample};

use crate::harness::{Cluster, WRITER, assert_refused, checkpoint};

#[tokio::test(flavor = "multi_thread")]
async fn a_name_has_one_writer_and_passes_on_only_when_its_claim_has_expired() {
    let cluster = Cluster::start().await;
    let registry = &cluster.registry;
    let published = cluster.try_publish("m", 1, "weights").await.unwrap();
    cluster.save_state("m", "state").await;
    cluster.pass(9).await;
    assert_refused(registry.claim("m", "second", true).await, "another run is writing");
    cluster.pass(1).await;
    assert_refused(registry.claim("m", "second", false).await, "never overwritten");

    let grant = registry.claim("m", "second", true).await.unwrap();
    assert_eq!(grant.latest, Some(published.clone()));
    assert_eq!(grant.state.unwrap().hash, BlobHash::of(b"state"));
    assert_refused(registry.publish(&checkpoint("m", 2, published.hash), WRITER, &[]).await, "taken over");
    registry.release("m", WRITER).await.unwrap();
    assert!(cluster.loops.run("m", 0).await.unwrap().training, "only its writer can release a name");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_name_that_is_released_unused_leaves_nothing() {
    let cluster = Cluster::start().await;
    let new = cluster.keys();
    cluster.registry.claim("m", WRITER, false).await.unwrap();
    cluster.registry.record("m", WRITER, &[Sample::default()]).await.unwrap();
    cluster.registry.release("m", WRITER).await.unwrap();
    assert_eq!(cluster.keys(), new);
}

#[tokio::test(flavor = "multi_thread")]
async fn steps_only_rise_and_a_checkpoint_needs_its_blob() {
    let cluster = Cluster::start().await;
    cluster.try_publish("m", 5, "weights").await.unwrap();
    cluster.try_publish("m", 5, "weights").await.unwrap();
    assert_refused(cluster.try_publish("m", 5, "others").await, "already has that step");
    assert_refused(cluster.try_publish("m", 4, "weights").await, "already has that step");
    let absent = checkpoint("m", 6, BlobHash::of(b"never uploaded"));
    assert_refused(cluster.registry.publish(&absent, WRITER, &[]).await, "has no object");
    assert_eq!(cluster.steps("m").await, [5]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_checkpoint_is_found_by_tag_step_or_hash_and_tags_move_and_go() {
    let cluster = Cluster::start().await;
    let registry = &cluster.registry;
    cluster.publish("m", 1..=3).await;
    let step = async |text: &str| registry.resolve(&text.into()).await.map(|model| model.step);
    registry.set_tag(&"m@1".into(), "good").await.unwrap();
    assert_eq!(step("m@good").await.unwrap(), 1);
    registry.set_tag(&format!("m@{:.20}", BlobHash::of(b"m@2")).as_str().into(), "good").await.unwrap();
    assert_eq!(step("m@good").await.unwrap(), 2);
    assert_eq!(step("m").await.unwrap(), 3);

    for reserved in ["latest", "12", "abcdef12"] {
        assert_refused(registry.set_tag(&"m@1".into(), reserved).await, "as a tag");
        assert_refused(registry.remove_tag("m", reserved).await, "as a tag");
    }
    registry.remove_tag("m", "good").await.unwrap();
    assert_refused(step("m@good").await, "it has the tags latest, and 3 checkpoints");
    assert_refused(step("n").await, "no model named n");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_long_curve_is_thinned_and_a_resumed_run_replaces_its_end() {
    let cluster = Cluster::start().await;
    let registry = &cluster.registry;
    registry.claim("m", WRITER, false).await.unwrap();
    let samples: Vec<_> = (1..=3000).map(|step| Sample { step, ..Sample::default() }).collect();
    for some in samples.chunks(1000) {
        registry.record("m", WRITER, some).await.unwrap();
    }
    let kept = registry.samples("m").await.unwrap();
    assert!((1000..=2000).contains(&kept.len()));
    assert_eq!([kept.first(), kept.last()], [samples.first(), samples.last()]);
    registry.record("m", WRITER, &samples[99..100]).await.unwrap();
    assert_eq!(registry.samples("m").await.unwrap().last().unwrap().step, 100);
}
