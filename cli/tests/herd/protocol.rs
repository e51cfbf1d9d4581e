//! Workers that repeat themselves, come late or get games wrong, played by hand over real gRPC.

use herd_proto::{
    Client, rpc,
    wire::{Blob, Items},
};
use herd_rules::{Ending, Side, Verdict};

use crate::{
    harness::{Desk, Farm, TOKEN, moves_of},
    puppet::{Puppet, pair},
};

#[tokio::test(flavor = "multi_thread")]
async fn each_item_counts_once_and_only_under_its_lease() {
    let farm = Farm::new(Desk::new());
    let (desk, client, drawn) =
        (&farm.desk, Client::new(&farm.address, TOKEN).unwrap(), Verdict::draw(Ending::MaxPlies));
    desk.run("match random random --games 6 --max-plies 1 --detach --id job").ok();
    let commit = async |items: Items| {
        rpc!(client, commit, items).await.map(|_| desk.job("job")["games_finished"].as_u64().unwrap())
    };

    let mut first = Puppet::join(&client, "first").await;
    let lease = first.poll(&[], 2).await.lease.unwrap();
    assert_eq!((lease.first_item, lease.end_item), (0, 2));
    for (items, cause) in [
        (pair(&lease, 0, "a0a5", drawn), "a0a5 is not legal"),
        (
            pair(&lease, 0, "h2e2", Verdict::loss_for(Side::Second, Ending::Checkmate)),
            "does not end 1-0 by checkmate",
        ),
        (pair(&lease, 3, "h2e2", drawn), "not a whole item"),
    ] {
        assert!(commit(items).await.unwrap_err().to_string().contains(cause));
    }
    assert_eq!(commit(pair(&lease, 2, "h2e2", drawn)).await.unwrap(), 0, "an item outside the lease");
    assert_eq!(commit(pair(&lease, 1, "h2e2", drawn)).await.unwrap(), 2);
    assert_eq!(commit(pair(&lease, 1, "b2e2", drawn)).await.unwrap(), 2, "a second result for one item");
    assert_eq!(desk.json("report job")["games"], 0, "a rating reads only the unbroken prefix");

    // Handed back by no longer being listed. Only its uncounted item goes to the next worker.
    first.poll(&[], 0).await;
    let mut second = Puppet::join(&client, "second").await;
    let again = second.poll(&[], 9).await.lease.unwrap();
    assert_eq!((again.first_item, again.end_item), (0, 1));
    assert_eq!(commit(pair(&lease, 0, "a0a1", drawn)).await.unwrap(), 2, "a lease that has ended");
    assert_eq!(first.poll(&[lease.id], 0).await.revoked, [lease.id]);

    let last = second.poll(&[again.id], 9).await.lease.unwrap();
    let mut mixed = pair(&again, 0, "c3c4", drawn);
    mixed.items.extend([pair(&lease, 1, "i0i1", drawn).items, pair(&last, 2, "g3g4", drawn).items].concat());
    assert_eq!(commit(mixed).await.unwrap(), 6);
    desk.run("report job --pgn job.pgn").ok();
    assert_eq!(
        format!("{:?}", moves_of(&desk.games("job.pgn")).concat()),
        "[c3c4, c3c4, h2e2, h2e2, g3g4, g3g4]"
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn items_that_a_live_worker_sits_on_go_to_another() {
    let farm = Farm::new(Desk::new());
    farm.desk.run("match random random --games 20 --detach --id job").ok();
    let mut sitter = Puppet::join(&Client::new(&farm.address, TOKEN).unwrap(), "sitter").await;
    let lease = sitter.poll(&[], 1).await.lease.unwrap();
    let _worker = farm.worker("");
    for _ in 0..150 {
        if !sitter.poll(&[lease.id], 0).await.revoked.is_empty() {
            break;
        }
        tokio::time::sleep(std::time::Duration::from_secs(1)).await;
    }
    assert_eq!(farm.desk.json("report job")["games"], 20);
    assert!(!farm.orchestrator.stderr().contains("gone silent"));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_blob_larger_than_a_message_arrives_whole_and_damage_is_noticed() {
    let farm = Farm::new(Desk::new());
    let client = Client::new(&farm.address, TOKEN).unwrap();
    let blob: Vec<u8> = (0..20_000_003u32).map(|index| (index % 251) as u8).collect();
    let hash = client.upload(blob.clone().into()).await.unwrap();
    assert!(client.download(hash).await.unwrap() == blob);
    farm.desk.write(&format!("store/blobs/{hash}"), &blob[1..]);
    assert!(client.download(hash).await.unwrap_err().to_string().contains("damaged"));
    assert!(
        rpc!(client, download, Blob { hash: "../redis.log".into() })
            .await
            .unwrap_err()
            .to_string()
            .contains("hexadecimal")
    );
}

#[test]
fn the_contract_names_the_protocol_that_is_spoken() {
    let header = format!("`{}: {}`", herd_proto::PROTOCOL_HEADER, herd_proto::PROTOCOL);
    assert!(include_str!("../../../proto/herd.proto").contains(&header), "herd.proto lacks {header}");
}
