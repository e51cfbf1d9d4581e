use crate::harness::{Desk, Farm, eventually, moves_of, orchestrator_words, start_redis};

const MATCH: &str = "match alphabeta:depth=2 greedy --games 4000 --max-plies 80 --seed 11";

/// Runs the match while `disturb` does its worst, and compares it with a run on one undisturbed worker.
fn survives(workers: usize, disturb: impl FnOnce(&mut Farm, &[crate::harness::Process])) -> Farm {
    let mut farm = Farm::new(Desk::new());
    let client = farm.desk.start_held(&format!("{MATCH} --pgn hurt.pgn --json"), "hurt");
    let workers: Vec<_> = (0..workers).map(|_| farm.worker("")).collect();
    farm.desk.allow("hurt", 3600);
    farm.desk.wait_for_games("hurt", 2);
    disturb(&mut farm, &workers);
    farm.desk.allow("hurt", 4000);
    let result = client.finish().ok().json();
    assert_eq!((&result["games"], &result["games_finished"]), (&4000.into(), &4000.into()));

    drop(workers);
    let _alone = farm.worker("");
    farm.desk.run(&format!("{MATCH} --pgn calm.pgn")).ok();
    assert_eq!(moves_of(&farm.desk.games("hurt.pgn")), moves_of(&farm.desk.games("calm.pgn")));
    farm
}

#[test]
fn three_workers_of_which_one_is_killed_play_the_games_of_one() {
    survives(3, |_, workers| workers[0].signal("KILL")).wait_until_counted(8000);
}

#[test]
fn a_match_outlives_its_orchestrator_and_redis() {
    survives(2, |farm, _| {
        farm.redis.kill();
        eventually("health fails", || farm.get("/healthz").contains("503").then_some(()));
        farm.redis = start_redis(&farm.desk, "");
        eventually("health returns", || farm.get("/healthz").contains("200 OK").then_some(()));
        farm.restart_orchestrator();
    });
}

#[test]
fn a_worker_that_outlives_redis_s_data_plays_the_new_job_and_not_the_old() {
    let mut farm = Farm::new(Desk::new());
    let _worker = farm.worker("");
    assert_eq!(farm.desk.json("match alphabeta:depth=2 random --games 20 --seed 1 --id same")["losses"], 0);
    farm.redis.kill();
    farm.redis = start_redis(&farm.desk, "--appendonly no");
    eventually("health returns", || farm.get("/healthz").contains("200 OK").then_some(()));
    assert_eq!(farm.desk.json("match random alphabeta:depth=2 --games 20 --seed 1 --id same")["wins"], 0);
}

#[test]
fn ctrl_c_prints_the_result_so_far_even_with_the_orchestrator_gone() {
    let mut farm = Farm::new(Desk::new());
    let client = farm.desk.start_held("match random random --games 4000 --json", "long");
    let _worker = farm.worker("");
    farm.desk.allow("long", 3000);
    eventually("the client has heard", || client.stderr().contains("3000 of 4000 games").then_some(()));
    farm.orchestrator.kill();
    client.signal("INT");
    assert_eq!(client.finish().fails(130, "job long goes on").json()["games"], 3000);
}

#[test]
fn a_job_waits_for_a_worker_and_says_so() {
    let farm = Farm::new(Desk::new());
    farm.desk.run("match random random --games 10 --detach --id early").ok();
    assert_eq!(farm.desk.job("early")["message"], "no worker is connected");
    let worker = farm.worker("");
    assert_eq!(farm.desk.json("jobs wait early")["games"], 10);
    farm.desk.run("match engine:absent random --games 1000 --detach").ok();
    let gauges = || ["herd_waiting_jobs", "herd_backlog_games"].map(|name| farm.metric(name));
    eventually("a job that all refuse counts as one game", || (gauges() == [1.0, 1.0]).then_some(()));
    worker.signal("TERM");
    worker.finish().ok();
    farm.wait_until_deserted();
}

#[test]
fn equal_jobs_share_the_cluster_and_higher_ones_go_first() {
    let farm = Farm::new(Desk::new());
    let (desk, _worker) = (&farm.desk, farm.worker(""));
    for huge in 1..=5 {
        desk.run(&format!("match alphabeta random --games 1000000 --detach --id huge{huge}")).ok();
    }
    (1..=5).for_each(|huge| _ = desk.wait_for_games(&format!("huge{huge}"), 2));
    assert_eq!(desk.json("match greedy random --games 50")["games"], 50);

    desk.run("match greedy random --games 2 --priority -1 --detach --id low").ok();
    desk.wait_for_games("huge1", desk.wait_for_games("huge1", 2) + 20);
    assert_eq!(desk.job("low")["games_finished"], 0);
    (1..=5).for_each(|huge| _ = desk.run(&format!("jobs cancel huge{huge}")).ok());
    assert_eq!(desk.json("jobs wait low")["games"], 2);
}

#[test]
fn the_wrong_token_opens_nothing() {
    let mut farm = Farm::new(Desk::new());
    farm.desk.variables.push(("HERD_TOKEN", "another".into()));
    farm.desk.run("jobs").fails(1, "refused the token");
    farm.desk.run("worker").fails(1, "refused the token");
}

#[test]
fn a_redis_that_evicts_or_holds_a_newer_format_is_refused() {
    let desk = Desk::new();
    let redis = start_redis(&desk, "--maxmemory-policy allkeys-lru");
    desk.run(&orchestrator_words(&desk, "127.0.0.1:0")).fails(1, "noeviction");
    drop(redis);
    let _redis = start_redis(&desk, "");
    desk.redis_says("set herd:format 4");
    desk.run(&orchestrator_words(&desk, "127.0.0.1:0")).fails(1, "format version 4");
}
