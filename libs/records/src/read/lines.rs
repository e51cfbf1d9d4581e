//! Bytes to text, a line at a time.

use std::io::{self, Read};

use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use encoding_rs::{Decoder, Encoding};

use super::input::{Bytes, Input};
use crate::{
    error::{Fault, Place, Problem},
    limits,
};

const CHUNK_BYTES: u64 = 32 << 10;

pub(super) struct Lines {
    bytes: Bytes,
    chunk: Vec<u8>,
    /// None while all has been ASCII, which reads the same in every encoding that can be detected.
    decoder: Option<Decoder>,
    text: String,
    /// Where the next line starts in `text`.
    start: usize,
    number: u64,
    exhausted: bool,
    /// Held back until the text before it has been used.
    failure: Option<io::Error>,
}

impl Lines {
    pub fn new(input: Input) -> Result<Lines, Fault> {
        let mut lines = Lines {
            decoder: Encoding::for_bom(&input.head).map(|(encoding, _)| encoding.new_decoder()),
            bytes: input.bytes,
            chunk: Vec::new(),
            text: String::new(),
            start: 0,
            number: 0,
            exhausted: false,
            failure: None,
        };
        lines.refill()?;
        Ok(lines)
    }

    /// The text that is decoded and not yet used: at first, the file's leading part.
    pub fn ahead(&self) -> &str {
        &self.text[self.start..]
    }

    /// The next line and its number. Lines end in LF, CRLF, CR, or the CRCRLF of a file converted twice.
    pub fn next(&mut self) -> Result<Option<(&str, u64)>, Fault> {
        let mut searched = 0;
        let (length, ending) = loop {
            let ahead = self.ahead().as_bytes();
            let found = memchr::memchr2(b'\n', b'\r', &ahead[searched..]).map(|at| searched + at);
            searched = found.unwrap_or(ahead.len());
            if searched > limits::LINE_BYTES {
                let too_long = Problem::FileLimit { what: "the line", bytes: limits::LINE_BYTES };
                return Err(too_long.at(Place::Line(self.number + 1)));
            }
            match ahead[searched..] {
                [b'\r', b'\r', b'\n', ..] => break (searched, 3),
                [b'\r', b'\n', ..] => break (searched, 2),
                [] | [b'\r'] | [b'\r', b'\r'] if !self.exhausted => self.refill()?,
                [] if searched == 0 => return Ok(None),
                [] => break (searched, 0),
                _ => break (searched, 1),
            }
        };
        let line = self.start..self.start + length;
        self.start = line.end + ending;
        self.number += 1;
        Ok(Some((&self.text[line], self.number)))
    }

    /// All the remaining text, or None if that is more than `most` bytes.
    pub fn rest(&mut self, most: usize) -> io::Result<Option<&str>> {
        while !self.exhausted && self.ahead().len() <= most {
            self.refill()?;
        }
        Ok(Some(self.ahead()).filter(|rest| rest.len() <= most))
    }

    fn refill(&mut self) -> io::Result<()> {
        if let Some(failure) = self.failure.take() {
            return Err(failure);
        }
        self.text.drain(..self.start);
        self.start = 0;
        self.chunk.clear();
        self.read_chunk();
        if self.decoder.is_none() && !self.chunk.is_ascii() {
            // The sample starts where the text stops being ASCII, which may be at this chunk's very end.
            self.read_chunk();
            let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
            detector.feed(&self.chunk, false);
            self.decoder =
                Some(detector.guess(None, Utf8Detection::Allow).new_decoder_without_bom_handling());
        }
        match &mut self.decoder {
            None => self.text.push_str(str::from_utf8(&self.chunk).map_err(io::Error::other)?),
            Some(decoder) => {
                self.text.reserve(decoder.max_utf8_buffer_length(self.chunk.len()).unwrap_or_default());
                let _ = decoder.decode_to_string(&self.chunk, &mut self.text, self.exhausted);
            }
        }
        Ok(())
    }

    fn read_chunk(&mut self) {
        if self.failure.is_none() && !self.exhausted {
            match self.bytes.by_ref().take(CHUNK_BYTES).read_to_end(&mut self.chunk) {
                Ok(count) => self.exhausted = (count as u64) < CHUNK_BYTES,
                Err(failure) => self.failure = Some(failure),
            }
        }
    }
}
