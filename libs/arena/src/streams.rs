use rand::{Rng, SeedableRng};

pub type GameRng = rand_xoshiro::Xoshiro256PlusPlus;

/// What a stream of random numbers is for.
#[derive(Clone, Copy)]
pub enum Stream {
    /// Shuffles a whole book.
    Book,
    /// Makes up the opening of this item.
    Opening(u64),
    /// Decides the moves of the job's game with this number.
    Game(u64),
}

/// Follows from the job's seed and the purpose alone, so it is the same on every worker.
pub fn stream(seed: u64, purpose: Stream) -> GameRng {
    let (kind, index) = match purpose {
        Stream::Book => (0, 0),
        Stream::Opening(item) => (1, item),
        Stream::Game(number) => (2, number),
    };
    // Scrambled first, or seeds that are close would share most of their games.
    GameRng::seed_from_u64(GameRng::seed_from_u64(seed).next_u64() ^ (index << 2 | kind))
}
