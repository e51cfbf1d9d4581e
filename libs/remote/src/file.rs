//! One remote file, and a download of it that goes on where it stopped.

use std::{
    io::{self, Read},
    ops::Range,
    sync::Arc,
};

use bytes::{Buf, Bytes};
use futures::{StreamExt, stream::BoxStream};

use crate::{RemoteError, http, network::Network, retry::Retries, s3};

/// A reader may want only a file's first bytes, so the requests start small.
const FIRST_REQUEST_BYTES: u64 = 64 << 10;
const REQUEST_GROWTH: u64 = 32;
const MOST_REQUEST_BYTES: u64 = 64 << 20;

#[derive(Clone)]
pub struct RemoteFile {
    /// A URL that holds no secret.
    pub name: String,
    /// None if a web server does not say.
    pub size: Option<u64>,
    /// What changes with the content: a commit, an ETag or a date.
    pub version: Option<String>,
    /// Whether the server sends any part that is asked for.
    pub has_ranges: bool,
    pub(crate) location: Arc<Location>,
    pub(crate) network: &'static Network,
}

pub(crate) enum Location {
    Web(http::Location),
    S3(s3::Location),
}

/// A server's answer, which may begin before the part that was asked for and end after it.
pub(crate) struct Body {
    pub start: u64,
    pub chunks: BoxStream<'static, Result<Bytes, RemoteError>>,
}

impl RemoteFile {
    pub fn download(&self) -> Download {
        Download::new(self, 0..self.size.unwrap_or(u64::MAX), FIRST_REQUEST_BYTES)
    }

    pub fn download_part(&self, part: Range<u64>) -> Download {
        Download::new(self, part, MOST_REQUEST_BYTES)
    }

    async fn request(&self, part: Range<u64>) -> Result<Body, RemoteError> {
        match &*self.location {
            Location::Web(location) => location.request(self, part).await,
            Location::S3(location) => location.request(self, part).await,
        }
    }
}

/// Tries again after every failure that may pass, from the byte that it had reached.
pub struct Download {
    file: RemoteFile,
    /// What is still to be received.
    rest: Range<u64>,
    request_bytes: u64,
    /// Its start moves on as it is received.
    body: Option<Body>,
    /// Where the present request started.
    requested_from: u64,
    received: Bytes,
}

impl Download {
    fn new(file: &RemoteFile, rest: Range<u64>, request_bytes: u64) -> Download {
        Download {
            file: file.clone(),
            rest,
            request_bytes,
            body: None,
            requested_from: 0,
            received: Bytes::new(),
        }
    }

    /// Leaves nothing received only at the end.
    async fn receive(&mut self) -> Result<(), RemoteError> {
        let mut retries = Retries::after_progress();
        while self.received.is_empty() && !self.rest.is_empty() {
            if let Err(error) = self.receive_chunk().await {
                self.body = None;
                retries.wait(&self.file.name, error).await?;
            }
        }
        Ok(())
    }

    async fn receive_chunk(&mut self) -> Result<(), RemoteError> {
        let network = self.file.network;
        let Some(body) = &mut self.body else {
            let end = self.rest.end.min(self.rest.start.saturating_add(self.request_bytes));
            self.body = Some(network.unless_stalled(self.file.request(self.rest.start..end)).await??);
            self.requested_from = self.rest.start;
            self.request_bytes = (self.request_bytes * REQUEST_GROWTH).min(MOST_REQUEST_BYTES);
            return Ok(());
        };
        match network.unless_stalled(body.chunks.next()).await?.transpose()? {
            Some(chunk) => {
                let length = chunk.len() as u64;
                let within = |offset: u64| offset.saturating_sub(body.start).min(length) as usize;
                self.received = chunk.slice(within(self.rest.start)..within(self.rest.end));
                self.rest.start += self.received.len() as u64;
                body.start += length;
            }
            None if self.file.size.is_none() && body.start == self.rest.start => {
                self.rest.end = self.rest.start
            }
            None if self.rest.start > self.requested_from => self.body = None,
            None => return Err(RemoteError::Broken("the answer was too short".into())),
        }
        // A body that is read to its end leaves its connection free for the next request.
        if self.rest.is_empty()
            && let Some(body) = &mut self.body
        {
            let _ = network.unless_stalled(body.chunks.next()).await;
        }
        Ok(())
    }
}

impl Read for Download {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.received.is_empty() {
            let network = self.file.network;
            network.block_on(self.receive()).map_err(io::Error::other)?;
        }
        let count = buffer.len().min(self.received.len());
        self.received.copy_to_slice(&mut buffer[..count]);
        Ok(count)
    }
}
