//! What must hold of whatever an engine prints, for the property test and the fuzzer.

use super::{
    notation::Notation,
    options::Declaration,
    reply::{Variation, best_move, principal_score},
};

/// Reads the line in every way that a session might, and panics if anything read is out of bounds.
#[doc(hidden)]
pub fn check_line(line: &str) {
    if let Some(option) = Declaration::parse(line)
        && let Ok(setting) = option.set(&option.default)
    {
        assert!(!(setting.name + &setting.value).contains(['\n', '\r']));
    }
    assert!(principal_score(line).is_none_or(|score| score.abs() <= 32_000));
    assert!(Variation::parse(line).is_none_or(|variation| variation.line_score().abs() <= 30_000));
    for notation in Notation::ALL {
        let read = best_move(line).and_then(|text| notation.read_move(text));
        assert!(read.is_none_or(|read| read.from() < 90 && read.to() < 90));
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, sample::select, test_runner::RngSeed};

    const LEADS: &str =
        "option name X type (spin|combo|check|) |info (|score cp |score mate )|bestmove ([a-j]1?[0-9]){0,2}";
    const WORDS: &str = "name type spin combo check default min max var score cp mate multipv pv string 0 1 -1 29999 \
                         -9223372036854775808 9223372036854775807 99999999999999999999 a10 h2 e8 q é 炮 \0";

    fn jumble() -> impl Strategy<Value = Vec<String>> {
        let known = select(WORDS.split(' ').map(String::from).collect::<Vec<_>>());
        prop::collection::vec(prop_oneof![12 => known, 1 => ".{0,4}"], 0..9)
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 30_000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn options_scores_and_moves_are_read_within_bounds(lead in LEADS, words in jumble()) {
            super::check_line(&(lead + &words.join(" ")));
        }
    }
}
