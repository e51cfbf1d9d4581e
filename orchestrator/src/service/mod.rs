//! The gRPC service. It turns wire types into the domain's, calls the part whose job it is, and turns the answer back.

mod access;
mod listener;

use std::time::Duration;

pub use access::Tokens;
use futures::{FutureExt, StreamExt, TryStreamExt, future, stream::BoxStream};
use herd_jobs::{JobAction, JobSpec, JobState, ModelInfo, ModelRef, Run};
use herd_proto::{
    Convert, DESCRIPTORS, MAX_MESSAGE_BYTES, Message,
    wire::{
        self, Empty,
        herd_server::{Herd, HerdServer},
    },
};
use herd_rules::Rules;
pub use listener::{Listener, Tls};
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;
use tonic::{Request, Response, Status, Streaming, service::Routes};
use tonic_health::server::HealthReporter;

use crate::{
    Error, Orchestrator, Scheduler,
    error::{invalid, require},
};

const MAX_POLL_BYTES: usize = 1 << 20;

type Reply<T> = Result<Response<T>, Status>;
type Outgoing<T> = BoxStream<'static, Result<T, Status>>;

/// Herd's own service, with gRPC's standard ones for health and reflection.
pub(crate) fn routes(orchestrator: Orchestrator, tokens: Tokens) -> (HealthReporter, axum::Router) {
    let (reporter, health) = tonic_health::server::health_reporter();
    let reflection = tonic_reflection::server::Builder::configure()
        .register_encoded_file_descriptor_set(DESCRIPTORS)
        .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
        .build_v1()
        .expect("the descriptors were made by the build");
    let routes = Routes::new(HerdServer::new(orchestrator).max_decoding_message_size(MAX_MESSAGE_BYTES))
        .add_service(health)
        .add_service(reflection);
    (reporter, routes.into_axum_router().layer(axum::middleware::from_fn_with_state(tokens, access::guard)))
}

impl From<Error> for Status {
    fn from(error: Error) -> Status {
        let message = error.to_string();
        match error {
            Error::Invalid(_) => Status::invalid_argument(message),
            Error::NotFound(_) => Status::not_found(message),
            Error::Conflict(_) => Status::failed_precondition(message),
            Error::Damaged(_) => Status::data_loss(message),
            Error::Store(cause) if matches!(*cause, object_store::Error::NotFound { .. }) => {
                Status::data_loss(message)
            }
            // Callers retry these, so work goes on once Redis is back or the disk has room.
            Error::Redis(_) | Error::Store(_) | Error::Connection(_) | Error::Retry | Error::Stopping => {
                Status::unavailable(message)
            }
            Error::Full(_) => Status::resource_exhausted(message),
        }
    }
}

fn typed<T: Convert<W>, W>(wire: W) -> Result<T, Error> {
    T::from_wire(wire).map_err(invalid)
}

fn reply<T: Convert<W>, W>(result: Result<T, Error>) -> Reply<W> {
    Ok(Response::new(result?.to_wire()))
}

fn done(result: Result<(), Error>) -> Reply<Empty> {
    Ok(result.map(|()| Response::new(Empty {}))?)
}

fn listing<T: Message + Send + 'static>(result: Result<Vec<T>, Error>) -> Reply<Outgoing<T::Wire>> {
    Ok(Response::new(futures::stream::iter(result?).map(|item| Ok(item.to_wire())).boxed()))
}

/// Streams what `send` puts out. Shutdown ends the stream with an error, so that it is never taken for whole.
fn streamed<T: Message + Send + 'static, F: Future<Output = Result<(), Error>> + Send + 'static>(
    orchestrator: &Orchestrator,
    send: impl FnOnce(Scheduler, mpsc::Sender<T>) -> F,
) -> Reply<Outgoing<T::Wire>> {
    let (sender, receiver) = mpsc::channel(2);
    let sending = send(orchestrator.scheduler.clone(), sender);
    let task = tokio::spawn(orchestrator.shutdown.clone().run_until_cancelled_owned(sending));
    let failure = task.map(|ended| ended.ok().flatten().unwrap_or(Err(Error::Stopping)).err());
    let failure = failure.into_stream().filter_map(future::ready).map(|error| Err(error.into()));
    Ok(Response::new(ReceiverStream::new(receiver).map(|item| Ok(item.to_wire())).chain(failure).boxed()))
}

#[tonic::async_trait]
impl Herd for Orchestrator {
    type DownloadStream = Outgoing<wire::Chunk>;
    type ListJobsStream = Outgoing<wire::Job>;
    type WatchStream = Outgoing<wire::Progress>;
    type ReadGamesStream = Outgoing<wire::Items>;
    type WorkStream = Outgoing<wire::Orders>;
    type ListWorkersStream = Outgoing<wire::Worker>;

    async fn upload(&self, request: Request<Streaming<wire::Chunk>>) -> Reply<Empty> {
        let mut chunks = request.into_inner().map_err(|status| Error::Connection(status.message().into()));
        let first = chunks.try_next().await?.unwrap_or_default();
        let pieces = futures::stream::iter([Ok(first.data)]).chain(chunks.map_ok(|chunk| chunk.data));
        done(self.blobs.upload(typed(first.hash)?, pieces.boxed()).await)
    }

    async fn download(&self, request: Request<wire::Blob>) -> Reply<Self::DownloadStream> {
        let pieces = self.blobs.download(typed(request.into_inner().hash)?).await?;
        Ok(Response::new(pieces.map(|data| Ok(wire::Chunk { hash: String::new(), data: data? })).boxed()))
    }

    async fn claim_name(&self, request: Request<wire::Claim>) -> Reply<wire::Grant> {
        let wire::Claim { name, writer, release, resume } = request.into_inner();
        if release {
            self.registry.release(&name, &writer).await?;
            return Ok(Response::new(wire::Grant::default()));
        }
        reply(self.registry.claim(&name, &writer, resume).await)
    }

    async fn publish(&self, request: Request<wire::Publication>) -> Reply<Empty> {
        let wire::Publication { model, writer, tags, keep } = request.into_inner();
        let model: ModelInfo = typed(model)?;
        self.registry.publish(&model, &writer, &tags).await?;
        done(self.storage.prune(&model.name, keep, model.expendable).await)
    }

    async fn save_state(&self, request: Request<wire::StateChange>) -> Reply<Empty> {
        let wire::StateChange { name, writer, state } = request.into_inner();
        done(self.registry.save_state(&name, &writer, typed(state)?).await)
    }

    async fn record(&self, request: Request<wire::Recording>) -> Reply<Empty> {
        let wire::Recording { name, writer, samples } = request.into_inner();
        done(self.registry.record(&name, &writer, &typed::<Vec<_>, _>(samples)?).await)
    }

    async fn resolve(&self, request: Request<wire::Reference>) -> Reply<wire::ModelInfo> {
        reply(self.registry.resolve(&typed(request.into_inner().text)?).await)
    }

    async fn set_tag(&self, request: Request<wire::Tag>) -> Reply<Empty> {
        let wire::Tag { model, tag, remove } = request.into_inner();
        let model: ModelRef = typed(model)?;
        done(if remove {
            self.registry.remove_tag(&model.name, &tag).await
        } else {
            self.registry.set_tag(&model, &tag).await
        })
    }

    async fn list_models(&self, _: Request<Empty>) -> Reply<wire::Models> {
        Ok(Response::new(wire::Models { models: self.registry.models().await?.to_wire() }))
    }

    async fn get_run(&self, request: Request<wire::Reference>) -> Reply<wire::Run> {
        let name = request.into_inner().text;
        let run = self.loops.run(&name, 0).await?;
        // After the checkpoints, because a state is stored before the checkpoint of its step.
        let state = self.registry.training_state(&name).await?;
        reply(self.registry.samples(&name).await.map(|samples| Run { samples, state, ..run }))
    }

    async fn get_rounds(&self, request: Request<wire::RoundsRequest>) -> Reply<wire::Run> {
        let wire::RoundsRequest { name, skip } = request.into_inner();
        reply(self.loops.run(&name, skip as usize).await)
    }

    async fn set_loop(&self, request: Request<wire::Loop>) -> Reply<Empty> {
        done(self.loops.set(typed(request.into_inner())?).await)
    }

    async fn collect(&self, request: Request<wire::Collection>) -> Reply<wire::Collected> {
        reply(self.storage.collect_all(Duration::from_secs(request.get_ref().grace_seconds)).await)
    }

    async fn delete_model(&self, request: Request<wire::DeletionRequest>) -> Reply<wire::ModelDeletion> {
        let wire::DeletionRequest { name, tag, confirmed } = request.into_inner();
        reply(self.storage.delete_model(&name, tag.as_deref(), typed(confirmed)?).await)
    }

    async fn delete_jobs(&self, request: Request<wire::JobIds>) -> Reply<wire::Freed> {
        Ok(Response::new(wire::Freed { bytes: self.storage.delete_jobs(request.into_inner().ids).await? }))
    }

    async fn get_usage(&self, _: Request<Empty>) -> Reply<wire::DiskUsage> {
        reply(self.storage.usage().await)
    }

    async fn submit(&self, request: Request<wire::Submission>) -> Reply<wire::Job> {
        let wire::Submission { id, spec, request } = request.into_inner();
        let mut spec: JobSpec = typed(spec)?;
        if spec.referee.is_empty() {
            spec.referee = Rules::default().referee(spec.game).into();
        }
        reply(self.scheduler.submit(&id, spec, &request).await)
    }

    async fn get_job(&self, request: Request<wire::JobId>) -> Reply<wire::Job> {
        reply(self.scheduler.job(&request.get_ref().id).await)
    }

    async fn list_jobs(&self, _: Request<Empty>) -> Reply<Self::ListJobsStream> {
        listing(self.scheduler.jobs().await)
    }

    async fn change_job(&self, request: Request<wire::JobChange>) -> Reply<Empty> {
        let wire::JobChange { id, action } = request.into_inner();
        let job = self.scheduler.job(&id).await?;
        done(match typed::<JobAction, _>(action)? {
            JobAction::Cancel => self.scheduler.stop(&job, JobState::Cancelled, "").await,
            JobAction::Resume => self.scheduler.resume(&job).await,
            JobAction::Delete => self.scheduler.delete_stopped(&job).await.map(drop),
        })
    }

    async fn void_worker(&self, request: Request<wire::Voiding>) -> Reply<Empty> {
        let wire::Voiding { id, worker } = request.into_inner();
        done(self.scheduler.void_worker(&self.scheduler.job(&id).await?, &worker).await)
    }

    async fn watch(&self, request: Request<wire::WatchRequest>) -> Reply<Self::WatchStream> {
        let wire::WatchRequest { id, from_item, voided_workers, pause_on_leave } = request.into_inner();
        streamed(self, |scheduler, sender| async move {
            scheduler.watch(&id, from_item, voided_workers, pause_on_leave, sender).await
        })
    }

    async fn read_games(&self, request: Request<wire::GamesRequest>) -> Reply<Self::ReadGamesStream> {
        let wire::GamesRequest { id, from_item, to_item } = request.into_inner();
        streamed(self, |scheduler, sender| async move {
            scheduler.read_games(&id, from_item..to_item, sender).await
        })
    }

    async fn take_rollouts(&self, request: Request<wire::RolloutRequest>) -> Reply<wire::Rollouts> {
        let wire::RolloutRequest { id, allowed_items, oldest_step } = request.into_inner();
        reply(self.scheduler.take_rollouts(&id, allowed_items, oldest_step).await)
    }

    async fn ask(&self, request: Request<wire::Question>) -> Reply<wire::Answer> {
        let mut question = request.into_inner();
        question.position.get_or_insert_default();
        reply(self.scheduler.ask(typed(question)?).await)
    }

    async fn work(&self, request: Request<Streaming<wire::Poll>>) -> Reply<Self::WorkStream> {
        // A stream that breaks ends like one that is closed.
        let polls = tokio_stream::StreamExt::map_while(request.into_inner(), Result::ok).map(|poll| {
            let is_small = prost::Message::encoded_len(&poll) <= MAX_POLL_BYTES;
            require(is_small, format_args!("a poll may have at most {} MiB", MAX_POLL_BYTES >> 20))?;
            typed(poll)
        });
        let polls = polls.boxed();
        streamed(self, |scheduler, sender| async move { scheduler.serve_worker(polls, sender).await })
    }

    async fn commit(&self, request: Request<wire::Items>) -> Reply<Empty> {
        done(self.scheduler.commit(typed(request.into_inner())?).await)
    }

    async fn reply(&self, request: Request<wire::Answer>) -> Reply<Empty> {
        done(self.scheduler.reply(&typed(request.into_inner())?).await)
    }

    async fn list_workers(&self, _: Request<Empty>) -> Reply<Self::ListWorkersStream> {
        listing(self.scheduler.list_workers().await)
    }
}
