//! Results that a table gives as numbers. `0` is a loss or a draw by the column's other numbers.

use herd_rules::Outcome;

use crate::{
    error::{Problem, excerpt},
    filter::plain_digit,
};

/// Every number that a scale of results is known to use.
const KNOWN_NUMBERS: [f64; 6] = [-1.0, 0.0, 0.5, 1.0, 2.0, 3.0];

/// What the numbers in a column of results mean.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Scale {
    /// 1, 0.5 and 0: the first player's points.
    Points,
    /// Taken for points, although no draw has been seen that would prove it.
    AssumedPoints,
    /// 1, 0 and -1.
    Signs,
    /// Such as 0, 1 and 2, which every program gives a meaning of its own.
    Codes,
    /// Not results, but such as a book's own scores.
    Other,
}

/// Spreadsheets also write `0,5`, `½` and `−1`.
fn number(cell: &str) -> Option<f64> {
    match cell.trim() {
        "1/2" | "½" => Some(0.5),
        text => text.chars().map(plain_digit).collect::<String>().parse().ok(),
    }
    .filter(|number: &f64| number.is_finite())
}

pub(super) fn is_number(cell: &str) -> bool {
    number(cell).is_some()
}

impl Scale {
    /// The scale that a column's first cells show. None if they hold no number.
    pub fn shown_by<'a>(cells: impl Iterator<Item = &'a str>) -> Option<Scale> {
        let numbers: Vec<f64> = cells.filter_map(number).collect();
        let known = numbers.iter().filter(|number| KNOWN_NUMBERS.contains(number)).count();
        let has = |number: f64| numbers.contains(&number);
        Some(match numbers.len() {
            0 => return None,
            all if 2 * known <= all => Scale::Other,
            _ if has(0.5) => Scale::Points,
            _ if has(2.0) || has(3.0) => Scale::Codes,
            _ if has(-1.0) => Scale::Signs,
            _ => Scale::AssumedPoints,
        })
    }

    /// Whether the numbers are results even under a heading that does not say so.
    pub fn is_evident(self) -> bool {
        matches!(self, Scale::Points | Scale::Signs)
    }

    /// None if the cell gives no result as a number.
    pub fn read(self, cell: &str) -> Option<Result<Outcome, Problem>> {
        let number = number(cell)?;
        let [win, draw, loss] = match self {
            Scale::Points | Scale::AssumedPoints => [1.0, 0.5, 0.0],
            Scale::Signs => [1.0, 0.0, -1.0],
            Scale::Codes => return Some(Err(Problem::UnknownResult(excerpt(cell)))),
            Scale::Other => return None,
        };
        Some(match number {
            _ if number == win => Ok(Outcome::FirstWins),
            _ if number == draw => Ok(Outcome::Draw),
            _ if number == loss => Ok(Outcome::SecondWins),
            // The rows before it may have been misread, so skipping this one is not enough.
            _ if self != Scale::Points && KNOWN_NUMBERS.contains(&number) => {
                Err(Problem::OtherScale { number, read_as: [win, draw, loss] })
            }
            _ => Err(Problem::UnknownResult(excerpt(cell))),
        })
    }
}
