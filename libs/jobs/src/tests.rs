use herd_arena::{ModelSpec, PlayerSpec};
use herd_rules::{Ending, Game, Rules, Side, Verdict};
use herd_stats::{EloModel, Sprt};

use crate::*;

fn players(specs: [&str; 2]) -> [Player; 2] {
    specs.map(|spec| spec.parse::<PlayerSpec>().unwrap().into())
}

/// Each letter is a game that the first player won, drew or lost. No two games are alike.
fn report(job: Job, results: &str) -> Report {
    let job = JobStatus::new("job", JobSpec::new(job, None, Rules::Wxf, 1000));
    let outcome = |(number, result): (usize, char)| {
        let side = Side::BOTH[number % 2];
        let verdict = match result {
            'w' => Verdict::loss_for(!side, Ending::Checkmate),
            'l' => Verdict::loss_for(side, Ending::Checkmate),
            _ => Verdict::draw(Ending::MaxPlies),
        };
        GameOutcome { verdict, plies: 60 + 2 * number as u16, digest: (number as u64 + 1).pow(5) }
    };
    let mut report = Report::new(job.clone());
    report.update(Progress {
        job,
        outcomes: results.chars().enumerate().map(outcome).collect(),
        workers: Vec::new(),
        more: false,
        starts_over: false,
    });
    report
}

#[test]
fn a_report_counts_for_the_first_player_whichever_colour_it_has() {
    let json = report(Job::plain_match(players(["greedy", "random"])), "wwwdwl").json();
    assert_eq!([&json["wins"], &json["draws"], &json["losses"]], [4, 1, 1]);
    assert_eq!(json["pentanomial"], serde_json::json!([0, 0, 1, 1, 1]));
    assert_eq!([&json["by_colour"]["red"]["wins"], &json["by_colour"]["black"]["wins"]], [3, 1]);
    assert_eq!([&json["by_length"]["0-64"]["games"], &json["by_length"]["65-128"]["games"]], [3, 3]);
    assert!((json["elo"].as_f64().unwrap() - 400.0 * 3f64.log10()).abs() < 1e-6);
}

#[test]
fn games_after_an_sprt_has_decided_do_not_count() {
    let sprt = Some(Sprt::new(0.0, 50.0, 0.05, 0.05, EloModel::Logistic).unwrap());
    let job = Job::Match { players: players(["greedy", "random"]), sprt, series: None };
    let report = report(job, &("wwwd".repeat(50) + &"ll".repeat(100)));
    assert!(report.is_decided());
    assert_eq!(report.items_read, 200);
    assert_eq!(report.total().losses, 0);
    assert!(report.summary().contains("H1 accepted: nearer 50 than 0 logistic"), "{}", report.summary());
}

#[test]
fn a_series_is_concluded_by_its_own_id_and_not_by_that_of_a_match() {
    let part = |lineup, specs, results| {
        let series = Some(Series {
            id: "cup".into(),
            lineup,
            kind: SeriesKind::Tournament { anchor: 1, anchor_elo: 0.0 },
        });
        report(Job::Match { players: players(specs), sprt: None, series }, results)
    };
    let first = || part([0, 1], ["greedy", "random"], "wwwdwl");
    let cup = Results::named("cup", vec![first(), part([0, 2], ["greedy", "alphabeta"], "llldlw")]).json();
    let ranking: Vec<_> = cup["ratings"].as_array().unwrap().iter().map(|row| &row["player"]).collect();
    assert_eq!(ranking, ["alphabeta:depth=3", "greedy", "random"]);
    assert_eq!(cup["ratings"][2]["elo"], 0.0);
    assert_eq!(Results::named("job", vec![first()]).json()["wins"], 4);
}

#[test]
fn only_a_tag_that_can_move_is_followed() {
    let hash = BlobHash::of(b"weights");
    let checkpoint = ModelInfo {
        name: "m".into(),
        step: 7,
        hash,
        game: Some(Game::Chess),
        family: "sighted".into(),
        parameters: 1,
        validation_loss: None,
        expendable: false,
    };
    let pinned = |model: &str, follow| {
        let player = Player::pinned(
            &ModelSpec { model: model.into(), ..ModelSpec::default() },
            checkpoint.clone(),
            follow,
        );
        (player.spec.to_string(), player.followed())
    };
    assert_eq!(pinned("m", true), ("model:m@latest".into(), Some(ModelRef::new("m", "latest"))));
    for (model, follow) in [("m@best", false), ("m@7", true), (&format!("m@{hash:.8}"), true)] {
        assert_eq!(pinned(model, follow), ("model:m@7".into(), None));
    }
}

#[test]
fn distinct_games_are_estimated_well_once_there_are_too_many_to_remember() {
    const GAMES: u64 = 2_500_000;
    let job = JobStatus::new(
        "job",
        JobSpec::new(Job::plain_match(players(["random"; 2])), None, Rules::Wxf, GAMES),
    );
    let count = |digest_of: fn(u64) -> u64| {
        let outcome = |number: u64| GameOutcome {
            verdict: Verdict::draw(Ending::MaxPlies),
            plies: 1,
            digest: digest_of(number),
        };
        let outcomes = (0..GAMES).map(outcome).collect();
        let mut report = Report::new(job.clone());
        report.update(Progress {
            job: job.clone(),
            outcomes,
            workers: Vec::new(),
            more: false,
            starts_over: false,
        });
        assert!(report.summary().contains("about"));
        assert_eq!(report.json()["distinct_games_estimated"], true);
        report.distinct.count()
    };
    fn digest(game: u64) -> u64 {
        xxhash_rust::xxh3::xxh3_64(&game.to_le_bytes())
    }
    assert_eq!(count(digest), GAMES);
    // The sample gets twice its share of these.
    assert_eq!(count(|number| digest(number) & !(1 << 32)), GAMES);
    assert!(count(|number| digest(number / 2)).abs_diff(GAMES / 2) < GAMES / 200);
    let with_one_common_game = count(|number| digest(if number.is_multiple_of(2) { 0 } else { number }));
    assert!(with_one_common_game.abs_diff(GAMES / 2) < GAMES / 200);
    let few = report(Job::plain_match(players(["random"; 2])), "wd");
    assert_eq!(few.json()["distinct_games_estimated"], false);
}
