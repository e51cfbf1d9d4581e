//! What the replicas tell each other through Redis: that something has changed, and questions and answers.
//! Changes only speed things up: whoever waits for one also looks for itself every few seconds.

use std::{collections::HashMap, hash::Hash, sync::Mutex};

use herd_jobs::{Answer, Question};
use herd_proto::Message;
use tokio::sync::{mpsc, watch};

use crate::error::locked;

pub(crate) const QUESTIONS: &str = "herd:questions";
pub(crate) const ANSWERS: &str = "herd:answers";
pub(crate) const CHANNELS: [&str; 3] = ["herd:changes", QUESTIONS, ANSWERS];
const MAILBOX_CAPACITY: usize = 64;

/// How many times each has changed.
#[derive(Clone, Copy, Default)]
pub(crate) struct Changes {
    /// A job has started or stopped.
    pub jobs: u64,
    /// There are more items to lease.
    pub items: u64,
    pub tags: u64,
}

/// The tasks on this replica that wait for a message, by address.
pub(crate) struct Mailboxes<K, T>(Mutex<HashMap<K, mpsc::Sender<T>>>);

impl<K, T> Default for Mailboxes<K, T> {
    fn default() -> Self {
        Mailboxes(Mutex::default())
    }
}

impl<K: Eq + Hash, T> Mailboxes<K, T> {
    pub fn open(&self, address: K) -> mpsc::Receiver<T> {
        let (sender, receiver) = mpsc::channel(MAILBOX_CAPACITY);
        locked(&self.0).insert(address, sender);
        receiver
    }

    fn deliver(&self, address: &K, message: T) {
        if let Some(mailbox) = locked(&self.0).get(address) {
            let _ = mailbox.try_send(message);
        }
    }

    fn forget_closed(&self) {
        locked(&self.0).retain(|_, mailbox| !mailbox.is_closed());
    }
}

#[derive(Default)]
pub(crate) struct Relay {
    pub changes: watch::Sender<Changes>,
    /// By worker.
    pub questions: Mailboxes<String, Box<Question>>,
    /// By question.
    pub answers: Mailboxes<u64, Answer>,
}

impl Relay {
    /// Wakes all who wait, after a time in which no message could arrive.
    pub fn note_missed_changes(&self) {
        self.note_change(b"jobs");
    }

    fn note_change(&self, what: &[u8]) {
        self.changes.send_modify(|changes| match what {
            b"items" => changes.items += 1,
            b"tags" => changes.tags += 1,
            _ => changes.jobs += 1,
        });
    }

    /// A question follows its worker's id and a space.
    pub fn receive(&self, channel: &str, payload: &[u8]) -> Option<()> {
        match channel {
            QUESTIONS => {
                let space = payload.iter().position(|&byte| byte == b' ')?;
                let worker = str::from_utf8(&payload[..space]).ok()?.to_owned();
                self.questions.deliver(&worker, Question::decode(&payload[space + 1..]).ok()?.into());
            }
            ANSWERS => {
                let answer = Answer::decode(payload).ok()?;
                self.answers.deliver(&answer.id.clone(), answer);
            }
            _ => self.note_change(payload),
        }
        Some(())
    }

    pub fn forget_closed(&self) {
        self.questions.forget_closed();
        self.answers.forget_closed();
    }
}
