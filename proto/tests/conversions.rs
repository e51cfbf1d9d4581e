//! The domain's types through the wire's bytes and back, and bytes that earlier releases stored.

use std::fmt::Debug;

use herd_arena::{Adjudication, DrawRule, PlayerSpec, ResignRule};
use herd_jobs::*;
use herd_proto::{Convert, Message, wire};
use herd_rules::{Ending, Game, Move, Rules, Verdict};
use herd_stats::{EloModel, Sprt};

#[track_caller]
fn survives<T: Message + PartialEq + Debug>(value: T) {
    assert_eq!(T::decode(&value.encode()).unwrap(), value);
}

fn player(spec: &str) -> Player {
    spec.parse::<PlayerSpec>().unwrap().into()
}

fn checkpoint() -> ModelInfo {
    ModelInfo {
        name: "m".into(),
        step: 7,
        hash: BlobHash::of(b"weights"),
        game: Some(Game::Chess),
        family: "sighted".into(),
        parameters: 1000,
        validation_loss: Some(2.5),
        expendable: true,
    }
}

fn a_match() -> JobSpec {
    JobSpec::new(Job::plain_match([player("greedy"), player("random")]), None, Rules::Pikafish, 10)
}

fn moves() -> Vec<Move> {
    ["h2e2", "h9g7"].map(|text| Move::parse(Game::Xiangqi, text).unwrap()).into()
}

#[test]
fn every_kind_of_job_survives() {
    let learner =
        Player { model: Some(checkpoint()), follows_tag: true, ..player("model:m@best,temperature=0.7") };
    let players = [learner.clone(), player("engine:e,nodes=5,option.Hash=64")];
    let sprt = Some(Sprt::new(-1.5, 5.0, 0.05, 0.1, EloModel::Normalized).unwrap());
    let series = |kind| Some(Series { id: "s".into(), lineup: [2, 3], kind });
    let jobs = [
        Job::Match {
            players: players.clone(),
            sprt,
            series: series(SeriesKind::Ladder(herd_jobs::Ladder {
                engine: "e".into(),
                setting: "depth".into(),
                ratings: vec![1500.0],
            })),
        },
        Job::Match {
            players: players.clone(),
            sprt: None,
            series: series(SeriesKind::Tournament { anchor: 2, anchor_elo: 400.0 }),
        },
        Job::SelfPlay { player: learner },
        Job::Label { engine: players[1].clone(), moves: 4 },
        Job::Rollout { players },
    ];
    let book = BookChoice { hash: BlobHash::of(b"book"), size: 3, source: "a.pgn".into() };
    let adjudication = Adjudication {
        resign: Some(ResignRule { score: 1, moves: 2 }),
        draw: Some(DrawRule { score: 3, moves: 4, after: 5 }),
    };
    for job in jobs {
        let usual = JobSpec::new(job, None, Rules::Wxf, 10);
        survives(usual.clone());
        survives(JobSpec { openings: Openings::Start, priority: -1, ..usual.clone() });
        survives(JobSpec { openings: Openings::Book(book.clone()), adjudication, ..usual });
    }
}

#[test]
fn why_a_job_waits_or_has_stopped_survives() {
    let running = JobStatus::new("job", a_match());
    let waits = [Wait::WorkersStarting, Wait::NoAbleWorker, Wait::Refused, Wait::Storage]
        .map(|wait| wait("why".into()));
    for wait in waits.into_iter().chain([Wait::NoWorker]) {
        survives(JobStatus { wait: Some(wait), ..running.clone() });
    }
    for state in JobState::ALL {
        survives(JobStatus { state, stop_reason: Some("why".into()), ..running.clone() });
    }
    survives(running);
}

#[test]
fn every_kind_of_result_survives() {
    let by_model = MoveNote {
        probability: Some(0.25),
        value: Some(-0.5),
        top_is_legal: Some(false),
        ..MoveNote::default()
    };
    let by_engine = MoveNote { score: Some(-29_998), milliseconds: Some(1.5), ..MoveNote::default() };
    let all = [
        Annotations::None,
        Annotations::Notes(vec![by_model, by_engine, MoveNote::default()]),
        Annotations::Choices { log_probabilities: vec![-1.0], values: vec![0.5] },
        Annotations::Labels(vec![Label { moves: moves(), scores: vec![30, -5] }, Label::default()]),
    ];
    for annotations in all {
        let game = PlayedGame {
            fen: None,
            moves: moves(),
            opening_plies: 1,
            verdict: Verdict::draw(Ending::MaxPlies),
            followed: Some(FollowedModel { hash: checkpoint().hash, step: 0 }),
            illegal_move: Some("a0a0".into()),
            thinking: [7, 1500].map(std::time::Duration::from_micros),
            annotations,
        };
        survives(Item { index: 3, lease: 4, games: vec![game], worker: "w".into() });
    }
}

#[test]
fn runs_orders_and_answers_survive() {
    let standing = Standing { elo_low: Some(3.0), failure: Some("why".into()), ..Standing::default() };
    let round = Round {
        number: 1,
        candidate: checkpoint(),
        best: Some(ModelInfo { game: None, ..checkpoint() }),
        verdict: RoundVerdict::Refused,
        gate: Some(standing),
        anchors: vec![Standing::default()],
        started_ms: 5,
    };
    survives(Run {
        r#loop: Some(Loop { rules: Rules::Pikafish, ..Loop::default() }),
        rounds: vec![round],
        ..Run::default()
    });

    let lease = Some(Lease { id: 1, job: JobStatus::new("job", a_match()), first_item: 2, end_item: 3 });
    survives(Orders::Polled { lease, revoked: vec![9], tags: [("m@best".into(), checkpoint())].into() });
    survives(Orders::Polled { lease: None, revoked: Vec::new(), tags: Default::default() });
    survives(Orders::Wake);

    let candidates = vec![Candidate { legal: moves()[1], probability: 1.0 }];
    survives(Answer {
        id: 1,
        opinion: Ok(Opinion { chosen: moves()[0], candidates, chances: Some([0.5, 0.25, 0.25]) }),
    });
    survives(Answer { id: 1, opinion: Err("why".into()) });
}

#[test]
fn a_loop_from_before_the_choice_of_rules_has_the_default_ones() {
    assert_eq!(Loop::decode(b"\x0a\x01m").unwrap(), Loop { name: "m".into(), ..Loop::default() });
}

#[test]
fn a_message_that_makes_no_sense_is_refused_with_its_cause() {
    let sound: wire::JobSpec = a_match().to_wire();
    let stranger = wire::Player { spec: "stranger".into(), ..wire::Player::default() };
    let specs = [
        (wire::JobSpec { game: "go".into(), ..sound.clone() }, "go"),
        (wire::JobSpec { kind: 99, ..sound.clone() }, "99"),
        (wire::JobSpec { kind: wire::JobKind::SelfPlay.into(), ..sound.clone() }, "any other job one"),
        (wire::JobSpec { players: vec![stranger; 2], ..sound.clone() }, "unknown player"),
        (
            wire::JobSpec {
                book: Some(wire::BookChoice { hash: "../x".into(), ..Default::default() }),
                ..sound
            },
            "not a hash",
        ),
    ];
    for (spec, cause) in specs {
        let refusal = JobSpec::from_wire(spec).unwrap_err().to_string();
        assert!(refusal.contains(cause), "{refusal}");
    }
    assert!(JobStatus::decode(b"").unwrap_err().to_string().contains("lacks its JobSpec"));
    assert!(PlayedGame::decode(b"").unwrap_err().to_string().contains("no verdict"));
    assert!(Opening::decode(b"\x12\x01x").unwrap_err().to_string().contains("whole moves"));
}
