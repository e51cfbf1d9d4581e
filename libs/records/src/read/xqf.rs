//! XQF, versions 10 to 18: a binary header, then a tree of moves, both obfuscated from version 11.

use std::io::{self, BufReader, Read};

use herd_rules::{Game, Outcome};

use super::{draft::Draft, input::Bytes, setup};
use crate::error::{Fault, Place, Problem};

const HEADER_BYTES: usize = 1024;
/// Each tag's offset and greatest length.
const TAGS: [(&str, usize, usize); 5] =
    [("Title", 80, 63), ("Event", 208, 63), ("Date", 272, 15), ("Red", 304, 15), ("Black", 320, 15)];
/// The format masks its records with this text.
const STREAM_SEED: &[u8; 32] = b"[(C) Copyright Mr. Dong Shiwei.]";

/// Text can start with `XQ` too, but holds no NUL.
pub(super) fn recognises(head: &[u8]) -> bool {
    head.starts_with(b"XQ") && head.contains(&0)
}

pub(super) fn read(bytes: Bytes) -> Result<Draft, Fault> {
    let mut draft = Draft::new(Some(Game::Xiangqi), Place::File);
    match fill(&mut draft, BufReader::new(bytes)) {
        Err(Problem::Io(cause)) if cause.kind() == io::ErrorKind::UnexpectedEof => {
            draft.fail(Problem::Malformed("the XQF file ends before its main line does"), Place::File);
        }
        other => other?,
    }
    Ok(draft)
}

fn fill(draft: &mut Draft, mut bytes: impl Read) -> Result<(), Problem> {
    let mut header = [0; HEADER_BYTES];
    bytes.read_exact(&mut header)?;
    let version = header[2];
    if !(10..=18).contains(&version) {
        return Err(Problem::Refused("XQF of a version outside 10 to 18"));
    }
    let keys = if version == 10 { Keys::default() } else { Keys::of(&header) };
    for (name, offset, longest) in TAGS {
        let stored = &header[offset + 1..][..longest.min(header[offset].into())];
        let before_nul = stored.split(|&byte| byte == 0).next().unwrap_or_default();
        let (value, _) = encoding_rs::GBK.decode_without_bom_handling(before_nul);
        if !value.trim().is_empty() {
            draft.add_tag(name, value.trim().to_owned(), Place::File);
        }
    }
    draft.outcome = match header[51] {
        1 => Some(Outcome::FirstWins),
        2 => Some(Outcome::SecondWins),
        3 | 4 => Some(Outcome::Draw),
        _ => None,
    };

    let mut records = Records { bytes, offset: HEADER_BYTES as u64, version, keys: &keys };
    // The first record is the tree's root, which is no move.
    let mut record = records.next()?;
    while record.has_next && draft.fault.is_none() {
        records.skip(record.comment_bytes)?;
        record = records.next()?;
        let [from, to] = record.squares;
        setup::add_move(draft, [square(from), square(to)], || format!("{from}-{to}"), Place::File);
    }

    let mut squares: [u8; 32] = std::array::from_fn(|index| header[16 + index].wrapping_sub(keys.position));
    if version >= 12 {
        squares.rotate_right((usize::from(keys.position) + 1) % 32);
    }
    setup::place_pieces(draft, squares.map(square), Place::File);
    Ok(())
}

fn square(stored: u8) -> Option<u8> {
    setup::square(stored / 10, stored % 10)
}

#[derive(Default)]
struct Keys {
    position: u8,
    origin: u8,
    destination: u8,
    comment_length: u32,
    stream: [u8; 32],
}

impl Keys {
    fn of(header: &[u8; HEADER_BYTES]) -> Keys {
        let mix = |key: u8, factor: u8| {
            key.wrapping_mul(key).wrapping_mul(54).wrapping_add(221).wrapping_mul(factor)
        };
        let position = mix(header[13], header[13]);
        let origin = mix(header[14], position);
        let mask = |index: usize| header[12 + index % 4] & header[3] | header[8 + index % 4];
        Keys {
            position,
            origin,
            destination: mix(header[15], origin),
            comment_length: u32::from(u16::from_be_bytes([header[12], header[13]])) % 32_000 + 767,
            stream: std::array::from_fn(|index| STREAM_SEED[index] & mask(index)),
        }
    }
}

struct Node {
    squares: [u8; 2],
    has_next: bool,
    comment_bytes: u64,
}

/// The tree is stored depth first, so the main line is its leading records.
struct Records<'a, R> {
    bytes: R,
    offset: u64,
    version: u8,
    keys: &'a Keys,
}

impl<R: Read> Records<'_, R> {
    fn next(&mut self) -> io::Result<Node> {
        let [from, to, flags, _] = self.four_bytes()?;
        let (has_next, has_comment) = match self.version {
            10 => (flags & 0xf0 != 0, true),
            _ => (flags & 0x80 != 0, flags & 0x20 != 0),
        };
        let length = if has_comment && has_next { i32::from_le_bytes(self.four_bytes()?) } else { 0 };
        Ok(Node {
            squares: [
                from.wrapping_sub(24).wrapping_sub(self.keys.origin),
                to.wrapping_sub(32).wrapping_sub(self.keys.destination),
            ],
            has_next,
            comment_bytes: (i64::from(length) - i64::from(self.keys.comment_length)).try_into().unwrap_or(0),
        })
    }

    fn four_bytes(&mut self) -> io::Result<[u8; 4]> {
        let mut bytes = [0; 4];
        self.bytes.read_exact(&mut bytes)?;
        for byte in &mut bytes {
            *byte = byte.wrapping_sub(self.keys.stream[(self.offset % 32) as usize]);
            self.offset += 1;
        }
        Ok(bytes)
    }

    fn skip(&mut self, count: u64) -> io::Result<()> {
        self.offset += io::copy(&mut self.bytes.by_ref().take(count), &mut io::sink())?;
        Ok(())
    }
}
