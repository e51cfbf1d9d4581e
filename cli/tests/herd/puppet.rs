//! A worker's stream with no worker behind it, for tests to play by hand.

use herd_proto::{
    Client,
    wire::{Orders, Poll},
};
use tokio::sync::mpsc;

pub struct Puppet {
    id: String,
    polls: mpsc::Sender<Poll>,
    orders: tonic::Streaming<Orders>,
}

impl Puppet {
    pub async fn join(client: &Client, id: &str) -> Puppet {
        let open = client.call((), |mut rpc, ()| async move {
            let (polls, outgoing) = mpsc::channel(1);
            let orders = rpc.work(tokio_stream::wrappers::ReceiverStream::new(outgoing)).await?;
            Ok(orders.map(|orders| Puppet { id: id.to_owned(), polls, orders }))
        });
        open.await.unwrap()
    }

    pub async fn send(&mut self, mut poll: Poll) -> Orders {
        poll.worker.get_or_insert_default().id = self.id.clone();
        self.polls.send(poll).await.unwrap();
        loop {
            let orders = self.orders.message().await.unwrap().unwrap();
            if !orders.wake {
                return orders;
            }
        }
    }
}
