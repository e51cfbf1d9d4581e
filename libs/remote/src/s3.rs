//! Files in S3 and its likes. The keys, region and endpoint come from the `AWS_` variables.

use std::{ops::Range, sync::Arc};

use futures::{StreamExt, TryStreamExt};
use object_store::{
    ClientConfigKey, Error, GetOptions, ObjectMeta, ObjectStore, ObjectStoreExt, RetryConfig,
    aws::{AmazonS3, AmazonS3Builder, AmazonS3ConfigKey},
    path::Path,
};

use crate::{
    Listing, RemoteError, RemoteFile,
    error::root_cause,
    file::{self, Body},
    network::Network,
    pattern::Pattern,
    retry::Retries,
};

pub(crate) struct Location {
    bucket: Arc<AmazonS3>,
    key: Path,
}

fn failure(error: Error) -> RemoteError {
    match error {
        Error::NotFound { .. } => RemoteError::NotFound("file"),
        Error::Precondition { .. } => RemoteError::Changed,
        Error::PermissionDenied { .. } | Error::Unauthenticated { .. } => {
            RemoteError::Refused("access is denied: check AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY".into())
        }
        // The client does not tell a server that is missing from one that fails.
        Error::Generic { .. } => RemoteError::Unreachable(without_body(&root_cause(&error))),
        _ => RemoteError::Refused(error.to_string()),
    }
}

/// Keeps only the code of an error's XML, which may repeat the request with its session token.
fn without_body(message: &str) -> String {
    let code = message.split_once("<Code>").and_then(|(_, rest)| rest.split('<').next());
    message.split('<').next().unwrap_or_default().to_owned() + code.unwrap_or_default()
}

impl Location {
    pub async fn request(&self, file: &RemoteFile, part: Range<u64>) -> Result<Body, RemoteError> {
        let options =
            GetOptions { if_match: file.version.clone(), range: Some(part.into()), ..GetOptions::default() };
        let answer = self.bucket.get_opts(&self.key, options).await.map_err(failure)?;
        let start = answer.range.start;
        let broken = |error: Error| RemoteError::Broken(root_cause(&error));
        Ok(Body { start, chunks: answer.into_stream().map_err(broken).boxed() })
    }
}

/// `address` is `BUCKET/PATTERN`.
pub(crate) async fn list(network: &'static Network, address: &str) -> Result<Listing, RemoteError> {
    let (name, pattern) = address.split_once('/').unwrap_or((address, ""));
    if name.is_empty() || name.contains(['@', ':']) {
        return Err(RemoteError::Address("write s3://BUCKET/PATH, with the keys in the environment".into()));
    }
    let pattern = Pattern::new(pattern)?;
    let bucket = AmazonS3Builder::from_env()
        .with_bucket_name(name)
        // A long download is no fault, and a stall is timed by its reader.
        .with_config(AmazonS3ConfigKey::Client(ClientConfigKey::Timeout), "1day")
        .with_retry(RetryConfig { max_retries: 2, ..RetryConfig::default() })
        .build();
    let bucket = Arc::new(bucket.map_err(|cause| RemoteError::Refused(cause.to_string()))?);
    let find = async |_| objects(network, &bucket, &pattern).await;
    let objects = Retries::at_first_contact().until_done(&format!("s3://{address}"), find).await?;
    let is_folder = objects.iter().any(|object| object.location.as_ref() != pattern.text);
    let file = |object: ObjectMeta| RemoteFile {
        name: format!("s3://{name}/{}", object.location),
        size: Some(object.size),
        version: object.e_tag,
        has_ranges: true,
        location: file::Location::S3(Location { bucket: bucket.clone(), key: object.location }).into(),
        network,
    };
    Ok(Listing { files: objects.into_iter().map(file).collect(), commit: None, is_folder })
}

async fn objects(
    network: &Network,
    bucket: &AmazonS3,
    pattern: &Pattern,
) -> Result<Vec<ObjectMeta>, RemoteError> {
    let folder = Path::parse(pattern.folder()).map_err(|cause| RemoteError::Address(cause.to_string()))?;
    if pattern.is_literal() {
        match network.unless_stalled(bucket.head(&folder)).await? {
            Err(Error::NotFound { .. }) => {}
            found => return Ok(vec![found.map_err(failure)?]),
        }
    }
    let mut listed = bucket.list(Some(&folder));
    let mut objects = Vec::new();
    while let Some(object) = network.unless_stalled(listed.try_next()).await?.map_err(failure)? {
        // Consoles mark a folder with an empty object.
        if object.size > 0 && pattern.matches(object.location.as_ref()) {
            objects.push(object);
        }
    }
    Ok(objects)
}
