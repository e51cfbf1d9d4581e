//! The object store. It has `blobs/HASH`, `owner`, and `games/JOB/HASH` for a job's chunks: those with its games,
//! and the segments of its log.

use std::{fs, path::PathBuf, sync::Arc, time::Duration};

use bytes::Bytes;
use futures::{Stream, StreamExt, TryStreamExt, future, stream::BoxStream};
use herd_jobs::BlobHash;
use herd_proto::CHUNK_BYTES;
use object_store::{
    ObjectMeta, ObjectStore, ObjectStoreExt, RetryConfig, WriteMultipart, aws::AmazonS3Builder,
    gcp::GoogleCloudStorageBuilder, local::LocalFileSystem, path::Path, prefix::PrefixStore,
};
use url::Url;

use crate::{
    Error,
    error::{invalid, require},
};

const MAX_BLOB_BYTES: u64 = 32 << 30;
/// A read is large enough that a remote store's delay hardly counts.
const READ_BYTES: usize = 8 << 20;

#[derive(Clone)]
pub(crate) struct Store {
    objects: Arc<dyn ObjectStore>,
    /// This is `None` for a bucket.
    folder: Option<PathBuf>,
}

pub(crate) struct Object {
    pub hash: BlobHash,
    pub size: u64,
    pub written_ms: u64,
}

pub(crate) struct Chunk {
    pub job: String,
    pub object: Object,
}

fn blob_path(hash: BlobHash) -> Path {
    Path::from_iter(["blobs", &hash.to_string()])
}

fn chunk_path(job: &str, hash: BlobHash) -> Path {
    Path::from_iter(["games", job, &hash.to_string()])
}

/// Both of these return `None` for anything that Herd did not put there.
fn as_object(meta: &ObjectMeta, path_of: impl Fn(BlobHash) -> Path) -> Option<Object> {
    let hash = meta.location.filename()?.parse().ok().filter(|&hash| path_of(hash) == meta.location)?;
    Some(Object { hash, size: meta.size, written_ms: meta.last_modified.timestamp_millis() as u64 })
}

fn as_chunk(meta: &ObjectMeta) -> Option<Chunk> {
    let job = meta.location.as_ref().split('/').nth(1)?;
    Some(Chunk { job: job.into(), object: as_object(meta, |hash| chunk_path(job, hash))? })
}

/// A write that is killed leaves the file `HASH#NUMBER`, which no listing of objects shows.
fn is_unfinished_write(file: &fs::DirEntry) -> bool {
    let name = file.file_name();
    let parts = name.to_str().and_then(|name| name.split_once('#'));
    parts.is_some_and(|(hash, number)| hash.parse::<BlobHash>().is_ok() && number.parse::<u64>().is_ok())
}

impl Store {
    pub fn open(location: &str) -> Result<Store, Error> {
        if !location.contains("://") {
            return Store::in_folder(location.as_ref());
        }
        // Neither message repeats the URL, which may hold a secret.
        let url = Url::parse(location).map_err(|cause| invalid(format!("the store's URL: {cause}")))?;
        let is_bare = url.username().is_empty() && url.password().is_none() && url.query().is_none();
        require(is_bare, "the store's keys and settings go in the environment, not in its URL")?;
        // Callers do the rest of the retrying.
        let retry =
            RetryConfig { max_retries: 3, retry_timeout: Duration::from_secs(20), ..RetryConfig::default() };
        let bucket: Box<dyn ObjectStore> = match url.scheme() {
            "s3" => Box::new(AmazonS3Builder::from_env().with_url(location).with_retry(retry).build()?),
            "gs" => {
                Box::new(GoogleCloudStorageBuilder::from_env().with_url(location).with_retry(retry).build()?)
            }
            "file" => {
                let mistake =
                    |()| invalid(format!("{location} is not a folder: write file:///an/absolute/path"));
                return Store::in_folder(&url.to_file_path().map_err(mistake)?);
            }
            scheme => return Err(invalid(format!("the store is a folder, s3:// or gs://, not {scheme}://"))),
        };
        let objects = PrefixStore::new(bucket, Path::from_url_path(url.path()).map_err(invalid)?);
        Ok(Store { objects: Arc::new(objects), folder: None })
    }

    fn in_folder(folder: &std::path::Path) -> Result<Store, Error> {
        fs::create_dir_all(folder)
            .map_err(|cause| invalid(format!("the store {}: {cause}", folder.display())))?;
        let objects = LocalFileSystem::new_with_prefix(folder)?.with_fsync(true).with_automatic_cleanup(true);
        Ok(Store { objects: Arc::new(objects), folder: Some(folder.into()) })
    }

    /// Returns the id of the Redis that first used the store, which is this one if none has.
    pub async fn owner(&self, id: &str) -> Result<String, Error> {
        let path = Path::from("owner");
        match self.objects.get(&path).await {
            Err(object_store::Error::NotFound { .. }) => {
                self.objects.put(&path, id.to_owned().into()).await?;
                Ok(id.to_owned())
            }
            found => Ok(String::from_utf8_lossy(&found?.bytes().await?).into_owned()),
        }
    }

    /// Nothing appears in the store unless all of it arrives and matches its hash.
    pub async fn put_blob(
        &self,
        hash: BlobHash,
        mut pieces: impl Stream<Item = Result<Bytes, Error>> + Unpin,
    ) -> Result<(), Error> {
        let mut upload = WriteMultipart::new(self.objects.put_multipart(&blob_path(hash)).await?);
        let mut hasher = blake3::Hasher::new();
        let received = async {
            while let Some(piece) = pieces.try_next().await? {
                if hasher.update(&piece).count() > MAX_BLOB_BYTES {
                    return Err(invalid(format!("an upload may have at most {} GiB", MAX_BLOB_BYTES >> 30)));
                }
                upload.wait_for_capacity(4).await?;
                upload.put(piece);
            }
            require(hasher.finalize().to_string() == hash.to_string(), "the upload does not match its hash")
        };
        match received.await {
            Ok(()) => Ok(upload.finish().await.map(drop)?),
            Err(error) => upload.abort().await.map_err(Error::from).and(Err(error)),
        }
    }

    pub async fn blob_size(&self, hash: BlobHash) -> Result<u64, Error> {
        match self.objects.head(&blob_path(hash)).await {
            Err(object_store::Error::NotFound { .. }) => {
                Err(Error::NotFound(format!("the store has no object {hash}: it may have been deleted")))
            }
            other => Ok(other?.size),
        }
    }

    pub async fn get_blob(
        &self,
        hash: BlobHash,
    ) -> Result<impl Stream<Item = Result<Bytes, Error>> + use<>, Error> {
        let size = self.blob_size(hash).await?;
        let objects = self.objects.clone();
        let read = move |start: u64| {
            let objects = objects.clone();
            async move {
                let bytes =
                    objects.get_range(&blob_path(hash), start..size.min(start + READ_BYTES as u64)).await?;
                let pieces: Vec<_> =
                    bytes.chunks(CHUNK_BYTES).map(|piece| Ok(bytes.slice_ref(piece))).collect();
                Ok::<_, Error>(futures::stream::iter(pieces))
            }
        };
        Ok(futures::stream::iter((0..size).step_by(READ_BYTES)).then(read).try_flatten())
    }

    /// Returns how many bytes that has freed.
    pub async fn delete_blob(&self, hash: BlobHash) -> Result<u64, Error> {
        match self.blob_size(hash).await {
            Err(Error::NotFound(_)) => Ok(0),
            size => self.delete_all(vec![blob_path(hash)]).await.and(size),
        }
    }

    pub async fn blobs(&self) -> Result<Vec<Object>, Error> {
        self.list("blobs".into(), |meta| as_object(meta, blob_path)).try_collect().await
    }

    pub async fn put_chunk(&self, job: &str, chunk: Vec<u8>) -> Result<BlobHash, Error> {
        let hash = BlobHash::of(&chunk);
        self.objects.put(&chunk_path(job, hash), chunk.into()).await?;
        Ok(hash)
    }

    pub async fn get_chunk(&self, job: &str, hash: BlobHash) -> Result<Bytes, Error> {
        let path = chunk_path(job, hash);
        let chunk = self.objects.get(&path).await?.bytes().await?;
        let damaged = || Error::Damaged(format!("{path} does not match its hash"));
        Some(chunk).filter(|chunk| BlobHash::of(chunk) == hash).ok_or_else(damaged)
    }

    /// Reads a chunk, and deletes it.
    pub async fn take_chunk(&self, job: &str, hash: BlobHash) -> Result<Bytes, Error> {
        let chunk = self.get_chunk(job, hash).await?;
        self.delete_all(vec![chunk_path(job, hash)]).await.and(Ok(chunk))
    }

    /// Returns their size.
    pub async fn delete_chunks(&self, chunks: &[Chunk]) -> Result<u64, Error> {
        let paths = chunks.iter().map(|chunk| chunk_path(&chunk.job, chunk.object.hash)).collect();
        self.delete_all(paths).await?;
        Ok(chunks.iter().map(|chunk| chunk.object.size).sum())
    }

    pub async fn chunks_of(&self, job: &str) -> Result<Vec<Chunk>, Error> {
        self.list(Path::from_iter(["games", job]), as_chunk).try_collect().await
    }

    /// Each job's chunks come together.
    pub fn chunks(&self) -> BoxStream<'static, Result<Chunk, Error>> {
        self.list("games".into(), as_chunk)
    }

    fn list<T: Send + 'static>(
        &self,
        prefix: Path,
        read: fn(&ObjectMeta) -> Option<T>,
    ) -> BoxStream<'static, Result<T, Error>> {
        self.objects
            .list(Some(&prefix))
            .err_into()
            .try_filter_map(move |meta| future::ok(read(&meta)))
            .boxed()
    }

    /// Another replica may have been first with some.
    async fn delete_all(&self, paths: Vec<Path>) -> Result<(), Error> {
        let deleted = self.objects.delete_stream(futures::stream::iter(paths).map(Ok).boxed());
        let failures = deleted
            .filter(|result| future::ready(!matches!(result, Err(object_store::Error::NotFound { .. }))));
        Ok(failures.try_for_each(|_| future::ok(())).await?)
    }

    /// Returns the size of each file that it has deleted. A bucket has a rule of its own for this.
    pub fn delete_unfinished_writes(&self, grace: Duration) -> Vec<u64> {
        let Some(folder) = &self.folder else { return Vec::new() };
        let entries = |folder: PathBuf| fs::read_dir(folder).into_iter().flatten().flatten();
        let folders = entries(folder.join("games")).map(|job| job.path()).chain([folder.join("blobs")]);
        let delete = |file: fs::DirEntry| {
            let metadata = file.metadata().ok()?;
            let is_old = metadata.modified().ok()?.elapsed().ok()? >= grace;
            (is_old && fs::remove_file(file.path()).is_ok()).then_some(metadata.len())
        };
        folders.flat_map(entries).filter(is_unfinished_write).filter_map(delete).collect()
    }
}
