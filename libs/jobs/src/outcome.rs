use herd_rules::{Side, Verdict};

use crate::{PlayedGame, pack_moves};

/// All that a report needs of a game. It is stored as its verdict, a spare byte, its length and a digest, low
/// bytes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct GameOutcome {
    pub verdict: Verdict,
    pub plies: u16,
    /// Of the start and the moves.
    pub digest: u64,
}

impl GameOutcome {
    pub const BYTES: usize = 12;

    /// `None` if the game is too long.
    pub fn of(game: &PlayedGame) -> Option<GameOutcome> {
        use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};
        Some(GameOutcome {
            verdict: game.verdict,
            plies: game.moves.len().try_into().ok()?,
            digest: xxh3_64_with_seed(
                &pack_moves(&game.moves),
                xxh3_64(game.fen.as_deref().unwrap_or_default().as_bytes()),
            ),
        })
    }

    pub fn to_bytes(self) -> [u8; Self::BYTES] {
        let mut bytes = [self.verdict.to_byte(), 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0];
        bytes[2..4].copy_from_slice(&self.plies.to_le_bytes());
        bytes[4..].copy_from_slice(&self.digest.to_le_bytes());
        bytes
    }

    pub fn from_bytes(&[verdict, _, low, high, digest @ ..]: &[u8; Self::BYTES]) -> Option<GameOutcome> {
        let (plies, digest) = (u16::from_le_bytes([low, high]), u64::from_le_bytes(digest));
        Some(GameOutcome { verdict: Verdict::from_byte(verdict)?, plies, digest })
    }

    /// The games in these bytes, up to the first that has no verdict.
    pub fn read_all(bytes: &[u8]) -> impl Iterator<Item = GameOutcome> {
        bytes.as_chunks().0.iter().map_while(GameOutcome::from_bytes)
    }

    /// What a match's first player scored in a pair, in half points.
    pub fn pair_score(pair: &[GameOutcome; 2]) -> usize {
        pair.iter().zip(Side::BOTH).map(|(game, side)| game.verdict.outcome.half_points(side)).sum()
    }

    /// The same for two pairs that have the same moves.
    pub fn pair_digest([first, second]: &[GameOutcome; 2]) -> u64 {
        first.digest ^ second.digest.rotate_left(1)
    }
}
