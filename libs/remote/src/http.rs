//! Files on web servers.

use std::{
    ops::Range,
    time::{Duration, SystemTime},
};

use futures::{StreamExt, TryStreamExt};
use reqwest::{Response, StatusCode, header::HeaderMap};
use url::Url;

use crate::{
    Listing, RemoteError, RemoteFile,
    file::{self, Body},
    network::Network,
    public_name,
    retry::Retries,
};

pub(crate) struct Location {
    pub url: Url,
    pub token: Option<String>,
    /// Whether the URL itself fixes the content. Otherwise each answer is checked against the file's version.
    pub is_pinned: bool,
}

fn header<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    Some(headers.get(name)?.to_str().ok()?.trim())
}

/// From `Retry-After`, in seconds or as a date, or from the Hub's `RateLimit: "resolvers";r=0;t=55`.
fn asked_wait(headers: &HeaderMap, now: SystemTime) -> Option<Duration> {
    let seconds = |text: &str| text.parse().ok().map(Duration::from_secs);
    let until = |date| Some(httpdate::parse_http_date(date).ok()?.duration_since(now).unwrap_or_default());
    let until_reset = || {
        let fields = || header(headers, "ratelimit").unwrap_or_default().split([';', ',']).map(str::trim);
        fields().skip_while(|&field| field != "r=0").find_map(|field| seconds(field.strip_prefix("t=")?))
    };
    header(headers, "retry-after").and_then(|text| seconds(text).or_else(|| until(text))).or_else(until_reset)
}

fn version(response: &Response) -> Option<String> {
    ["etag", "last-modified"].iter().find_map(|name| header(response.headers(), name)).map(str::to_owned)
}

/// Where the answer starts in the file, and the file's size if it says.
fn extent(response: &Response) -> Result<(u64, Option<u64>), RemoteError> {
    if response.status() != StatusCode::PARTIAL_CONTENT {
        return Ok((0, response.content_length()));
    }
    let parse = |range: &str| {
        let (start, rest) = range.strip_prefix("bytes ")?.split_once('-')?;
        Some((start.parse().ok()?, rest.split_once('/')?.1.parse().ok()))
    };
    let extent = header(response.headers(), "content-range").and_then(parse);
    extent.ok_or_else(|| RemoteError::Refused("the server sent a part without saying which".into()))
}

impl Location {
    async fn get(&self, network: &Network, part: Option<Range<u64>>) -> Result<Response, RemoteError> {
        let mut request = network.client.get(self.url.clone());
        if let Some(part) = part {
            request = request.header("range", format!("bytes={}-{}", part.start, part.end - 1));
        }
        if let Some(token) = &self.token {
            request = request.bearer_auth(token);
        }
        let response = request.send().await?;
        let wait = asked_wait(response.headers(), SystemTime::now());
        match response.status() {
            status if status.is_success() => Ok(response),
            StatusCode::NOT_FOUND => Err(RemoteError::NotFound("file")),
            status @ StatusCode::TOO_MANY_REQUESTS => Err(RemoteError::Busy { status, wait }),
            status if status.is_server_error() && wait.is_some() => Err(RemoteError::Busy { status, wait }),
            StatusCode::UNAUTHORIZED if self.is_pinned => Err(RemoteError::HubDenied),
            status => Err(RemoteError::Status(status)),
        }
    }

    pub async fn request(&self, file: &RemoteFile, part: Range<u64>) -> Result<Body, RemoteError> {
        let wanted_start = part.start;
        let response = self.get(file.network, Some(part).filter(|_| file.has_ranges)).await?;
        let (start, size) = extent(&response)?;
        let has_other_size = size.zip(file.size).is_some_and(|(now, before)| now != before);
        if has_other_size || !self.is_pinned && version(&response) != file.version {
            return Err(RemoteError::Changed);
        }
        if start > wanted_start {
            return Err(RemoteError::Refused("the server sent another part than was asked for".into()));
        }
        Ok(Body { start, chunks: response.bytes_stream().map_err(RemoteError::from).boxed() })
    }
}

pub(crate) async fn list(network: &'static Network, text: &str) -> Result<Listing, RemoteError> {
    let url =
        Url::parse(text).map_err(|cause| RemoteError::Address(format!("this is not a URL: {cause}")))?;
    let location = Location { url, token: None, is_pinned: false };
    let name = public_name(text);
    // A signed URL allows no HEAD, and only a request for a part shows whether parts are served.
    let first_byte = async |_| match network.unless_stalled(location.get(network, Some(0..1))).await? {
        Err(RemoteError::Status(StatusCode::RANGE_NOT_SATISFIABLE)) => {
            network.unless_stalled(location.get(network, None)).await?
        }
        answer => answer,
    };
    let response = Retries::at_first_contact().until_done(&name, first_byte).await?;
    let (_, size) = extent(&response)?;
    let file = RemoteFile {
        name,
        size,
        version: version(&response),
        has_ranges: response.status() == StatusCode::PARTIAL_CONTENT && size.is_some(),
        location: file::Location::Web(location).into(),
        network,
    };
    Ok(Listing { files: vec![file], commit: None, is_folder: false })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_server_may_ask_for_a_wait_in_three_ways() {
        let now = httpdate::parse_http_date("Mon, 04 Jan 2027 12:00:00 GMT").unwrap();
        for (name, value, seconds) in [
            ("retry-after", "7", Some(7)),
            ("retry-after", "Mon, 04 Jan 2027 12:00:30 GMT", Some(30)),
            ("ratelimit", "\"resolvers\";r=0;t=55", Some(55)),
            ("ratelimit", "\"resolvers\";r=2999;t=55", None),
        ] {
            let headers = HeaderMap::from_iter([(name.parse().unwrap(), value.parse().unwrap())]);
            assert_eq!(asked_wait(&headers, now), seconds.map(Duration::from_secs), "{value}");
        }
    }
}
