//! The service's methods, in the domain's types. Each is repeated while the cluster is away.

use std::{marker::PhantomData, time::Duration};

use herd_checkpoint::Config;
use herd_jobs::{
    Answer, BlobHash, Book, Grant, Items, JobAction, JobSpec, JobStatus, Loop, Model, ModelInfo, ModelRef,
    Opening, Opinion, Orders, Player, Poll, Question, Rollouts, Run, Sample, TrainingState, Worker,
};
use herd_rules::Referee;
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;
use tonic::{Response, Status, Streaming};

use crate::{Client, ClientError, Convert, Message, rpc, wire};

type Result<T> = std::result::Result<T, ClientError>;

/// In one call.
const MOST_SAMPLES: usize = 1000;

/// A stream from the orchestrator.
pub struct Incoming<T: Message> {
    client: Client,
    messages: Streaming<T::Wire>,
    item: PhantomData<fn() -> T>,
}

impl<T: Message> Incoming<T> {
    pub(crate) fn new(client: &Client, messages: Streaming<T::Wire>) -> Incoming<T> {
        Incoming { client: client.clone(), messages, item: PhantomData }
    }

    /// `None` at the end. Nothing is lost if the future is dropped.
    pub async fn next(&mut self) -> Result<Option<T>> {
        let message = self.messages.message().await.map_err(|status| self.client.error(status))?;
        Ok(message.map(T::from_wire).transpose()?)
    }

    async fn all(mut self) -> Result<Vec<T>> {
        let mut all = Vec::new();
        while let Some(next) = self.next().await? {
            all.push(next);
        }
        Ok(all)
    }
}

/// Dropping it tells the orchestrator to take back the worker's leases.
pub struct PollSender(mpsc::Sender<wire::Poll>);

impl PollSender {
    /// If the stream has broken, its [`Incoming`] says why.
    pub async fn send(&self, poll: &Poll) {
        let _ = self.0.send(poll.to_wire()).await;
    }
}

/// One of those who may write a model's name. A claim on the name tells them apart by `id`.
#[derive(Clone)]
pub struct Writer {
    pub name: String,
    pub id: String,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Claim {
    /// Takes a new name, or keeps one, for ten seconds.
    Hold,
    /// Also takes over a name with checkpoints or a state, once its writer has gone silent.
    Resume,
    Release,
}

/// Jobs.
impl Client {
    /// `request` says what was asked for. A job that has this id is joined, if it was asked for alike.
    pub async fn submit(&self, id: &str, spec: &JobSpec, request: &str) -> Result<JobStatus> {
        let submission = wire::Submission { id: id.into(), spec: spec.to_wire(), request: request.into() };
        Ok(Convert::from_wire(rpc!(self, submit, submission).await?)?)
    }

    pub async fn job(&self, id: &str) -> Result<JobStatus> {
        Ok(Convert::from_wire(rpc!(self, get_job, wire::JobId { id: id.into() }).await?)?)
    }

    /// The oldest first.
    pub async fn jobs(&self) -> Result<Vec<JobStatus>> {
        Incoming::new(self, rpc!(self, list_jobs, wire::Empty {}).await?).all().await
    }

    pub async fn change_job(&self, id: &str, action: JobAction) -> Result<()> {
        rpc!(self, change_job, wire::JobChange { id: id.into(), action: action.to_wire() }).await.map(drop)
    }

    /// Has other workers play again what this one has played of the job.
    pub async fn void_worker(&self, id: &str, worker: &str) -> Result<()> {
        rpc!(self, void_worker, wire::Voiding { id: id.into(), worker: worker.into() }).await.map(drop)
    }

    /// Lets the job lease `allowed_items` in all. Pairs by a checkpoint before `oldest_step` are dropped.
    pub async fn take_rollouts(&self, id: &str, allowed_items: u64, oldest_step: u64) -> Result<Rollouts> {
        let request = wire::RolloutRequest { id: id.into(), allowed_items, oldest_step };
        Ok(Convert::from_wire(rpc!(self, take_rollouts, request).await?)?)
    }

    /// Has a worker choose one move, ahead of its jobs.
    pub async fn ask(&self, player: Player, game: &Referee) -> Result<Opinion> {
        let question = Question {
            id: 0,
            game: game.start().game(),
            player,
            position: Opening::new(game.start(), game.moves()),
            seed: rand::random(),
            referee: game.rules().referee(game.start().game()).into(),
        };
        let question: wire::Question = question.to_wire();
        let answer = Answer::from_wire(rpc!(self, ask, question).await?)?;
        let opinion = answer.opinion.map_err(ClientError::NoMove)?;
        for named in opinion.candidates.iter().map(|candidate| candidate.legal).chain([opinion.chosen]) {
            game.board().check(named).map_err(|cause| ClientError::NoMove(cause.to_string()))?;
        }
        Ok(opinion)
    }

    pub async fn upload_book(&self, book: &Book) -> Result<BlobHash> {
        self.upload(book.encode().into()).await
    }

    pub async fn download_book(&self, hash: BlobHash) -> Result<Book> {
        Ok(Book::decode(&self.download(hash).await?)?)
    }

    /// Deletes stored objects that nothing names, unless they are younger. Returns their number and bytes.
    pub async fn collect(&self, grace: Duration) -> Result<(u64, u64)> {
        let collected = rpc!(self, collect, wire::Collection { grace_seconds: grace.as_secs() }).await?;
        Ok((collected.objects, collected.bytes))
    }
}

/// The registry.
impl Client {
    pub async fn models(&self) -> Result<Vec<Model>> {
        Ok(Convert::from_wire(rpc!(self, list_models, wire::Empty {}).await?.models)?)
    }

    pub async fn resolve(&self, model: &ModelRef) -> Result<ModelInfo> {
        Ok(Convert::from_wire(rpc!(self, resolve, wire::Reference { text: model.to_wire() }).await?)?)
    }

    /// Fetches only the start of the checkpoint. `None` for a user's own weights, which Herd never opens.
    pub async fn config(&self, model: &ModelInfo) -> Result<Option<Config>> {
        if model.known_family().is_none() {
            return Ok(None);
        }
        let read = self.call(model.hash, |mut rpc, hash| async move {
            let mut chunks = rpc.download(wire::Blob { hash: hash.to_wire() }).await?.into_inner();
            let mut start = Vec::new();
            let mut config = None;
            while config.is_none()
                && let Some(chunk) = chunks.message().await?
            {
                start.extend_from_slice(&chunk.data);
                config = Config::from_bundle_start(&start);
            }
            let damaged = || {
                Status::data_loss(format!(
                    "the stored checkpoint {hash} has no header that this Herd can read"
                ))
            };
            config.and_then(|config| config.ok()).map(Response::new).ok_or_else(damaged)
        });
        read.await.map(Some)
    }

    pub async fn set_tag(&self, model: &ModelRef, tag: &str) -> Result<()> {
        rpc!(self, set_tag, wire::Tag { model: model.to_wire(), tag: tag.into(), remove: false })
            .await
            .map(drop)
    }

    pub async fn claim(&self, writer: &Writer, claim: Claim) -> Result<Grant> {
        let Writer { name, id: writer } = writer.clone();
        let claim =
            wire::Claim { name, writer, release: claim == Claim::Release, resume: claim == Claim::Resume };
        Ok(Convert::from_wire(rpc!(self, claim_name, claim).await?)?)
    }

    /// Moves `latest` and `tags` to the checkpoint. Unless `keep` is 0, older checkpoints beyond it are deleted.
    pub async fn publish(
        &self,
        writer: &Writer,
        model: &ModelInfo,
        tags: Vec<String>,
        keep: u32,
    ) -> Result<()> {
        let publication = wire::Publication { model: model.to_wire(), writer: writer.id.clone(), tags, keep };
        rpc!(self, publish, publication).await.map(drop)
    }

    pub async fn save_state(&self, writer: &Writer, state: TrainingState) -> Result<()> {
        let Writer { name, id: writer } = writer.clone();
        rpc!(self, save_state, wire::StateChange { name, writer, state: state.to_wire() }).await.map(drop)
    }

    /// The samples' steps must rise. Those that the run has from the first one's step onwards are replaced.
    pub async fn record(&self, writer: &Writer, samples: &[Sample]) -> Result<()> {
        for samples in samples.chunks(MOST_SAMPLES) {
            let Writer { name, id: writer } = writer.clone();
            let samples = samples.iter().map(Convert::to_wire).collect();
            rpc!(self, record, wire::Recording { name, writer, samples }).await?;
        }
        Ok(())
    }

    pub async fn set_loop(&self, settings: &Loop) -> Result<()> {
        let settings: wire::Loop = settings.to_wire();
        rpc!(self, set_loop, settings).await.map(drop)
    }

    /// It may have only the first rounds. [`Client::update_run`] fetches the rest.
    pub async fn run(&self, name: &str) -> Result<Run> {
        Ok(Convert::from_wire(rpc!(self, get_run, wire::Reference { text: name.into() }).await?)?)
    }

    /// Brings all but the samples up to date, and fetches only the rounds that `run` lacks.
    pub async fn update_run(&self, name: &str, run: &mut Run) -> Result<()> {
        loop {
            // The last round that is known is fetched again, to see whether Redis has lost rounds since.
            let skip = run.ended_rounds().len().saturating_sub(1);
            let request = wire::RoundsRequest { name: name.to_owned(), skip: skip as u32 };
            let mut newer = Run::from_wire(rpc!(self, get_rounds, request).await?)?;
            if run.ended_rounds().last().is_some_and(|known| newer.rounds.first() != Some(known)) {
                run.rounds.clear();
                continue;
            }
            let Run { mut rounds, samples, .. } = std::mem::take(run);
            rounds.truncate(skip);
            rounds.append(&mut newer.rounds);
            *run = Run { rounds, samples, ..newer };
            if !run.more_rounds {
                return Ok(());
            }
        }
    }
}

/// Workers.
impl Client {
    pub async fn workers(&self) -> Result<Vec<Worker>> {
        Incoming::new(self, rpc!(self, list_workers, wire::Empty {}).await?).all().await
    }

    /// Opens a worker's one stream.
    pub async fn work(&self) -> Result<(PollSender, Incoming<Orders>)> {
        let open = self.call((), |mut rpc, ()| async move {
            let (sender, receiver) = mpsc::channel(1);
            Ok(rpc.work(ReceiverStream::new(receiver)).await?.map(|orders| (sender, orders)))
        });
        let (sender, orders) = open.await?;
        Ok((PollSender(sender), Incoming::new(self, orders)))
    }

    pub async fn commit(&self, items: &Items) -> Result<()> {
        let items: wire::Items = items.to_wire();
        rpc!(self, commit, items).await.map(drop)
    }

    pub async fn reply(&self, answer: &Answer) -> Result<()> {
        let answer: wire::Answer = answer.to_wire();
        rpc!(self, reply, answer).await.map(drop)
    }
}
