//! A job's outcomes and games, as streams that take up where they left off when the connection breaks.

use std::{collections::VecDeque, sync::Arc, time::Duration};

use herd_jobs::{Items, JobKind, JobStatus, Progress, Report, StoredGame};
use tonic::Response;

use crate::{
    Client, ClientError, Convert, Incoming, rpc,
    wire::{GamesRequest, WatchRequest},
};

const PAUSE_AFTER_BREAK: Duration = Duration::from_millis(300);

/// A job's outcomes as they are counted.
pub struct Feed<'a> {
    client: &'a Client,
    request: WatchRequest,
    updates: Option<Incoming<Progress>>,
}

impl<'a> Feed<'a> {
    /// `job` is as it was when the items before `from_item` were read. With `pause_on_leave`, the job is paused if
    /// this stream goes.
    pub fn new(client: &'a Client, job: &JobStatus, from_item: u64, pause_on_leave: bool) -> Feed<'a> {
        let voided_workers = Some(job.voided_workers.len() as u32);
        let request = WatchRequest { id: job.id.clone(), from_item, voided_workers, pause_on_leave };
        Feed { client, request, updates: None }
    }

    /// `None` once the job has stopped and all of its unbroken prefix has come.
    pub async fn next(&mut self) -> Result<Option<Progress>, ClientError> {
        loop {
            let updates = match &mut self.updates {
                Some(updates) => updates,
                closed => {
                    let opened = rpc!(self.client, watch, self.request.clone()).await?;
                    closed.insert(Incoming::new(self.client, opened))
                }
            };
            match updates.next().await {
                Ok(Some(progress)) => {
                    if progress.starts_over {
                        self.request.from_item = 0;
                        self.request.voided_workers = Some(progress.job.voided_workers.len() as u32);
                    }
                    self.request.from_item +=
                        progress.outcomes.len() as u64 / progress.job.spec.games_per_item();
                    return Ok(Some(progress));
                }
                Err(ClientError::Away { .. }) => self.updates = None,
                ending => return ending,
            }
            tokio::time::sleep(PAUSE_AFTER_BREAK).await;
        }
    }
}

impl Client {
    /// Reads what has been counted since the report's last update.
    pub async fn catch_up(&self, report: &mut Report) -> Result<(), ClientError> {
        let mut feed = Feed::new(self, &report.job, report.items_read, false);
        while let Some(progress) = feed.next().await? {
            let is_caught_up = !progress.more;
            report.update(progress);
            if is_caught_up {
                break;
            }
        }
        Ok(())
    }
}

/// A job's games in full, in order.
pub struct Games {
    client: Client,
    job: Arc<JobStatus>,
    /// For the games that have yet to come.
    request: GamesRequest,
    batches: Incoming<Items>,
    waiting: VecDeque<StoredGame>,
    found: u64,
    /// It is an error to find fewer.
    counted: u64,
}

impl Games {
    /// A match gives the games that its report counts. Any other job gives all that finished.
    pub async fn all(client: &Client, report: &Report) -> Result<Games, ClientError> {
        let to_item = if report.is_match() { report.pairs.len() } else { report.job.spec.items };
        let games = Games::open(client, &report.job, 0, to_item).await?;
        Ok(Games { counted: report.total().games(), ..games })
    }

    /// The game with this number, from 0, if it has been played.
    pub async fn one(
        client: &Client,
        job: &JobStatus,
        number: u64,
    ) -> Result<Option<StoredGame>, ClientError> {
        let item = number / job.spec.games_per_item();
        let mut games = Games::open(client, job, item, item.saturating_add(1)).await?;
        while let Some(game) = games.next().await? {
            if game.number == number {
                return Ok(Some(game));
            }
        }
        Ok(None)
    }

    async fn open(
        client: &Client,
        job: &JobStatus,
        from_item: u64,
        to_item: u64,
    ) -> Result<Games, ClientError> {
        if job.spec.kind() == JobKind::Rollout {
            return Err(ClientError::NoGames(job.id.clone()));
        }
        let request = GamesRequest { id: job.id.clone(), from_item, to_item };
        Ok(Games {
            batches: Incoming::new(client, rpc!(client, read_games, request.clone()).await?),
            request,
            client: client.clone(),
            job: Arc::new(job.clone()),
            waiting: VecDeque::new(),
            found: 0,
            counted: 0,
        })
    }

    pub async fn next(&mut self) -> Result<Option<StoredGame>, ClientError> {
        loop {
            if let Some(game) = self.waiting.pop_front() {
                self.found += 1;
                return Ok(Some(game));
            }
            let Some(batch) = self.next_batch().await? else {
                if self.found < self.counted {
                    let job = self.job.id.clone();
                    return Err(ClientError::MissingGames { job, found: self.found, counted: self.counted });
                }
                return Ok(None);
            };
            for item in batch.items {
                let numbered = (item.index * self.job.spec.games_per_item()..).zip(item.games);
                self.waiting.extend(numbered.map(|(number, played)| StoredGame {
                    job: self.job.clone(),
                    number,
                    played,
                }));
                self.request.from_item = item.index + 1;
            }
        }
    }

    async fn next_batch(&mut self) -> Result<Option<Items>, ClientError> {
        match self.batches.next().await {
            Err(ClientError::Away { .. }) => {}
            batch => return batch,
        }
        // The first batch is part of the call, so that a stream that always breaks uses up the client's patience.
        let reopening = self.client.call(self.request.clone(), |mut rpc, request| async move {
            let mut batches = rpc.read_games(request).await?.into_inner();
            Ok(Response::new((batches.message().await?, batches)))
        });
        let (batch, batches) = reopening.await?;
        self.batches = Incoming::new(&self.client, batches);
        Ok(batch.map(Items::from_wire).transpose()?)
    }
}
