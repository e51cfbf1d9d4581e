use std::{
    error::Error,
    net::IpAddr,
    sync::{Mutex, PoisonError},
    time::{Duration, Instant},
};

use bytes::Bytes;
use herd_jobs::{BlobHash, VERSION};
use tonic::{
    Code, Request, Response, Status,
    metadata::{Ascii, MetadataValue},
    service::{Interceptor, interceptor::InterceptedService},
    transport::{Channel, ClientTlsConfig, Endpoint},
};

use crate::{
    MAX_MESSAGE_BYTES, PROTOCOL, PROTOCOL_HEADER, VERSION_HEADER, WireError,
    wire::{Blob, Chunk, herd_client::HerdClient},
};

pub const CHUNK_BYTES: usize = 1 << 20;
/// Long enough for an orchestrator to restart, short enough for a mistyped address.
const USUAL_PATIENCE: Duration = Duration::from_secs(5);
/// An attempt that has used up all the patience by itself is still repeated for this long.
const LEAST_RETRYING: Duration = Duration::from_secs(1);

/// Twice a minute for the whole process, however many calls are waiting.
fn is_time_to_warn() -> bool {
    static LAST: Mutex<Option<Instant>> = Mutex::new(None);
    let mut last = LAST.lock().unwrap_or_else(PoisonError::into_inner);
    let is_time = last.is_none_or(|last| last.elapsed() >= Duration::from_secs(30));
    if is_time {
        *last = Some(Instant::now());
    }
    is_time
}

#[derive(Debug, thiserror::Error)]
pub enum ClientError {
    #[error("{0:?} is not a cluster's address: write one like http://127.0.0.1:7070")]
    Address(String),
    #[error("HERD_TOKEN may hold only printable ASCII")]
    Token,
    #[error("TLS cannot be set up: {0}. SSL_CERT_FILE names the certificates to trust")]
    Tls(String),
    /// It may pass.
    #[error("the cluster at {address} {}: {cause}", if *.is_full { "has no room" } else { "is not answering" })]
    Away { address: String, cause: String, is_full: bool },
    #[error("{}", .0.message())]
    Refused(Box<Status>),
    #[error("the cluster sent what this Herd cannot read: {0}")]
    Unreadable(#[from] WireError),
    #[error("the store holds only {found} of the {counted} games of job {job}")]
    MissingGames { job: String, found: u64, counted: u64 },
    #[error("job {0} keeps no games: its trainer takes them as they are played")]
    NoGames(String),
    #[error("there is no move: {0}")]
    NoMove(String),
}

impl ClientError {
    pub fn is_not_found(&self) -> bool {
        matches!(self, ClientError::Refused(status) if status.code() == Code::NotFound)
    }

    /// Whether the name is not, or no longer, this writer's.
    pub fn is_name_refused(&self) -> bool {
        matches!(self, ClientError::Refused(status) if status.code() == Code::FailedPrecondition)
    }

    /// Whether what was asked is wrong in itself, whatever the cluster holds.
    pub fn is_invalid(&self) -> bool {
        match self {
            ClientError::Refused(status) => status.code() == Code::InvalidArgument,
            other => matches!(other, ClientError::Address(_)),
        }
    }
}

#[derive(Clone)]
pub struct Credentials(MetadataValue<Ascii>);

impl Interceptor for Credentials {
    fn call(&mut self, mut request: Request<()>) -> Result<Request<()>, Status> {
        request.metadata_mut().insert("authorization", self.0.clone());
        request.metadata_mut().insert(PROTOCOL_HEADER, MetadataValue::from_static(PROTOCOL));
        request.metadata_mut().insert(VERSION_HEADER, MetadataValue::from_static(VERSION));
        Ok(request)
    }
}

pub type Rpc = HerdClient<InterceptedService<Channel, Credentials>>;

fn endpoint(address: &str) -> Result<Endpoint, ClientError> {
    let url = if address.contains("://") { address.to_owned() } else { format!("http://{address}") };
    (Endpoint::from_shared(url).ok())
        .filter(|endpoint| {
            matches!(endpoint.uri().scheme_str(), Some("http" | "https")) && !address.contains('@')
        })
        // Without any password that was typed into it.
        .ok_or_else(|| ClientError::Address(address.rsplit('@').next().unwrap_or_default().to_owned()))
}

/// A connection to an orchestrator that is made on first use, and made again when it breaks.
#[derive(Clone)]
pub struct Client {
    rpc: Rpc,
    address: String,
    patience: Duration,
}

impl Client {
    /// `http://` may be left out. Needs a tokio runtime.
    pub fn new(address: &str, token: &str) -> Result<Client, ClientError> {
        let mut endpoint = endpoint(address)?
            .connect_timeout(Duration::from_secs(5))
            // Without these, a call to a pod that has gone would hang.
            .http2_keep_alive_interval(Duration::from_secs(5))
            .keep_alive_timeout(Duration::from_secs(15));
        if endpoint.uri().scheme_str() == Some("https") {
            let secured = endpoint.tls_config(ClientTlsConfig::new().with_native_roots());
            endpoint =
                secured.map_err(|cause| ClientError::Tls(cause.source().unwrap_or(&cause).to_string()))?;
        }
        let mut bearer: MetadataValue<Ascii> =
            format!("Bearer {token}").parse().map_err(|_| ClientError::Token)?;
        bearer.set_sensitive(true);
        let rpc = HerdClient::with_interceptor(endpoint.connect_lazy(), Credentials(bearer));
        Ok(Client {
            rpc: rpc.max_decoding_message_size(MAX_MESSAGE_BYTES),
            address: address.to_owned(),
            patience: USUAL_PATIENCE,
        })
    }

    /// Whether the address is on this machine.
    pub fn is_loopback(address: &str) -> Result<bool, ClientError> {
        let endpoint = endpoint(address)?;
        let host = endpoint.uri().host().unwrap_or_default().trim_matches(['[', ']']);
        Ok(host == "localhost" || host.parse::<IpAddr>().is_ok_and(|ip| ip.is_loopback()))
    }

    /// The same connection, retrying for this long before it gives up.
    pub fn with_patience(&self, patience: Duration) -> Client {
        Client { patience, ..self.clone() }
    }

    /// Makes a call with a copy of `request`, again and again while the cluster is away.
    pub async fn call<R: Clone, T, F>(&self, request: R, call: impl Fn(Rpc, R) -> F) -> Result<T, ClientError>
    where
        F: Future<Output = Result<Response<T>, Status>>,
    {
        let started = Instant::now();
        let mut first_failure = None;
        let mut pause = Duration::from_millis(20);
        loop {
            let failure = match call(self.rpc.clone(), request.clone()).await {
                Ok(response) => return Ok(response.into_inner()),
                Err(status) => self.error(status),
            };
            let retried_for = first_failure.get_or_insert_with(Instant::now).elapsed();
            let is_spent =
                started.elapsed() >= self.patience && retried_for >= self.patience.min(LEAST_RETRYING);
            if !matches!(failure, ClientError::Away { .. }) || is_spent {
                return Err(failure);
            }
            if pause >= Duration::from_secs(1) && self.patience > USUAL_PATIENCE && is_time_to_warn() {
                tracing::warn!("{failure}; still trying");
            }
            // Jitter keeps a thousand workers from coming back in the same instant.
            tokio::time::sleep(pause.mul_f64(rand::random_range(0.5..1.0))).await;
            pause = (pause * 2).min(Duration::from_secs(1));
        }
    }

    /// Sorts a call's or a stream's failure into one that may pass and one that will not.
    pub fn error(&self, status: Status) -> ClientError {
        let root = std::iter::successors(status.source(), |&cause| cause.source()).last();
        let passing = matches!(
            status.code(),
            Code::Unavailable
                | Code::Cancelled
                | Code::DeadlineExceeded
                | Code::Aborted
                | Code::ResourceExhausted
        );
        match root {
            None if !passing => ClientError::Refused(Box::new(status)),
            _ => ClientError::Away {
                address: self.address.clone(),
                is_full: root.is_none() && status.code() == Code::ResourceExhausted,
                cause: root.map_or_else(|| status.message().to_owned(), ToString::to_string),
            },
        }
    }

    /// Stores a blob, and returns its hash.
    pub async fn upload(&self, blob: Bytes) -> Result<BlobHash, ClientError> {
        let hash = BlobHash::of(&blob);
        let header = Chunk { hash: hash.to_string(), data: Bytes::new() };
        let pieces =
            blob.chunks(CHUNK_BYTES).map(|piece| Chunk { hash: String::new(), data: blob.slice_ref(piece) });
        let chunks: Vec<Chunk> = std::iter::once(header).chain(pieces).collect();
        self.call(chunks, |mut rpc, chunks| async move { rpc.upload(tokio_stream::iter(chunks)).await })
            .await?;
        Ok(hash)
    }

    /// Fetches a blob, and checks it against its hash.
    pub async fn download(&self, hash: BlobHash) -> Result<Vec<u8>, ClientError> {
        self.call(hash, |mut rpc, hash| async move {
            let mut chunks = rpc.download(Blob { hash: hash.to_string() }).await?.into_inner();
            let mut blob = Vec::new();
            while let Some(chunk) = chunks.message().await? {
                blob.extend_from_slice(&chunk.data);
            }
            if BlobHash::of(&blob) != hash {
                return Err(Status::data_loss(format!(
                    "the stored object {hash} is damaged: it does not match its hash"
                )));
            }
            Ok(Response::new(blob))
        })
        .await
    }
}

/// Calls a method of the service through [`Client::call`].
#[macro_export]
macro_rules! rpc {
    ($client:expr, $method:ident, $request:expr) => {
        $client.call($request, |mut rpc, request| async move { rpc.$method(request).await })
    };
}
