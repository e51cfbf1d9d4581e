//! The dashboard over plain HTTP: who gets in, and whether its pages agree with the command line.

use std::time::Duration;

use herd_proto::{
    Client, Convert, rpc,
    wire::{EngineOffer, Item, Items, PlayedGame, Poll, Worker},
};
use herd_rules::{Ending, Game, Move, Side, Verdict};
use serde_json::{Value, json};
use tokio::runtime::Runtime;

use crate::{
    harness::{Desk, Farm, TOKEN},
    puppet::Puppet,
};

pub const MARKUP: &str = "<img src=x onerror=alert(1)>";

pub fn agent() -> ureq::Agent {
    ureq::Agent::config_builder().proxy(None).http_status_as_error(false).max_redirects(0).build().into()
}

type Headers<'a> = &'a [(&'a str, &'a str)];
type Answer = ureq::http::Response<String>;

/// A post, if there is a body.
fn request(farm: &Farm, path: &str, headers: Headers, body: &str) -> Answer {
    let kind = if body.starts_with('{') { "application/json" } else { "application/x-www-form-urlencoded" };
    let mut request = ureq::http::Request::builder().uri(format!("{}{path}", farm.http));
    for (name, value) in headers {
        request = request.header(*name, *value);
    }
    let answer = match body {
        "" => agent().run(request.body(()).unwrap()),
        _ => agent().run(request.method("POST").header("content-type", kind).body(body).unwrap()),
    };
    answer.unwrap().map(|mut body| body.read_to_string().unwrap())
}

fn as_bearer(farm: &Farm, path: &str, body: &str) -> Answer {
    request(farm, path, &[("authorization", &format!("Bearer {TOKEN}"))], body)
}

#[track_caller]
pub fn page(farm: &Farm, path: &str) -> String {
    let answer = as_bearer(farm, path, "");
    assert_eq!(answer.status(), 200, "{}", answer.body());
    answer.into_body()
}

pub fn untrained(step: u64) -> herd_checkpoint::Checkpoint {
    use herd_checkpoint::{Checkpoint, Config, Origin, Preset, Shape};
    let shape = Shape { width: 32, layers: 1, heads: 2, feed_forward_width: 32, ..Preset::ALL[0].shape };
    let config = Config::new(Game::Xiangqi, Preset::ALL[0].family, shape).unwrap();
    Checkpoint::initial(Config { origin: Origin { step, ..Origin::default() }, ..config }, step)
}

/// Red's chariot checks on every move, twice round.
pub fn perpetual_check() -> PlayedGame {
    let round = ["a8a9", "e9e8", "a9a8", "e8e9"].map(|text| Move::parse(Game::Xiangqi, text).unwrap());
    PlayedGame {
        fen: "4k4/R8/9/9/9/9/9/9/9/3K5 w - - 0 1".into(),
        moves: round.repeat(2).to_wire(),
        verdict: Verdict::loss_for(Side::First, Ending::PerpetualCheck).to_byte().into(),
        ..PlayedGame::default()
    }
}

/// Makes `game` the one game of the job `job`, by a worker with markup wherever it may name something.
/// The worker stays connected until what is returned is dropped.
pub fn commit_by_hand(farm: &Farm, game: PlayedGame) -> Runtime {
    let player = format!("engine:marked,option.Style={}", MARKUP.replace(' ', "~"));
    farm.desk.write("start.fen", &game.fen);
    farm.desk.run(&format!("selfplay {player} --openings start.fen --games 1 --detach --id job")).ok();
    let offer = |name: &str| EngineOffer {
        name: name.into(),
        games: vec!["xiangqi".into()],
        identity: MARKUP.into(),
    };
    let worker = Worker {
        device: MARKUP.into(),
        models: vec![MARKUP.into()],
        engines: vec![offer("marked"), offer(MARKUP)],
        broken_engines: [(MARKUP.into(), MARKUP.into())].into(),
        ..Worker::default()
    };
    let (runtime, address) = (Runtime::new().unwrap(), farm.address.clone());
    runtime.spawn(async move {
        let client = Client::new(&address, TOKEN).unwrap();
        let mut puppet = Puppet::join(&client, "hand").await;
        loop {
            if let Some(lease) =
                puppet.send(Poll { worker: Some(worker.clone()), ..Poll::default() }).await.lease
            {
                let items =
                    vec![Item { index: 0, lease: lease.id, games: vec![game.clone()], ..Item::default() }];
                rpc!(client, commit, Items { job: "job".into(), items, ..Items::default() }).await.unwrap();
            }
            tokio::time::sleep(Duration::from_millis(500)).await;
        }
    });
    farm.desk.wait_for_games("job", 1);
    runtime
}

/// Commits these pairs of the match `job`, in each of which the first player wins twice by a forfeit.
pub fn win_by_hand(farm: &Farm, pairs: &[u64]) {
    Runtime::new().unwrap().block_on(async {
        let client = Client::new(&farm.address, TOKEN).unwrap();
        let mut puppet = Puppet::join(&client, "hand").await;
        let appetites = [("job".to_owned(), pairs.iter().max().unwrap() + 1)].into();
        let lease = puppet.send(Poll { appetites, ..Poll::default() }).await.lease.unwrap();
        let forfeit = |moves: &[Move], loser| PlayedGame {
            moves: moves.to_vec().to_wire(),
            verdict: Verdict::loss_for(loser, Ending::IllegalMove).to_byte().into(),
            ..PlayedGame::default()
        };
        let opening = Move::parse(Game::Xiangqi, "h2e2").unwrap();
        let games = vec![forfeit(&[opening], Side::Second), forfeit(&[], Side::First)];
        let items = pairs
            .iter()
            .map(|&index| Item { index, lease: lease.id, games: games.clone(), ..Item::default() })
            .collect();
        rpc!(client, commit, Items { job: "job".into(), items, ..Items::default() }).await.unwrap();
    });
}

#[test]
fn nothing_is_served_without_the_token_and_only_its_own_pages_may_post() {
    let farm = Farm::new(Desk::new());
    for path in ["/", "/jobs/x/games.pgn", "/assets/style.css", "/nowhere", "/?token=wrong", "/?token="] {
        let refused = request(&farm, path, &[("authorization", "Bearer wrong")], "");
        assert!(refused.status() == 401 && !refused.headers().contains_key("set-cookie"), "{path}");
    }
    let exchanged = request(&farm, &format!("/jobs?state=done&token={TOKEN}"), &[], "");
    assert_eq!(exchanged.headers()["location"], "/jobs?state=done");
    let (cookie, attributes) = exchanged.headers()["set-cookie"].to_str().unwrap().split_once(';').unwrap();
    assert!(attributes.contains("HttpOnly") && attributes.contains("SameSite") && !cookie.contains(TOKEN));
    assert_eq!(request(&farm, "/", &[("cookie", &format!("{cookie}0"))], "").status(), 401);
    let shown = request(&farm, "/", &[("cookie", &format!("other=1; {cookie}"))], "");
    let policy = shown.headers()["content-security-policy"].to_str().unwrap();
    assert!(shown.status() == 200 && policy.starts_with("default-src 'none'") && !policy.contains("unsafe"));

    for next in
        ["//elsewhere.invalid", "/%5Celsewhere.invalid", "/%09/elsewhere.invalid", "http://elsewhere.invalid"]
    {
        let signed_in =
            request(&farm, "/sign-in", &[("origin", &farm.http)], &format!("token={TOKEN}&next={next}"));
        assert_eq!(signed_in.headers()["location"], "/");
    }
    let launch = |header| request(&farm, "/launch", &[("cookie", cookie), header], "a=greedy").status();
    for foreign in [
        ("origin", "http://127.0.0.1:1"),
        ("origin", "null"),
        ("sec-fetch-site", "same-site"),
        ("accept", "*/*"),
    ] {
        assert_eq!(launch(foreign), 403, "{foreign:?}");
    }
    assert_eq!(request(&farm, "/launch", &[("origin", &farm.http)], "a=greedy").status(), 401);
    assert_eq!(farm.desk.json("jobs")["jobs"], json!([]));
    assert_eq!(launch(("origin", &farm.http)), 303);
    assert_eq!(farm.desk.json("jobs")["jobs"][0]["players"], json!(["greedy", "random"]));
}

#[test]
fn a_bad_form_or_position_is_refused_with_its_cause() {
    let farm = Farm::new(Desk::new());
    untrained(1).save(&farm.desk.path("weights")).unwrap();
    let ask = |moves: &str, player: &str| {
        json!({ "game": "chess", "moves": Value::from_iter(moves.split_whitespace()), "player": player })
            .to_string()
    };
    for (path, body, status, cause) in [
        ("/launch", "a=model:weights".into(), 404, "no model named weights"),
        ("/launch", format!("a=model:{}", farm.desk.path("weights").display()), 400, "cannot be a model"),
        ("/launch", "a=greedy&games=3".into(), 400, "even number"),
        ("/launch", "a=greedy&max_plies=99999".into(), 400, "from 1 to 10000"),
        ("/launch", "a=greedy&elo0=5".into(), 400, "a number for each bound"),
        ("/launch", "a=greedy&elo0=5&elo1=NaN".into(), 400, "out of range"),
        ("/launch", "a=model:%22%3E%3Cb%3E".into(), 400, "value=\"model:&quot;&gt;&lt;b&gt;\""),
        ("/api/ask", ask("", "model:./weights"), 400, "cannot be a model"),
        ("/api/ask", ask("f2f3 e7e5 g2g4 d8h4", "random"), 400, "has ended by checkmate"),
        ("/api/game", ask("e2e5", ""), 400, "e2e5 is not legal"),
        ("/api/game", ask(&"e2e4 ".repeat(10_001), ""), 400, "up to 10000 plies"),
        ("/jobs/none", String::new(), 404, "no job none"),
        ("/models/none", String::new(), 404, "no model named none"),
        ("/jobs?page=x", String::new(), 400, "Back to the cluster"),
        ("/jobs/none/games/x", String::new(), 400, "Back to the cluster"),
        ("/play", "a=1".into(), 405, "Back to the cluster"),
        ("/api/game", "{}".into(), 422, "{\"error\":"),
        ("/models/%3Cb%3E", String::new(), 400, "&lt;b&gt;"),
    ] {
        let answer = as_bearer(&farm, path, &body);
        assert!(answer.status() == status && answer.body().contains(cause), "{cause}: {answer:?}");
    }
    assert_eq!(farm.desk.json("jobs")["jobs"], json!([]));
}

/// The numbers of the games that a filter lists, on all its pages.
fn listed(farm: &Farm, filter: &str) -> Vec<String> {
    let (mut numbers, mut next) = (Vec::new(), Some(format!("/jobs/job?{filter}")));
    while let Some(path) = next {
        let shown = page(farm, &path);
        numbers.extend(
            shown.split("/jobs/job/games/").skip(1).map(|rest| rest.split('"').next().unwrap().to_owned()),
        );
        next = shown
            .split_once("#games\">Next")
            .map(|(before, _)| before.rsplit('"').next().unwrap().replace("&amp;", "&"));
    }
    numbers
}

#[test]
fn a_match_page_agrees_with_the_command_line_even_when_its_id_is_used_again() {
    let farm = Farm::new(Desk::new());
    let (desk, _worker) = (&farm.desk, farm.worker(""));
    for players in ["greedy random --sprt 0,30", "random greedy"] {
        let report =
            desk.json(&format!("match {players} --games 300 --seed 1 --id job --pgn job.pgn --csv job.csv"));
        let tally = format!("{} won, {} drawn, {} lost", report["wins"], report["draws"], report["losses"]);
        desk.run("report job --html job.html").ok();
        assert!(page(&farm, "/jobs/job").contains(&tally) && desk.read("job.html").contains(&tally));
        assert_eq!(page(&farm, "/jobs/job/games.pgn"), desk.read("job.pgn"));

        let table = desk.read("job.csv");
        let numbers = |fits: fn(&[&str]) -> bool| -> Vec<String> {
            let rows = table.lines().skip(1).map(|line| line.split(',').collect::<Vec<_>>());
            rows.filter(|row| fits(row)).map(|row| row[1].to_owned()).collect()
        };
        assert_eq!(listed(&farm, ""), numbers(|_| true));
        assert_eq!(listed(&farm, "ending=checkmate"), numbers(|row| row[7] == "checkmate"));
        assert_eq!(listed(&farm, "result=lost&colour=Black"), numbers(|row| row[5..7] == ["red", "0"]));
        let download = "/jobs/job/games.pgn?result=drawn&colour=Black";
        assert!(page(&farm, "/jobs/job?result=drawn&colour=Black").contains(&download.replace('&', "&amp;")));
        desk.write("some.pgn", page(&farm, download));
        let rounds = desk.games("some.pgn").into_iter().map(|game| game.tag("Round").unwrap().to_owned());
        assert_eq!(Vec::from_iter(rounds), listed(&farm, "result=drawn&colour=Black"));
        for number in [0, 301, u64::MAX] {
            assert_eq!(as_bearer(&farm, &format!("/jobs/job/games/{number}"), "").status(), 404);
        }
        desk.run("jobs delete job").ok();
    }
}
