//! A server that answers as the Hugging Face Hub documents, and also as a web server and as S3. It fails on request.

use std::{
    collections::{BTreeMap, VecDeque},
    io::{BufRead, BufReader, Read, Write},
    net::{TcpListener, TcpStream},
    sync::{Arc, Mutex, MutexGuard},
    thread,
    time::Instant,
};

use serde_json::json;

use crate::harness::Desk;

const HUB_TOKEN: &str = "hf_test";
const PAGE_ENTRIES: usize = 3;

type Files = BTreeMap<String, Vec<u8>>;

#[derive(Clone, Copy, Debug)]
pub enum Fault {
    /// Lets the request through, so that the next fault strikes a later one.
    None,
    /// Adds a line break to each file of `main`, without a new commit.
    Change,
    /// With this line in the header.
    Status(u16, &'static str),
    /// Sends half the body, and closes the connection.
    Cut,
    /// Sends half the body, and then nothing.
    Stall,
}

pub struct Request {
    pub at: Instant,
    /// The method and the path.
    pub line: String,
    pub first_byte: usize,
    pub has_token: bool,
}

#[derive(Default)]
pub struct State {
    /// The last is `main`.
    commits: Vec<Files>,
    /// Each strikes the next request whose line holds its text.
    pub faults: VecDeque<(&'static str, Fault)>,
    pub requests: Vec<Request>,
}

#[derive(Clone)]
pub struct HubServer {
    pub url: String,
    /// Another origin, to which large files are redirected.
    storage_url: String,
    state: Arc<Mutex<State>>,
}

struct Answer {
    status: u16,
    headers: String,
    body: Vec<u8>,
}

fn answer(status: u16, headers: impl Into<String>, body: impl Into<Vec<u8>>) -> Answer {
    Answer { status, headers: headers.into(), body: body.into() }
}

fn commit_name(index: usize) -> String {
    format!("{index:040x}")
}

fn etag(content: &[u8]) -> String {
    format!("\"{}\"", herd_jobs::BlobHash::of(content))
}

impl HubServer {
    /// Points the desk's commands at it, with a token and a cache of their own.
    pub fn serve(desk: &mut Desk) -> HubServer {
        let listeners = [(); 2].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
        let [url, storage_url] =
            listeners.each_ref().map(|one| format!("http://{}", one.local_addr().unwrap()));
        let server = HubServer { url, storage_url, state: Arc::default() };
        for listener in listeners {
            let server = server.clone();
            thread::spawn(move || {
                for connection in listener.incoming().flatten() {
                    let server = server.clone();
                    thread::spawn(move || server.handle(connection));
                }
            });
        }
        desk.variables.extend([
            ("HF_ENDPOINT", server.url.clone()),
            ("HF_HOME", "hf".into()),
            ("HF_HUB_CACHE", "hf/hub".into()),
            ("HF_TOKEN", HUB_TOKEN.into()),
            ("AWS_ENDPOINT", server.url.clone()),
            ("AWS_ENDPOINT_URL", server.url.clone()),
            ("AWS_ALLOW_HTTP", "true".into()),
            ("AWS_ACCESS_KEY_ID", "key".into()),
            ("AWS_SECRET_ACCESS_KEY", "secret".into()),
            ("NO_PROXY", "*".into()),
        ]);
        server
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    /// Returns the commit's name.
    pub fn commit(&self, files: impl IntoIterator<Item = (String, Vec<u8>)>) -> String {
        let mut state = self.state();
        state.commits.push(files.into_iter().collect());
        commit_name(state.commits.len() - 1)
    }

    fn handle(&self, mut connection: TcpStream) -> Option<()> {
        let lines = BufReader::new(&connection).lines().map_while(Result::ok);
        let head: Vec<String> = lines.take_while(|line| !line.is_empty()).collect();
        let header = |name: &str| head.iter().find_map(|line| line.strip_prefix(name)?.strip_prefix(": "));
        let (line, _) = head.first()?.rsplit_once(' ')?;
        let line = line.replace("%3D", "=").replace("%2F", "/");
        let range = header("range").and_then(|range| range.strip_prefix("bytes=")?.split_once('-'));
        let range = range.map(|(first, last)| (first.parse().unwrap(), last.parse().unwrap()));
        let has_token = header("authorization") == Some(&format!("Bearer {HUB_TOKEN}"));

        let mut state = self.state();
        let first_byte = range.map_or(0, |(first, _)| first);
        state.requests.push(Request { at: Instant::now(), line: line.clone(), first_byte, has_token });
        let fault = state.faults.iter().position(|(text, _)| line.contains(text));
        let fault = fault.and_then(|index| state.faults.remove(index)).map(|(_, fault)| fault);
        if matches!(fault, Some(Fault::Change)) {
            state.commits.last_mut()?.values_mut().for_each(|bytes| bytes.push(b'\n'));
        }
        let Answer { status, headers, body } = match fault {
            Some(Fault::Status(status, header)) => answer(status, header, "{\"error\": \"not now\"}"),
            _ => self
                .route(&state.commits, line.split_once(' ')?.1, range, has_token)
                .unwrap_or(answer(404, "", "")),
        };
        drop(state);

        let length = body.len();
        write!(
            connection,
            "HTTP/1.1 {status} -\r\n{headers}Content-Length: {length}\r\nConnection: close\r\n\r\n"
        )
        .ok()?;
        let sent = match fault {
            _ if line.starts_with("HEAD") => 0,
            Some(Fault::Cut | Fault::Stall) => length / 2,
            _ => length,
        };
        connection.write_all(&body[..sent]).ok()?;
        if matches!(fault, Some(Fault::Stall)) {
            connection.read_to_end(&mut Vec::new()).ok()?;
        }
        Some(())
    }

    fn route(
        &self,
        commits: &[Files],
        target: &str,
        range: Option<(usize, usize)>,
        has_token: bool,
    ) -> Option<Answer> {
        let (path, query) = target.split_once('?').unwrap_or((target, ""));
        let parameter =
            |name: &str| query.split('&').find_map(|pair| pair.strip_prefix(name)?.strip_prefix('='));
        let index_of = |revision: &str| match revision {
            "main" => commits.len().checked_sub(1),
            _ => (0..commits.len()).find(|&index| commit_name(index) == revision),
        };
        let main = commits.last()?;
        let parts: Vec<&str> = path.split('/').skip(1).collect();
        Some(match &parts[..] {
            ["storage", commit, file @ ..] => {
                content(commits[index_of(commit)?].get(&file.join("/"))?, range)
            }
            ["web" | "bucket", file @ ..] if !file.is_empty() => content(main.get(&file.join("/"))?, range),
            ["no-ranges", file @ ..] => content(main.get(&file.join("/"))?, None),
            ["bucket"] => bucket_listing(main, parameter("prefix").unwrap_or_default()),
            _ if !has_token => answer(401, "", ""),
            ["api", "datasets", "owner", "games", "revision", revision] => answer(
                200,
                "",
                json!({ "id": "owner/games", "sha": commit_name(index_of(revision)?) }).to_string(),
            ),
            ["api", "datasets", "owner", "games", "tree", commit, folder @ ..] => {
                let start: usize = parameter("cursor").map_or(0, |cursor| cursor.parse().unwrap());
                let recursive = parameter("recursive").unwrap_or("false");
                let entries = tree(&commits[index_of(commit)?], &folder.join("/"), recursive == "true")?;
                let end = entries.len().min(start + PAGE_ENTRIES);
                let link = format!(
                    "Link: <{}{path}?recursive={recursive}&cursor={end}>; rel=\"next\"\r\n",
                    self.url
                );
                answer(
                    200,
                    if end < entries.len() { &link } else { "" },
                    json!(entries[start..end]).to_string(),
                )
            }
            // The Hub sends a request for a renamed repository on to itself, where it needs the token again.
            ["old", "model", rest @ ..] => {
                answer(307, format!("Location: /owner/model/{}\r\n", rest.join("/")), "")
            }
            ["datasets", "owner", "games", "resolve", revision, file @ ..]
            | ["owner", "model", "resolve", revision, file @ ..] => {
                let index = index_of(revision)?;
                let file = file.join("/");
                let bytes = commits[index].get(&file)?;
                let commit = commit_name(index);
                let mut found = if file.ends_with(".json") {
                    content(bytes, range)
                } else {
                    let linked =
                        format!("X-Linked-Etag: {}\r\nX-Linked-Size: {}\r\n", etag(bytes), bytes.len());
                    answer(
                        302,
                        format!("Location: {}/storage/{commit}/{file}\r\n{linked}", self.storage_url),
                        "",
                    )
                };
                found.headers += &format!("X-Repo-Commit: {commit}\r\n");
                found
            }
            _ => return None,
        })
    }
}

fn content(bytes: &[u8], range: Option<(usize, usize)>) -> Answer {
    let headers = format!("ETag: {}\r\nLast-Modified: Mon, 04 Jan 2027 12:00:00 GMT\r\n", etag(bytes));
    let Some((first, last)) = range else { return answer(200, headers, bytes) };
    let last = last.min(bytes.len() - 1);
    answer(
        206,
        format!("{headers}Content-Range: bytes {first}-{last}/{}\r\n", bytes.len()),
        &bytes[first..=last],
    )
}

/// None unless it is a folder.
fn tree(files: &Files, folder: &str, recursive: bool) -> Option<Vec<serde_json::Value>> {
    let prefix = if folder.is_empty() { String::new() } else { format!("{folder}/") };
    let is_listed =
        |path: &str| path.strip_prefix(&prefix).is_some_and(|rest| recursive || !rest.contains('/'));
    let entry = |(path, bytes): (&String, &Vec<u8>)| json!({ "type": "file", "oid": "0", "path": path, "size": bytes.len() });
    let entries: Vec<_> = files.iter().filter(|(path, _)| is_listed(path)).map(entry).collect();
    (!entries.is_empty()).then_some(entries)
}

fn bucket_listing(files: &Files, prefix: &str) -> Answer {
    let entry = |(key, bytes): (&String, &Vec<u8>)| {
        let details = format!("<Size>{}</Size><ETag>{}</ETag>", bytes.len(), etag(bytes));
        format!(
            "<Contents><Key>{key}</Key>{details}<LastModified>2027-01-04T12:00:00Z</LastModified></Contents>"
        )
    };
    let entries: String = files.iter().filter(|(key, _)| key.starts_with(prefix)).map(entry).collect();
    answer(200, "", format!("<ListBucketResult>{entries}</ListBucketResult>"))
}
