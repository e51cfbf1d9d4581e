//! Serves routes on a socket, with or without TLS.

use std::{fmt::Display, io, path::Path, sync::Arc, time::Duration};

use futures::{StreamExt, future};
use tokio::net::TcpListener;
use tokio_rustls::{
    TlsAcceptor,
    rustls::{
        ServerConfig,
        crypto::aws_lc_rs,
        pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    },
};
use tokio_util::sync::CancellationToken;
use tonic::{
    service::Routes,
    transport::{Server, server::TcpIncoming},
};

use crate::{Error, error::invalid};

/// How long calls in flight may take to finish once shutdown has begun.
const GRACE: Duration = Duration::from_secs(2);
const HANDSHAKE: Duration = Duration::from_secs(10);
const HANDSHAKES_AT_ONCE: usize = 4096;

#[derive(Clone)]
pub struct Tls(ServerConfig);

impl Tls {
    /// Both files are PEM, and the first may hold a chain.
    pub fn load(certificate: &Path, key: &Path) -> Result<Tls, Error> {
        let unusable =
            |cause: &dyn Display| invalid(format!("the certificate {}: {cause}", certificate.display()));
        let chain: Vec<_> = CertificateDer::pem_file_iter(certificate)
            .and_then(Iterator::collect)
            .map_err(|cause| unusable(&cause))?;
        // The cause is left out, because it may quote the file.
        let secret = PrivateKeyDer::from_pem_file(key)
            .map_err(|_| invalid(format!("{} cannot be read as a private key in PEM", key.display())))?;
        let config = ServerConfig::builder_with_provider(aws_lc_rs::default_provider().into())
            .with_safe_default_protocol_versions()
            .and_then(|config| config.with_no_client_auth().with_single_cert(chain, secret));
        config.map(Tls).map_err(|cause| unusable(&cause))
    }
}

pub struct Listener {
    pub socket: TcpListener,
    pub tls: Option<Tls>,
}

impl Listener {
    pub fn url(&self) -> io::Result<String> {
        let scheme = if self.tls.is_some() { "https" } else { "http" };
        Ok(format!("{scheme}://{}", self.socket.local_addr()?))
    }

    pub async fn serve_http(self, routes: axum::Router, shutdown: &CancellationToken) -> Result<(), Error> {
        self.serve(Server::builder().accept_http1(true), b"http/1.1", routes, shutdown).await
    }

    pub(crate) async fn serve_grpc(
        self,
        routes: axum::Router,
        shutdown: &CancellationToken,
    ) -> Result<(), Error> {
        let server = Server::builder().http2_keepalive_interval(Some(Duration::from_secs(10)));
        self.serve(server, b"h2", routes, shutdown).await
    }

    async fn serve(
        self,
        mut server: Server,
        protocol: &[u8],
        routes: axum::Router,
        shutdown: &CancellationToken,
    ) -> Result<(), Error> {
        let router = server.add_routes(Routes::from(routes));
        let incoming = TcpIncoming::from(self.socket).with_nodelay(Some(true));
        let serving = async {
            let Some(Tls(mut config)) = self.tls else {
                return router.serve_with_incoming_shutdown(incoming, shutdown.cancelled()).await;
            };
            config.alpn_protocols = vec![protocol.to_vec()];
            let acceptor = &TlsAcceptor::from(Arc::new(config));
            let secured = incoming
                .map(|socket| async move { tokio::time::timeout(HANDSHAKE, acceptor.accept(socket?)).await? })
                .buffer_unordered(HANDSHAKES_AT_ONCE)
                .filter(|handshake: &io::Result<_>| future::ready(handshake.is_ok()));
            router.serve_with_incoming_shutdown(secured, shutdown.cancelled()).await
        };
        let overdue = async {
            shutdown.cancelled().await;
            tokio::time::sleep(GRACE).await;
        };
        tokio::select! {
            result = serving => result.map_err(|cause| Error::Connection(cause.to_string())),
            () = overdue => Ok(()),
        }
    }
}
