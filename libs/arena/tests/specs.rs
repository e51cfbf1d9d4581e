//! Whatever is typed as a player is refused in one line, or is a player that prints back to itself.

use herd_arena::{PlayerSpec, Search};
use proptest::{prelude::*, sample::select, test_runner::RngSeed};

const KINDS: [&str; 8] = [
    "random",
    "greedy:",
    "alphabeta",
    "model:m",
    "model:m@best",
    "model: a=b ",
    "engine:pikafish",
    "engine:",
];
const KEYS: [&str; 14] = [
    "depth",
    "temperature",
    "top-k",
    "rank",
    "precision",
    "lookahead",
    "sims",
    "nodes",
    "movetime",
    "option.Hash",
    "option.UCI_Elo",
    "option.EvalFile",
    "option.",
    "",
];
const VALUES: [&str; 14] = [
    "0",
    "1",
    "2",
    "+8",
    "64",
    "-0",
    "1e-30",
    "0.5",
    "NaN",
    "inf",
    "18446744073709551616",
    "bf16",
    "1\nquit",
    "../x",
];

fn typed() -> impl Strategy<Value = String> {
    let text = |words: &'static [&'static str]| prop_oneof![12 => select(words).prop_map(String::from), 1 => "(?s).{0,6}"];
    let setting = (text(&KEYS), text(&VALUES)).prop_map(|(key, value)| format!(",{key}={value}"));
    (text(&KINDS), prop::collection::vec(setting, 0..3))
        .prop_map(|(kind, settings)| kind + &settings.concat())
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 20_000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn a_player_prints_back_to_itself_or_is_refused_in_one_line(text in typed()) {
        match text.parse::<PlayerSpec>() {
            Ok(player) => {
                let printed = player.to_string();
                prop_assert!(!printed.contains(char::is_control) && !printed.contains("option.EvalFile="));
                prop_assert_eq!(printed.parse::<PlayerSpec>().unwrap(), player);
            }
            Err(refusal) => prop_assert!(!refusal.to_string().contains(char::is_control)),
        }
    }
}

#[test]
fn a_model_has_one_search_at_most() {
    let search = |text: &str| match text.parse().map_err(|cause| format!("{cause}"))? {
        PlayerSpec::Model(model) => Ok::<_, String>(model.search),
        other => panic!("{other}"),
    };
    assert_eq!(search("model:m,sims=64,temperature=1"), Ok(Some(Search::Simulations(64))));
    assert_eq!(search("model:m,lookahead=1"), Ok(Some(Search::Lookahead)));
    assert_eq!(search("model:m,lookahead=0"), Ok(None));
    for (settings, cause) in [
        ("sims=0", "from 1 to 10000000"),
        ("sims=8,material=1.5", "from 0 to 1"),
        ("lookahead=2", "from 0 to 1"),
        ("sims=8,lookahead=1", "give one of them"),
        ("sims=8,rank=2", "cannot go with sims"),
    ] {
        assert!(search(&format!("model:m,{settings}")).unwrap_err().contains(cause));
    }
}

#[test]
fn a_clock_for_all_replaces_only_a_default_limit() {
    for (written, on_clock) in [
        ("engine:e", "engine:e,tc=10+0.1"),
        ("engine:e,nodes=10000", "engine:e,nodes=10000,tc=10+0.1"),
        ("engine:e,movetime=5", "engine:e,movetime=5"),
        ("engine:e,tc=2", "engine:e,tc=2+0"),
        ("model:m,sims=8", "model:m,sims=8,tc=10+0.1"),
        ("model:m,movetime=5", "model:m,movetime=5"),
        ("alphabeta", "alphabeta:depth=3,tc=10+0.1"),
        ("random", "random"),
    ] {
        let player = written.parse::<PlayerSpec>().unwrap().on_clock(" 10.0 + .1".parse().unwrap());
        assert_eq!(player.to_string(), on_clock);
        assert_eq!(on_clock.parse::<PlayerSpec>().unwrap(), player);
    }
    for bad in ["", "0", "0.0001+1", "-1", "1+-1", "1+", "1+2+3", "nan", "inf", "1e9", "40/60", "1:00"] {
        assert!(bad.parse::<herd_arena::TimeControl>().is_err(), "{bad}");
    }
}
