//! The contract itself, over real gRPC.

use herd_proto::{Client, rpc, wire::Blob};

use crate::harness::{Desk, Farm, TOKEN};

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
