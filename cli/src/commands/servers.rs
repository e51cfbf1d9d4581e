//! `herd up`, `herd orchestrator`, `herd gc`, and the embedded cluster's host process.

use std::{net::SocketAddr, path::PathBuf, process::ExitCode};

use anyhow::{Result, bail};
use herd_client::COLLECTION_GRACE;
use herd_client::{
    Settings, Stop,
    embedded::{self, Addresses, Attachment, HostSettings},
    server::{Server, listen},
    token_in,
};
use herd_orchestrator::{Clock, Listener, Orchestrator, Tls};
use serde_json::json;

use super::{Common, WorkerArgs};
use crate::{Usage, output, signals};

#[derive(clap::Args)]
struct AddressArgs {
    /// The loopback address to serve gRPC on [default: a free port].
    #[arg(long, value_name = "ADDR")]
    listen: Option<SocketAddr>,
    /// The loopback address to serve the dashboard and /metrics on [default: a free port].
    #[arg(long, value_name = "ADDR")]
    http: Option<SocketAddr>,
}

impl From<AddressArgs> for Addresses {
    fn from(AddressArgs { listen, http }: AddressArgs) -> Addresses {
        Addresses { listen, http }
    }
}

#[derive(clap::Args)]
pub struct HostArgs {
    /// Its settings, as JSON.
    #[arg(long)]
    worker: String,
    #[command(flatten)]
    addresses: AddressArgs,
    /// The last host has died, and its commands are still there.
    #[arg(long)]
    again: bool,
}

pub async fn host(args: HostArgs, common: &Common) -> Result<ExitCode> {
    let cluster = Settings { worker: serde_json::from_str(&args.worker)?, ..common.settings() };
    let settings = HostSettings { cluster, addresses: args.addresses.into(), is_restart: args.again };
    let door = embedded::host(settings, signals::shutdown_token(), || _ = output::print("ready")).await?;
    // The lock is to last until the process has ended.
    std::mem::forget(door);
    Ok(ExitCode::SUCCESS)
}

#[derive(clap::Args)]
pub struct UpArgs {
    #[command(flatten)]
    addresses: AddressArgs,
    #[command(flatten)]
    worker: WorkerArgs,
}

pub async fn up(args: UpArgs, common: &Common) -> Result<ExitCode> {
    let settings = common.settings_with(&args.worker)?;
    let stop = settings.caller.stopped();
    let mut attachment = Attachment::open(&settings, args.addresses.into())?;
    let home = settings.open_home()?;
    attachment.keep_up()?;
    let endpoint = &attachment.endpoint;
    common.print(
        || json!({ "cluster": endpoint.address, "dashboard": endpoint.dashboard, "home": home.to_string_lossy() }),
        || {
            let dashboard = attachment.invitation(&std::io::stdout());
            format!("The cluster in {} is up at {}. Ctrl-C stops it.\n{dashboard}", home.display(), endpoint.address)
        },
    )?;
    Ok(signals::status(stop.await != Stop::Failure))
}

#[derive(clap::Args)]
#[command(
    after_help = "HERD_TOKEN opens everything. HERD_WORKER_TOKEN, if set, lets a caller only play games."
)]
pub struct OrchestratorArgs {
    /// redis://[:PASSWORD@]HOST[:PORT][/DB], rediss:// for TLS, or unix://PATH.
    #[arg(long, env = "HERD_REDIS", hide_env_values = true, value_name = "URL")]
    redis: String,
    /// A folder, s3://BUCKET/PREFIX or gs://BUCKET/PREFIX, for checkpoints and games. Replicas share it.
    #[arg(long, env = "HERD_STORE", hide_env_values = true, value_name = "URL")]
    store: String,
    /// Where to serve gRPC.
    #[arg(long, default_value = "127.0.0.1:7070", value_name = "ADDR")]
    listen: String,
    /// Where to serve the dashboard, /healthz and /metrics [default: nowhere].
    #[arg(long, value_name = "ADDR")]
    http: Option<String>,
    /// The certificate chain for gRPC and HTTP, as PEM.
    #[arg(long, env = "HERD_TLS_CERT", requires = "tls_key", value_name = "FILE")]
    tls_cert: Option<PathBuf>,
    /// Its private key, as PEM.
    #[arg(long, env = "HERD_TLS_KEY", requires = "tls_cert", value_name = "FILE")]
    tls_key: Option<PathBuf>,
    /// Serve beyond loopback without TLS, although the token and all else then cross the network unencrypted.
    #[arg(long, conflicts_with = "tls_cert")]
    plaintext: bool,
}

impl OrchestratorArgs {
    /// The home folder's token is for this machine alone.
    fn may_take_tokens(&self, listener: &Listener) -> Result<bool> {
        let is_allowed = (listener.tls.is_some() || self.plaintext) && token_in("HERD_TOKEN").is_some();
        Ok(is_allowed || listener.socket.local_addr()?.ip().is_loopback())
    }
}

pub async fn orchestrator(args: OrchestratorArgs, common: &Common) -> Result<ExitCode> {
    const BEYOND_LOOPBACK: &str =
        "set HERD_TOKEN, and give --tls-cert and --tls-key, or --plaintext to do without encryption";
    let files = args.tls_cert.as_ref().zip(args.tls_key.as_ref());
    let tls = files.map(|(certificate, key)| Tls::load(certificate, key)).transpose()?;
    let mut server = Server {
        grpc: listen(&args.listen, tls.clone()).await?,
        http: None,
        dashboard: false,
        token: common.settings().read_token()?,
        worker_token: token_in("HERD_WORKER_TOKEN"),
    };
    if !args.may_take_tokens(&server.grpc)? {
        bail!(Usage(format!("to listen beyond loopback, {BEYOND_LOOPBACK}")));
    }
    if server.worker_token.as_ref() == Some(&server.token) {
        bail!(Usage("HERD_WORKER_TOKEN is the same as HERD_TOKEN, and would open everything".into()));
    }
    if let Some(address) = &args.http {
        let http = server.http.insert(listen(address, tls).await?);
        server.dashboard = args.may_take_tokens(http)?;
        if !server.dashboard {
            tracing::warn!(
                "--http has only health and metrics. For a dashboard beyond loopback, {BEYOND_LOOPBACK}"
            );
        }
    }
    if token_in("HERD_TOKEN").is_none() {
        tracing::info!(
            "HERD_TOKEN is not set: callers need the token in {}",
            common.settings().open_home()?.join("token").display()
        );
    }
    // Each worker has a connection, and the usual soft limit is 1,024 files.
    rlimit::increase_nofile_limit(u64::MAX)?;

    let shutdown = signals::shutdown_token();
    let orchestrator =
        Orchestrator::connect(&args.redis, &args.store, Clock::default(), shutdown.clone()).await?;
    let (address, http) = (server.grpc.url()?, server.http.as_ref().map(Listener::url).transpose()?);
    common.print(
        || json!({ "cluster": address, "http": http }),
        || {
            let dashboard =
                http.iter().filter(|_| server.dashboard).map(|url| format!(" Its dashboard is at {url}."));
            format!("The orchestrator is up at {address}.{}", dashboard.collect::<String>())
        },
    )?;
    server.run(orchestrator, shutdown).await?;
    Ok(ExitCode::SUCCESS)
}

#[derive(clap::Args)]
pub struct GcArgs {
    /// Spare objects younger than this, because the call that names them may still be on its way.
    #[arg(long, value_name = "SECONDS", default_value_t = COLLECTION_GRACE.as_secs())]
    grace: u64,
}

pub async fn gc(args: GcArgs, common: &Common) -> Result<ExitCode> {
    let cluster = common.connect()?;
    let (objects, bytes) = cluster.client.collect(std::time::Duration::from_secs(args.grace)).await?;
    common.print(
        || json!({ "objects": objects, "bytes": bytes }),
        || format!("deleted {} objects, {}", objects, indicatif::HumanBytes(bytes)),
    )
}
