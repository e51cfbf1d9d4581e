//! Files on web servers, in S3 and on the Hugging Face Hub, read in parts over a network that fails.
//!
//! [`list`] finds the files that a URL stands for, and pins each to its present content. Every call blocks, and may
//! be made with or without an async runtime around it.

mod error;
mod file;
mod http;
mod hub;
mod network;
mod pattern;
mod retry;
mod s3;

pub use error::RemoteError;
pub use file::{Download, RemoteFile};
pub use hub::HubModel;

use self::network::Network;

/// The files that a URL stands for, in order of name.
pub struct Listing {
    pub files: Vec<RemoteFile>,
    /// The commit, for a data set on the Hub.
    pub commit: Option<String>,
    /// False if the URL names one file, and not a folder or a pattern.
    pub is_folder: bool,
}

/// `commit` is taken in place of the revision that an `hf://` URL names.
pub fn list(url: &str, commit: Option<&str>) -> Result<Listing, RemoteError> {
    let network = Network::shared()?;
    let (scheme, rest) = url.split_once("://").unwrap_or_default();
    let mut listing = match scheme.to_ascii_lowercase().as_str() {
        "http" | "https" => network.block_on(http::list(network, url)),
        "s3" => network.block_on(s3::list(network, rest)),
        "hf" => network.block_on(hub::list(network, rest, commit)),
        _ => Err(RemoteError::Address("a URL starts with https://, http://, s3:// or hf://datasets/".into())),
    }?;
    if listing.files.is_empty() {
        return Err(RemoteError::NoMatch);
    }
    listing.files.sort_by(|left, right| left.name.cmp(&right.name));
    Ok(listing)
}

/// The URL without its password and query, which may be secrets.
pub fn public_name(url: &str) -> String {
    let (scheme, rest) = url.split_once("://").unwrap_or(("", url));
    // A password with a raw `/`, `?` or `#` spoils the URL, and then only the last `@` shows where it ends.
    let is_spoilt = url::Url::parse(url).is_err();
    let rest = rest.rsplit_once('@').filter(|_| is_spoilt).map_or(rest, |(_, after)| after);
    // In the other schemes, `?` is part of a pattern.
    let is_web = scheme.to_ascii_lowercase().starts_with("http");
    let rest = rest.split(|character| is_web && matches!(character, '?' | '#')).next().unwrap_or(rest);
    let host_end = rest.find('/').unwrap_or(rest.len());
    let host_start = rest[..host_end].rfind('@').map_or(0, |at| at + 1);
    format!("{scheme}://{}", &rest[host_start..])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_public_name_has_no_secrets() {
        assert_eq!(public_name("https://me:secret@host/a@b.pgn?signature=x#y"), "https://host/a@b.pgn");
        assert_eq!(public_name("s3://key:secret@bucket/0?.pgn"), "s3://bucket/0?.pgn");
        assert_eq!(public_name("s3://key:sec/ret@bucket/a.pgn"), "s3://bucket/a.pgn");
        assert_eq!(public_name("https://me:sec#ret@host/a.pgn?signature=x"), "https://host/a.pgn");
        assert_eq!(public_name("hf://datasets/a/b@v1/*.csv"), "hf://datasets/a/b@v1/*.csv");
    }
}
