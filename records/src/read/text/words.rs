//! What one word of movetext is.

use std::ops::Range;

use herd_rules::Outcome;

use crate::{
    notation::{Written, spelling},
    read::results,
    record::is_one_of,
};

/// Words that introduce moves and say nothing themselves.
const FILLERS: [&str; 9] =
    ["e.p.", "ep", "moves", "movelist", "position", "startpos", "着法", "著法", "棋谱"];

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Kind {
    /// A move number with its dot.
    Number(u32),
    /// Perhaps a move number, perhaps a year or a page.
    Digits,
    /// Any other word is a [`Written::Junk`].
    Move(Written),
    Result(Option<Outcome>),
    Fen,
    /// Of a WXF file's game.
    End,
}

pub(super) struct Token {
    pub kind: Kind,
    text: Range<usize>,
}

impl Token {
    pub fn is_junk(&self) -> bool {
        matches!(self.kind, Kind::Move(Written::Junk))
    }

    pub fn is_move(&self) -> bool {
        matches!(self.kind, Kind::Move(written) if !matches!(written, Written::Junk | Written::Null))
    }
}

/// The tokens of one line.
#[derive(Default)]
pub(super) struct Tokens {
    tokens: Vec<Token>,
    texts: String,
}

impl Tokens {
    pub fn clear(&mut self) {
        self.tokens.clear();
        self.texts.clear();
    }

    pub fn all(&self) -> &[Token] {
        &self.tokens
    }

    pub fn text(&self, token: &Token) -> &str {
        &self.texts[token.text.clone()]
    }

    #[inline]
    pub fn push(&mut self, kind: Kind, text: &str) {
        let start = self.texts.len();
        self.texts.push_str(text);
        self.tokens.push(Token { kind, text: start..self.texts.len() });
    }

    #[inline]
    pub fn add_word(&mut self, word: &str) {
        let word = self.take_number(word);
        if word.is_empty() {
            return;
        }
        let bare = without_marks(word);
        match Written::parse(bare) {
            Written::Junk => self.add_other(word),
            written => self.push(Kind::Move(written), bare),
        }
    }

    /// Takes a leading `12.` or `12...`, and returns the rest.
    #[inline]
    fn take_number<'a>(&mut self, word: &'a str) -> &'a str {
        let bytes = word.as_bytes();
        // Some programs put a move's `!` before the next move's number.
        let start = bytes.iter().take_while(|byte| matches!(byte, b'!' | b'?')).count();
        let end = start + bytes[start..].iter().take_while(|byte| byte.is_ascii_digit()).count();
        let dots = bytes[end..].iter().take_while(|&&byte| byte == b'.').count();
        let rest = &word[end + dots..];
        // `27.6` and `.7+1` are WXF soldiers' moves, and `2024.01.31` is a date.
        let is_one_word = dots == 1
            && rest.starts_with(|c: char| c.is_ascii_digit())
            && Written::parse(without_marks(rest)) == Written::Junk;
        if dots == 0 || is_one_word || end - start > 9 {
            return &word[start..];
        }
        if end > start {
            let number = bytes[start..end].iter().fold(0, |sum, digit| sum * 10 + u32::from(digit - b'0'));
            self.push(Kind::Number(number), "");
        }
        rest
    }

    #[cold]
    fn add_other(&mut self, word: &str) {
        let is_digits = |text: &str| text.bytes().all(|byte| byte.is_ascii_digit());
        if let Some(outcome) = results::parse(word) {
            self.push(Kind::Result(outcome), word);
        } else if is_digits(word) {
            self.push(Kind::Digits, word);
        } else if let Some(plain) = plain_form(word) {
            plain.split(' ').for_each(|part| self.add_word(part));
        } else if let Some((annotated, _)) = word.split_once('$').filter(|(_, glyph)| is_digits(glyph)) {
            self.add_word(annotated);
        } else if word.contains(|c: char| c.is_alphanumeric() || c == char::REPLACEMENT_CHARACTER)
            && !is_one_of(word, &FILLERS)
        {
            self.push(Kind::Move(Written::Junk), word);
        }
    }
}

/// Without the marks of check and of praise that may follow a move.
#[inline]
fn without_marks(word: &str) -> &str {
    let marks =
        word.bytes().rev().take_while(|byte| matches!(byte, b'!' | b'?' | b'+' | b'#' | b'*' | b'.')).count();
    &word[..word.len() - marks]
}

/// The word with typographic characters made ASCII and run-together moves set apart, if that changes it.
fn plain_form(word: &str) -> Option<String> {
    let mut plain = String::new();
    let mut before = [' '; 2];
    for character in word.chars() {
        let character = match character {
            '，' | '；' | '：' | '“' | '”' | '‘' | '’' | '\u{feff}' | '\u{200b}' => ' ',
            '、' | '。' | '…' => '.',
            '‐'..='―' | '−' => '-',
            '×' => 'x',
            '！'..='～' => char::from((character as u32 - '！' as u32) as u8 + b'!'),
            '♔'..='♟' => ['K', 'Q', 'R', 'B', 'N', 'P'][(character as usize - '♔' as usize) % 6],
            _ if character.is_whitespace() => ' ',
            _ => character,
        };
        if spelling::divides_chinese_moves(before, character) {
            plain.push(' ');
        }
        plain.push(character);
        before = [before[1], character];
    }
    (plain != word).then_some(plain)
}
