use herd_encoding::Bags;

/// Equally long sequences, and the tokens at which moves are wanted.
#[derive(Debug, Default)]
pub struct Sequences {
    pub length: usize,
    /// A sequence after another. Short ones are filled up with empty bags.
    pub tokens: Bags,
    /// Places in `tokens`.
    pub wanted: Vec<i64>,
    /// The legal moves at each wanted token in turn.
    pub choices: Bags,
    /// How many of those each has.
    pub choice_counts: Vec<i64>,
}
