//! Bulky things that never change, each named by the hash of its contents.

use std::sync::Arc;

use bytes::Bytes;
use futures::{Stream, StreamExt, TryStreamExt};
use herd_proto::{content_hash, wire::Chunk};
use object_store::{ObjectStore, ObjectStoreExt, WriteMultipart, local::LocalFileSystem, path::Path};
use tonic::Status;

use crate::{Error, error::invalid};

const MAX_BLOB_BYTES: usize = 32 << 30;

#[derive(Clone)]
pub(crate) struct Store(Arc<dyn ObjectStore>);

fn blob_path(hash: &str) -> Result<Path, Error> {
    let parsed = blake3::Hash::from_hex(hash).map_err(|_| invalid("a hash is 64 hexadecimal digits"))?;
    Ok(Path::from_iter(["blobs", parsed.to_hex().as_str()]))
}

fn games_path(job: &str) -> Path {
    Path::from_iter(["games", job])
}

impl Store {
    pub fn open(location: &str) -> Result<Store, Error> {
        let folder = match location.split_once("://") {
            None => location.into(),
            Some(("file", _)) => (url::Url::parse(location).ok().and_then(|url| url.to_file_path().ok()))
                .ok_or_else(|| {
                    invalid(format!("{location} is not a folder: write file:///an/absolute/path"))
                })?,
            Some((scheme, _)) => {
                return Err(invalid(format!("the store is a folder or a file:// URL, not {scheme}://")));
            }
        };
        std::fs::create_dir_all(&folder)
            .map_err(|cause| invalid(format!("the store {}: {cause}", folder.display())))?;
        Ok(Store(Arc::new(
            LocalFileSystem::new_with_prefix(folder)?.with_fsync(true).with_automatic_cleanup(true),
        )))
    }

    /// Nothing appears in the store unless all of it arrives and matches its hash.
    pub async fn put_blob(
        &self,
        mut chunks: impl Stream<Item = Result<Chunk, Status>> + Unpin,
    ) -> Result<(), Error> {
        let broken = |status: Status| Error::Connection(status.message().to_owned());
        let mut chunk = chunks.try_next().await.map_err(broken)?;
        let hash = chunk.as_ref().map(|first| first.hash.clone()).unwrap_or_default();
        let mut upload = WriteMultipart::new(self.0.put_multipart(&blob_path(&hash)?).await?);
        let mut hasher = blake3::Hasher::new();
        let received = async {
            while let Some(Chunk { data, .. }) = chunk {
                if hasher.update(&data).count() > MAX_BLOB_BYTES as u64 {
                    return Err(invalid(format!("an upload may have at most {} GiB", MAX_BLOB_BYTES >> 30)));
                }
                upload.wait_for_capacity(4).await?;
                upload.put(data);
                chunk = chunks.try_next().await.map_err(broken)?;
            }
            let intact = hasher.finalize().to_hex().as_str() == hash;
            if intact { Ok(()) } else { Err(invalid("the upload does not match its hash")) }
        };
        match received.await {
            Ok(()) => Ok(upload.finish().await.map(drop)?),
            Err(error) => upload.abort().await.map_err(Error::from).and(Err(error)),
        }
    }

    pub async fn require_blob(&self, hash: &str) -> Result<u64, Error> {
        match self.0.head(&blob_path(hash)?).await {
            Err(object_store::Error::NotFound { .. }) => {
                Err(Error::NotFound(format!("the store has no object {hash}")))
            }
            other => Ok(other?.size),
        }
    }

    pub async fn get_blob(
        &self,
        hash: &str,
    ) -> Result<impl Stream<Item = Result<Bytes, Error>> + use<>, Error> {
        let (size, path, store) = (self.require_blob(hash).await?, blob_path(hash)?, self.0.clone());
        let starts = futures::stream::iter((0..size).step_by(herd_proto::CHUNK_BYTES));
        Ok(starts.then(move |start| {
            let (store, path) = (store.clone(), path.clone());
            async move {
                Ok(store.get_range(&path, start..size.min(start + herd_proto::CHUNK_BYTES as u64)).await?)
            }
        }))
    }

    /// Returns the chunk's hash.
    pub async fn put_games(&self, job: &str, chunk: Vec<u8>) -> Result<String, Error> {
        let hash = content_hash(&chunk);
        self.0.put(&games_path(job).join(hash.as_str()), chunk.into()).await?;
        Ok(hash)
    }

    pub async fn get_games(&self, job: &str, hash: &str) -> Result<Bytes, Error> {
        let path = games_path(job).join(hash);
        let chunk = self.0.get(&path).await?.bytes().await?;
        if content_hash(&chunk) == hash {
            Ok(chunk)
        } else {
            Err(Error::Damaged(format!("{path} does not match its hash")))
        }
    }

    pub async fn delete_games(&self, job: &str) -> Result<(), Error> {
        let paths = self.0.list(Some(&games_path(job))).map_ok(|object| object.location).boxed();
        Ok(self.0.delete_stream(paths).try_for_each(|_| async { Ok(()) }).await?)
    }
}
