//! Lines to and from an engine, with its exit watched beside its output and bounds on time and size.

use std::{
    collections::VecDeque,
    io,
    process::{Command, ExitStatus},
    time::Duration,
};

use tokio::{
    io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWriteExt, BufReader},
    process::{ChildStderr, ChildStdin, ChildStdout},
    sync::oneshot,
    time::{Instant, sleep_until, timeout, timeout_at},
};

use super::{
    Fault,
    child::{Child, EndOnDrop, TIME_TO_QUIT},
    error::excerpt,
};

const MAX_LINE: usize = 64 << 10;
const MAX_ANSWER: usize = 32 << 20;
/// What a line counts for beyond its length, so that a flood of empty lines ends soon too.
const LINE_COST: usize = 64;
const LAST_WORDS: usize = 8;
/// For the output of a dead process to arrive, and for a killed one to go.
const GRACE: Duration = Duration::from_secs(2);

pub(super) struct Process {
    group: EndOnDrop,
    /// Closed on stopping, for an engine that knows no `quit`.
    stdin: Option<ChildStdin>,
    stdout: Lines<ChildStdout>,
    stderr: Lines<ChildStderr>,
    exit: oneshot::Receiver<io::Result<ExitStatus>>,
    exit_status: Option<io::Result<ExitStatus>>,
    answer_size: usize,
    last_words: VecDeque<String>,
}

impl Process {
    pub async fn spawn(command: Command) -> io::Result<Process> {
        let Child { group, stdin, stdout, stderr, exit } = Child::spawn(command).await?;
        Ok(Process {
            group,
            stdin: Some(stdin),
            stdout: Lines::new(stdout),
            stderr: Lines::new(stderr),
            exit,
            exit_status: None,
            answer_size: 0,
            last_words: VecDeque::new(),
        })
    }

    /// A failure to write shows in the next read, as an exit or as silence, where more is known of it.
    pub async fn send(&mut self, lines: &str, deadline: Instant) {
        self.answer_size = 0;
        if let Some(stdin) = &mut self.stdin {
            let _ = timeout_at(deadline, stdin.write_all(lines.as_bytes())).await;
        }
    }

    /// The next line of standard output, or `None` at the deadline.
    pub async fn receive(&mut self, mut deadline: Instant) -> Result<Option<String>, Fault> {
        while self.stdout.open || self.stderr.open || !self.exit.is_terminated() {
            tokio::select! {
                // Output first: what an engine said in time counts, however late we are to read it.
                biased;
                line = self.stdout.next(), if self.stdout.open => {
                    if let Some(line) = line {
                        self.note(&line)?;
                        return Ok(Some(line));
                    }
                }
                line = self.stderr.next(), if self.stderr.open => {
                    if let Some(line) = line {
                        self.note(&line)?;
                    }
                }
                status = &mut self.exit, if !self.exit.is_terminated() => {
                    self.exit_status = Some(status.unwrap_or_else(|cause| Err(io::Error::other(cause))));
                    deadline = Instant::now() + GRACE;
                }
                () = sleep_until(deadline) => break,
            }
        }
        self.exit_status.take().map_or(Ok(None), |status| Err(Fault::Exited(status)))
    }

    /// Ends the process with its children, and waits until it is reaped.
    pub async fn stop(&mut self) {
        self.group.end();
        self.stdin = None;
        if !self.exit.is_terminated() {
            let _ = timeout(TIME_TO_QUIT + GRACE, &mut self.exit).await;
        }
    }

    pub fn was_suspended(&self) -> bool {
        self.group.was_suspended()
    }

    /// The last lines of both streams, and any that the engine left unfinished.
    pub fn last_words(&self) -> Vec<String> {
        let unfinished = [&self.stdout.partial, &self.stderr.partial];
        let unfinished = unfinished.map(|bytes| excerpt(&String::from_utf8_lossy(bytes)));
        self.last_words.iter().cloned().chain(unfinished).filter(|line| !line.is_empty()).collect()
    }

    fn note(&mut self, line: &str) -> Result<(), Fault> {
        if !line.trim().is_empty() {
            if self.last_words.len() == LAST_WORDS {
                self.last_words.pop_front();
            }
            self.last_words.push_back(excerpt(line));
        }
        self.answer_size += line.len() + LINE_COST;
        if line.len() > MAX_LINE {
            Err(Fault::Flooded("a line of more than 64 KiB"))
        } else if self.answer_size > MAX_ANSWER {
            Err(Fault::Flooded("too many lines for one answer"))
        } else {
            Ok(())
        }
    }
}

struct Lines<R> {
    reader: BufReader<R>,
    /// Kept here so that a read can be cancelled without loss.
    partial: Vec<u8>,
    open: bool,
}

impl<R: AsyncRead + Unpin> Lines<R> {
    fn new(stream: R) -> Self {
        Lines { reader: BufReader::new(stream), partial: Vec::new(), open: true }
    }

    /// A line that is too long is cut just past the limit.
    async fn next(&mut self) -> Option<String> {
        let room = (MAX_LINE + 1).saturating_sub(self.partial.len());
        let read = (&mut self.reader).take(room as u64).read_until(b'\n', &mut self.partial).await;
        self.open = read.is_ok() && !self.partial.is_empty();
        let line = self.open.then(|| String::from_utf8_lossy(&self.partial).into_owned());
        self.partial.clear();
        line
    }
}
