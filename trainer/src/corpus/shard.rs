//! The games of one file, parsed, in the form that is cached and mapped into memory.
//!
//! Each game is a [`Head`], its FEN, its moves and its labels. After the last come the counts of games
//! that were skipped, as JSON, that text's length, and a checksum of all before it.

use std::{
    collections::BTreeMap,
    fs::File,
    io::{self, BufWriter, Write},
    ops::Deref,
};

use bytemuck::{Pod, Zeroable};
use herd_records::{GameFacts, Record};
use herd_rules::{Board, Game, Move, Outcome, Position, Side};
use memmap2::Mmap;
use xxhash_rust::xxh3::{Xxh3, xxh3_64};

use super::labels::{self, Labels};

/// How many games were skipped, by cause.
pub(super) type Skipped = BTreeMap<String, usize>;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, packed)]
struct Head {
    digest: u64,
    label_bytes: u32,
    plies: u16,
    rating: u16,
    /// 0 for the usual start.
    fen_bytes: u16,
    /// 0 for none.
    outcome: u8,
    flags: u8,
}

const OFFSET_BITS: u32 = 44;

const IS_CHESS: u8 = 1;
const ENDS_IN_MATE: u8 = 2;
const LOOKS_LIKE_START: u8 = 4;

/// [`StoredGame::game`] reads this back.
fn game_flag(game: Game) -> u8 {
    match game {
        Game::Xiangqi => 0,
        Game::Chess => IS_CHESS,
    }
}

#[derive(Clone, Copy)]
pub(crate) struct StoredGame<'a> {
    head: Head,
    /// From after the head to the shard's end.
    bytes: &'a [u8],
}

impl GameFacts for StoredGame<'_> {
    fn rating(&self) -> u32 {
        self.head.rating.into()
    }

    fn outcome(&self) -> Option<Outcome> {
        Outcome::ALL.into_iter().find(|&outcome| outcome as u8 == self.head.outcome)
    }

    fn plies(&self) -> usize {
        self.head.plies.into()
    }

    fn looks_like_start(&self) -> bool {
        self.head.flags & LOOKS_LIKE_START != 0
    }

    fn ends_in_mate(&self) -> bool {
        self.head.flags & ENDS_IN_MATE != 0
    }

    fn digest(&self) -> u64 {
        self.head.digest
    }
}

impl<'a> StoredGame<'a> {
    fn at(bytes: &'a [u8]) -> StoredGame<'a> {
        let (head, bytes) = bytes.split_at(size_of::<Head>());
        StoredGame { head: bytemuck::pod_read_unaligned(head), bytes }
    }

    pub fn game(&self) -> Game {
        if self.head.flags & IS_CHESS == 0 { Game::Xiangqi } else { Game::Chess }
    }

    pub fn winner(&self) -> Option<Side> {
        Side::BOTH.into_iter().find(|&side| self.outcome() == Some(Outcome::win_for(side)))
    }

    /// None for the usual start.
    pub fn start(&self) -> Option<Board> {
        let fen = String::from_utf8_lossy(&self.bytes[..self.head.fen_bytes.into()]);
        (!fen.is_empty()).then(|| Board::from_fen(self.game(), &fen).expect("it was read back when stored"))
    }

    pub fn moves(&self) -> impl Iterator<Item = Move> + use<'a> {
        let bytes = &self.bytes[self.head.fen_bytes.into()..self.labels_start()];
        bytes.as_chunks().0.iter().map(|&bits| Move::from_bits(u16::from_le_bytes(bits)))
    }

    pub fn labels(&self) -> Labels<'a> {
        Labels(&self.bytes[self.labels_start()..][..self.head.label_bytes as usize])
    }

    fn labels_start(&self) -> usize {
        usize::from(self.head.fen_bytes) + 2 * self.plies()
    }

    fn size(&self) -> usize {
        size_of::<Head>() + self.labels_start() + self.head.label_bytes as usize
    }
}

pub(super) struct Shard {
    bytes: Box<dyn Deref<Target = [u8]> + Send + Sync>,
    games_end: usize,
    pub skipped: Skipped,
}

impl Shard {
    /// None if the file is not whole.
    #[allow(unsafe_code)]
    pub fn open(file: &File) -> io::Result<Option<Shard>> {
        // SAFETY: a shard is never written once it has its name, only replaced or unlinked.
        let bytes = unsafe { Mmap::map(file)? };
        let check = || {
            let (body, checksum) = bytes.split_last_chunk()?;
            let (body, length) = (xxh3_64(body) == u64::from_le_bytes(*checksum))
                .then(|| body.split_last_chunk())
                .flatten()?;
            let games_end = body.len().checked_sub(u32::from_le_bytes(*length) as usize)?;
            Some((games_end, serde_json::from_slice(&body[games_end..]).ok()?))
        };
        Ok(check().map(|(games_end, skipped)| Shard { bytes: Box::new(bytes), games_end, skipped }))
    }

    pub fn game(&self, offset: usize) -> StoredGame<'_> {
        StoredGame::at(&self.bytes[offset..])
    }

    /// Each with its offset.
    pub fn games(&self) -> impl Iterator<Item = (usize, StoredGame<'_>)> {
        let at = |offset| (offset < self.games_end).then(|| (offset, self.game(offset)));
        std::iter::successors(at(0), move |(offset, game)| at(offset + game.size()))
    }
}

/// A shard's number, and an offset in it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Place(u64);

pub(crate) struct Shards(pub(super) Vec<Shard>);

impl Shards {
    pub fn game(&self, place: Place) -> StoredGame<'_> {
        self.0[(place.0 >> OFFSET_BITS) as usize].game((place.0 % (1 << OFFSET_BITS)) as usize)
    }

    pub(super) fn games(&self) -> impl Iterator<Item = (Place, StoredGame<'_>)> {
        self.0.iter().zip(0u64..).flat_map(|(shard, number)| {
            shard.games().map(move |(offset, game)| (Place(number << OFFSET_BITS | offset as u64), game))
        })
    }
}

/// Games from a stream, which are never cached.
#[derive(Default)]
pub(crate) struct MemoryShard {
    bytes: Vec<u8>,
    pub(super) skipped: Skipped,
}

impl MemoryShard {
    /// None if the game is skipped. Only a filter asks about mates, so the one that it has passed saves a replay.
    pub fn push(&mut self, record: &Record, only_mates: bool) -> Option<(Place, StoredGame<'_>)> {
        let packed = pack_with(record, only_mates)
            .inspect_err(|&cause| *self.skipped.entry(cause.into()).or_default() += 1)
            .ok()?;
        let offset = self.bytes.len();
        self.bytes.extend(packed);
        Some((Place(offset as u64), StoredGame::at(&self.bytes[offset..])))
    }

    pub fn finish(self) -> Shards {
        Shards(vec![Shard {
            games_end: self.bytes.len(),
            bytes: Box::new(self.bytes),
            skipped: self.skipped,
        }])
    }
}

/// The game as a shard stores it, or why it is skipped.
pub(super) fn pack(record: &Record) -> Result<Vec<u8>, &'static str> {
    pack_with(record, record.ends_in_mate())
}

fn pack_with(record: &Record, ends_in_mate: bool) -> Result<Vec<u8>, &'static str> {
    let (start, game) = (&record.start, record.start.game());
    let labels = labels::pack(record).ok_or("with labels that do not fit its moves")?;
    let fen = if start.is_start() { String::new() } else { start.fen() };
    if !fen.is_empty() && Board::from_fen(game, &fen).is_err() {
        return Err("bad position");
    }
    let moves: Vec<u8> = record.moves.iter().flat_map(|played| played.bits().to_le_bytes()).collect();
    let flag = |holds: bool, flag: u8| if holds { flag } else { 0 };
    let head = Head {
        digest: record.digest(),
        label_bytes: labels.len() as u32,
        plies: record.moves.len() as u16,
        rating: record.rating() as u16,
        fen_bytes: fen.len() as u16,
        outcome: record.outcome.map_or(0, |outcome| outcome as u8),
        flags: game_flag(game)
            | flag(ends_in_mate, ENDS_IN_MATE)
            | flag(start.looks_like_start(), LOOKS_LIKE_START),
    };
    Ok([bytemuck::bytes_of(&head), fen.as_bytes(), &moves, &labels].concat())
}

pub(super) struct ShardWriter<'a> {
    file: BufWriter<&'a File>,
    checksum: Xxh3,
    skipped: Skipped,
}

impl ShardWriter<'_> {
    pub fn new(file: &File) -> ShardWriter<'_> {
        ShardWriter { file: BufWriter::new(file), checksum: Xxh3::new(), skipped: Skipped::new() }
    }

    pub fn skip(&mut self, cause: &str) {
        *self.skipped.entry(cause.to_owned()).or_default() += 1;
    }

    pub fn finish(mut self) -> io::Result<()> {
        let skipped = serde_json::to_vec(&self.skipped)?;
        self.write(&skipped)?;
        self.write(&(skipped.len() as u32).to_le_bytes())?;
        self.write(&self.checksum.digest().to_le_bytes())?;
        self.file.flush()
    }

    pub fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.checksum.update(bytes);
        self.file.write_all(bytes)
    }
}
