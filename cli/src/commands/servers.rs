//! `herd up` and `herd orchestrator`.

use std::{net::SocketAddr, process::ExitCode};

use anyhow::{Context, Result, bail};
use herd_orchestrator::Orchestrator;
use serde_json::json;
use tokio::net::TcpListener;

use super::{Common, WorkerArgs};
use crate::{Usage, cluster, embedded::Attachment, signals};

#[derive(clap::Args)]
pub struct UpArgs {
    /// The loopback address to serve gRPC on [default: a free port].
    #[arg(long, value_name = "ADDR")]
    listen: Option<SocketAddr>,
    #[command(flatten)]
    worker: WorkerArgs,
}

pub async fn up(args: UpArgs, common: &Common) -> Result<ExitCode> {
    if args.listen.is_some_and(|address| !address.ip().is_loopback()) {
        bail!(Usage(
            "the embedded cluster serves this machine only: run `herd orchestrator` for others".into()
        ));
    }
    let (home, stop) = (cluster::home(common)?, signals::stop());
    let mut attachment = Attachment::open(&home, &args.worker, args.listen)?;
    attachment.keep_up()?;
    let address = &attachment.endpoint.address;
    common.print(
        || json!({ "cluster": address, "home": home.to_string_lossy() }),
        || format!("The cluster in {} is up at {address}. Ctrl-C stops it.", home.display()),
    )?;
    tokio::select! {
        _ = stop => Ok(ExitCode::SUCCESS),
        error = attachment.lost() => Err(error),
    }
}

#[derive(clap::Args)]
pub struct OrchestratorArgs {
    /// redis://[:PASSWORD@]HOST[:PORT][/DB] or unix://PATH.
    #[arg(long, env = "HERD_REDIS", hide_env_values = true, value_name = "URL")]
    redis: String,
    /// A folder or a file:// URL, for checkpoints and games. Replicas share it.
    #[arg(long, env = "HERD_STORE", value_name = "URL")]
    store: String,
    /// Where to serve gRPC.
    #[arg(long, default_value = "127.0.0.1:7070", value_name = "ADDR")]
    listen: String,
    /// Where to serve /healthz and /metrics [default: nowhere].
    #[arg(long, value_name = "ADDR")]
    http: Option<String>,
    /// Allow --listen beyond loopback, although the token and all else then cross the network unencrypted.
    #[arg(long)]
    plaintext: bool,
}

pub async fn orchestrator(args: OrchestratorArgs, common: &Common) -> Result<ExitCode> {
    let bind = async |address: &str| {
        TcpListener::bind(address).await.with_context(|| format!("listening on {address}"))
    };
    let listener = bind(&args.listen).await?;
    if !listener.local_addr()?.ip().is_loopback() && (!args.plaintext || cluster::given_token().is_none()) {
        bail!(Usage(
            "to listen beyond loopback, set HERD_TOKEN and give --plaintext: traffic is not encrypted".into()
        ));
    }
    let token = cluster::token(|| cluster::home(common))?;
    if cluster::given_token().is_none() {
        tracing::info!(
            "HERD_TOKEN is not set: callers need the token in {}",
            cluster::home(common)?.join("token").display()
        );
    }
    let orchestrator = Orchestrator::connect(&args.redis, &args.store, signals::shutdown_token()).await?;
    let (address, mut http) = (format!("http://{}", listener.local_addr()?), None);
    if let Some(address) = &args.http {
        http = Some(bind(address).await?);
    }
    let http_address =
        http.as_ref().map(TcpListener::local_addr).transpose()?.map(|address| format!("http://{address}"));
    common.print(
        || json!({ "cluster": address, "http": http_address }),
        || format!("The orchestrator is up at {address}."),
    )?;
    let serving_http = futures::future::try_join_all(
        http.map(|http| herd_orchestrator::serve_http(orchestrator.clone(), http)),
    );
    tokio::try_join!(serving_http, orchestrator.serve(listener, &token))?;
    Ok(ExitCode::SUCCESS)
}
