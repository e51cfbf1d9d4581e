//! The worker's connection to the orchestrator.

use std::time::Duration;

use futures::future::BoxFuture;
use herd_jobs::{Answer, BlobHash, Items, Orders, Poll};
use herd_proto::{Client, ClientError};
use tokio::sync::mpsc;

use crate::move_service::DEADLINE;

pub(crate) type Call<'a, T> = BoxFuture<'a, Result<T, ClientError>>;

/// All that a worker asks of the orchestrator. A call waits while the orchestrator is away.
pub(crate) trait Link: Send + Sync {
    /// Carries polls and orders on one stream, until that breaks or `polls` closes.
    fn exchange<'a>(&'a self, polls: &'a mut mpsc::Receiver<Poll>, events: &'a LinkEvents) -> Call<'a, ()>;
    fn download(&self, hash: BlobHash) -> Call<'_, Vec<u8>>;
    fn commit(&self, items: Items) -> Call<'_, ()>;
    fn reply(&self, answer: Answer) -> Call<'_, ()>;
}

pub(crate) type LinkEvents = mpsc::UnboundedSender<LinkEvent>;

pub(crate) enum LinkEvent {
    Orders(Box<Orders>),
    /// The stream is new, so any poll that was under way has been lost.
    Connected,
    Broken,
    Refused(ClientError),
}

/// Opens the stream again whenever it breaks. It ends when `polls` closes, which gives back the worker's leases.
pub(crate) async fn keep_open(link: &dyn Link, mut polls: mpsc::Receiver<Poll>, events: LinkEvents) {
    loop {
        match link.exchange(&mut polls, &events).await {
            Ok(()) => return,
            Err(away @ ClientError::Away { .. }) => tracing::warn!("{away}"),
            Err(refusal) => return drop(events.send(LinkEvent::Refused(refusal))),
        }
        let _ = events.send(LinkEvent::Broken);
        tokio::time::sleep(Duration::from_millis(rand::random_range(200..1000))).await;
    }
}

impl Link for Client {
    fn exchange<'a>(&'a self, polls: &'a mut mpsc::Receiver<Poll>, events: &'a LinkEvents) -> Call<'a, ()> {
        Box::pin(async move {
            let (sender, mut orders) = self.work().await?;
            // Only a poll made after this event may go out, or two could be answered at once.
            while polls.try_recv().is_ok() {}
            let _ = events.send(LinkEvent::Connected);
            loop {
                tokio::select! {
                    poll = polls.recv() => match poll {
                        Some(poll) => sender.send(&poll).await,
                        None => break,
                    },
                    next = orders.next() => {
                        let ended = || self.error(tonic::Status::unavailable("the stream has ended"));
                        let _ = events.send(LinkEvent::Orders(Box::new(next?.ok_or_else(ended)?)));
                    }
                }
            }
            drop(sender);
            while let Ok(Some(_)) = orders.next().await {}
            Ok(())
        })
    }

    fn download(&self, hash: BlobHash) -> Call<'_, Vec<u8>> {
        Box::pin(Client::download(self, hash))
    }

    fn commit(&self, items: Items) -> Call<'_, ()> {
        Box::pin(async move { Client::commit(self, &items).await })
    }

    fn reply(&self, answer: Answer) -> Call<'_, ()> {
        Box::pin(async move { Client::reply(&self.with_patience(DEADLINE), &answer).await })
    }
}
