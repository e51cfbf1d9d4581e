//! The files of a data set, at one commit.

use std::pin::pin;

use futures::TryStreamExt;
use hf_hub::{HFRepository, RepoTypeDataset, repository::RepoTreeEntry};
use percent_encoding::percent_decode_str;
use url::Url;

use super::{client, is_name, token};
use crate::{
    Listing, RemoteError, RemoteFile, file, http, network::Network, pattern::Pattern, retry::Retries,
};

type Repository = HFRepository<RepoTypeDataset>;

/// A listing starts again after a failure. After this many, the client repeats single pages, so that a long one ends.
const WHOLE_TRIES: u32 = 2;
const PAGE_RETRIES: usize = 5;

#[derive(Debug, PartialEq)]
struct Address<'a> {
    owner: &'a str,
    name: &'a str,
    revision: String,
    pattern: &'a str,
}

impl Address<'_> {
    /// From `datasets/OWNER/NAME[@REVISION]/PATTERN`.
    fn parse(text: &str) -> Option<Address<'_>> {
        let (owner, rest) = text.strip_prefix("datasets/")?.split_once('/')?;
        let (name, rest) = rest.split_at(rest.find(['@', '/']).unwrap_or(rest.len()));
        let (revision, pattern) = match rest.strip_prefix('@') {
            Some(rest) => {
                // The Hub's own branches, `refs/convert/parquet` and `refs/pr/1`, have slashes in their names.
                let slashes = if rest.starts_with("refs/") { 2 } else { 0 };
                rest.split_at(rest.match_indices('/').nth(slashes).map_or(rest.len(), |(at, _)| at))
            }
            None => ("main", rest),
        };
        let revision = percent_decode_str(revision).decode_utf8().ok()?.into_owned();
        let is_valid = is_name(owner) && is_name(name) && !revision.is_empty();
        is_valid.then_some(Address { owner, name, revision, pattern })
    }
}

pub(crate) async fn list(
    network: &'static Network,
    text: &str,
    commit: Option<&str>,
) -> Result<Listing, RemoteError> {
    let mistake = || RemoteError::Address("write hf://datasets/OWNER/NAME[@REVISION]/GLOB".into());
    let Address { owner, name, revision, pattern } = Address::parse(text).ok_or_else(mistake)?;
    let pattern = Pattern::new(pattern)?;
    let label = format!("hf://{text}");
    let hub = client(network, 0)?;

    let revision = commit.map_or(revision, str::to_owned);
    let resolve = async |_| {
        let repository = hub.dataset(owner, name);
        let info = repository.info().revision(revision.clone()).expand(vec!["sha".to_owned()]).send();
        let commit = network.unless_stalled(info).await??.sha;
        commit.ok_or_else(|| RemoteError::Refused("the server names no commit".into()))
    };
    let commit = Retries::at_first_contact().until_done(&label, resolve).await?;

    let find = async |failures| {
        let hub = if failures < WHOLE_TRIES { hub.clone() } else { client(network, PAGE_RETRIES)? };
        matching_files(network, &hub.dataset(owner, name), &commit, &pattern).await
    };
    let found = Retries::after_progress().until_done(&label, find).await?;

    let endpoint = Url::parse(hub.endpoint()).map_err(|cause| RemoteError::Refused(cause.to_string()))?;
    let token = token();
    // Parts are fetched as from any web server: `hf-hub` would spend two of the Hub's counted requests on each.
    let file = |(path, size): &(String, u64)| {
        let mut url = endpoint.clone();
        if let Ok(mut parts) = url.path_segments_mut() {
            parts
                .pop_if_empty()
                .extend(["datasets", owner, name, "resolve", &commit])
                .extend(path.split('/'));
        }
        RemoteFile {
            name: format!("hf://datasets/{owner}/{name}/{path}"),
            size: Some(*size),
            version: Some(commit.clone()),
            has_ranges: true,
            location: file::Location::Web(http::Location { url, token: token.clone(), is_pinned: true })
                .into(),
            network,
        }
    };
    let is_folder = found.iter().any(|(path, _)| *path != pattern.text);
    Ok(Listing { files: found.iter().map(file).collect(), is_folder, commit: Some(commit) })
}

/// Each with its size.
async fn matching_files(
    network: &Network,
    repository: &Repository,
    commit: &str,
    pattern: &Pattern,
) -> Result<Vec<(String, u64)>, RemoteError> {
    let under = async |folder: &str, recursive: bool| -> Result<Vec<(String, u64)>, RemoteError> {
        let tree = repository.list_tree().revision(commit).path_in_repo(folder).recursive(recursive);
        let mut entries = pin!(tree.send()?);
        let mut files = Vec::new();
        loop {
            match network.unless_stalled(entries.try_next()).await?.map_err(RemoteError::from) {
                Ok(Some(RepoTreeEntry::File { path, size, .. })) if pattern.matches(&path) => {
                    files.push((path, size));
                }
                Ok(Some(_)) => {}
                Ok(None) => return Ok(files),
                Err(RemoteError::NotFound(_)) if files.is_empty() => return Ok(files),
                Err(error) => return Err(error),
            }
        }
    };
    let files = under(&pattern.folder(), true).await?;
    if files.is_empty() && pattern.is_literal() {
        // Only folders can be listed, so a file is looked for in its own.
        return under(pattern.text.rsplit_once('/').unwrap_or_default().0, false).await;
    }
    Ok(files)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_has_an_optional_revision_and_pattern() {
        for (text, revision, pattern) in [
            ("datasets/a/b", "main", ""),
            ("datasets/a/b/x@y/*.csv", "main", "/x@y/*.csv"),
            ("datasets/a/b@v1.0/data", "v1.0", "/data"),
            ("datasets/a/b@refs/convert/parquet/train", "refs/convert/parquet", "/train"),
            ("datasets/a/b@my%2Fbranch/train", "my/branch", "/train"),
        ] {
            let expected = Address { owner: "a", name: "b", revision: revision.into(), pattern };
            assert_eq!(Address::parse(text), Some(expected));
        }
        for text in ["a/b/c", "datasets/a", "datasets/../b/c", "datasets/a/b@/c"] {
            assert_eq!(Address::parse(text), None, "{text}");
        }
    }
}
