//! Who may call what.

use axum::{
    extract::{Request, State},
    middleware::Next,
    response::Response,
};
use herd_jobs::VERSION;
use herd_proto::{PROTOCOL, PROTOCOL_HEADER, VERSION_HEADER};
use tonic::Status;

const OPEN_SERVICE: &str = "/grpc.health.v1.Health/";
const HERD_SERVICE: &str = "/herd.v1.Herd/";
const WORKER_METHODS: [&str; 4] = ["Work", "Commit", "Reply", "Download"];

/// The tokens are kept as hashes, which compare in constant time.
#[derive(Clone, Copy)]
pub struct Tokens {
    full: blake3::Hash,
    worker: Option<blake3::Hash>,
}

impl Tokens {
    pub fn new(full: &str, worker: Option<&str>) -> Tokens {
        let bearer = |token: &str| blake3::hash(format!("Bearer {token}").as_bytes());
        Tokens { full: bearer(full), worker: worker.map(bearer) }
    }

    fn admit(&self, request: &Request) -> Result<(), Status> {
        let path = request.uri().path();
        if path.starts_with(OPEN_SERVICE) {
            return Ok(());
        }
        let header = |name: &str| request.headers().get(name).and_then(|value| value.to_str().ok());
        let bearer = blake3::hash(header("authorization").unwrap_or_default().as_bytes());
        let is_worker = bearer != self.full && Some(bearer) == self.worker;
        if bearer != self.full && !is_worker {
            return Err(Status::unauthenticated(
                "the cluster refused the token: set HERD_TOKEN to the orchestrator's",
            ));
        }
        let method = path.strip_prefix(HERD_SERVICE);
        if is_worker && !method.is_some_and(|method| WORKER_METHODS.contains(&method)) {
            return Err(Status::permission_denied(
                "this is the workers' token, which can only play games: set HERD_TOKEN to the full one",
            ));
        }
        let protocol = header(PROTOCOL_HEADER).unwrap_or("none");
        if method.is_some() && protocol != PROTOCOL {
            let caller =
                header(VERSION_HEADER).map(|version| format!(" (Herd {version:.20})")).unwrap_or_default();
            return Err(Status::failed_precondition(format!(
                "the caller{caller} speaks protocol {protocol:.20}, and the orchestrator (Herd {VERSION}) speaks \
                 {PROTOCOL}: run the same release everywhere"
            )));
        }
        Ok(())
    }
}

pub(crate) async fn guard(State(tokens): State<Tokens>, request: Request, next: Next) -> Response {
    match tokens.admit(&request) {
        Ok(()) => next.run(request).await,
        Err(refusal) => refusal.into_http(),
    }
}
