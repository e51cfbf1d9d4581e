//! Input past a stated limit is refused, by a process that has far less memory than the input is large.

use std::{fs::File, io::Write, process::Command};

use herd_proto::{
    Client, MAX_MESSAGE_BYTES, rpc,
    wire::{Item, Items, JobSpec, Opening, PlayedGame, Player, Question, Submission},
};

use crate::harness::{Desk, Farm, Finished, TOKEN};

fn run_capped(desk: &Desk, words: &str) -> Finished {
    let mut command = Command::new("prlimit");
    command
        .args([&format!("--data={}", 512 << 20), env!("CARGO_BIN_EXE_herd")])
        .envs([("TOKIO_WORKER_THREADS", "2"), ("RAYON_NUM_THREADS", "2")]);
    desk.start_as(command, words).finish()
}

/// A small file that unpacks to `start` and then a gigabyte of `filler`.
fn write_bomb(desk: &Desk, name: &str, start: &str, filler: &str) {
    let megabyte = zstd::encode_all(filler.repeat((1 << 20) / filler.len()).as_bytes(), 1).unwrap();
    desk.write(name, [zstd::encode_all(start.as_bytes(), 1).unwrap(), megabyte.repeat(1024)].concat());
}

#[test]
fn an_endless_line_game_or_nesting_is_refused() {
    let desk = Desk::new();
    write_bomb(&desk, "line.zst", "h2e2 ", "h9g7 ");
    write_bomb(&desk, "book.zst", "{\"openings\": [", "[\"h2e2\"],\n");
    let pgn = "[Game \"Chinese Chess\"]\n\n";
    desk.write("game.pgn", format!("{pgn}{}", "a0a1 a9a8 a1a0 a8a9\n".repeat(100_000)));
    desk.write("nesting.pgn", format!("{pgn}1. h2e2 {}", "(\n".repeat(1_000_000)));
    for (file, limit) in
        [("line.zst", "4 MiB"), ("book.zst", "32 MiB"), ("game.pgn", "20000"), ("nesting.pgn", "1000")]
    {
        run_capped(&desk, &format!("convert {file} --to moves")).fails(1, limit);
    }
}

#[test]
fn a_huge_checkpoint_is_refused_unread() {
    let desk = Desk::new();
    let sparse = |name: &str, start: &[u8]| {
        std::fs::create_dir_all(desk.path(name).parent().unwrap()).unwrap();
        let mut file = File::create(desk.path(name)).unwrap();
        file.write_all(start).and_then(|()| file.set_len(33 << 30)).unwrap();
    };
    sparse("settings/config.json", b"{");
    sparse("settings/model.safetensors", b"");
    sparse("lightning.ckpt", b"PK\x03\x04");
    for path in ["./settings", "./settings/model.safetensors", "./lightning.ckpt"] {
        run_capped(&desk, &format!("models import {path} --name m")).fails(1, "at most");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn the_orchestrator_refuses_oversized_requests_and_goes_on() {
    let farm = Farm::new(Desk::new());
    let (client, before) = (Client::new(&farm.address, TOKEN).unwrap(), farm.orchestrator.resident_bytes());
    let game = PlayedGame { moves: vec![0; 16 * MAX_MESSAGE_BYTES].into(), ..PlayedGame::default() };
    let items = Items {
        job: "job".into(),
        items: vec![Item { games: vec![game], ..Item::default() }],
        ..Items::default()
    };
    assert!(rpc!(client, commit, items).await.unwrap_err().to_string().contains("too large"));
    assert!(farm.orchestrator.resident_bytes() < before + 4 * MAX_MESSAGE_BYTES as u64);

    let random = Player { spec: "random".into(), ..Player::default() };
    let sound = JobSpec {
        game: "chess".into(),
        players: vec![random.clone(); 2],
        items: 1,
        max_plies: 9,
        ..JobSpec::default()
    };
    for (spec, cause) in [
        (JobSpec { items: u64::MAX, ..sound.clone() }, "games"),
        (JobSpec { max_plies: u32::MAX, ..sound.clone() }, "plies"),
        (JobSpec { players: vec![random.clone(); 100_000], ..sound.clone() }, "two players"),
    ] {
        let submission = Submission { id: "job".into(), spec: Some(spec), request: String::new() };
        assert!(rpc!(client, submit, submission).await.unwrap_err().to_string().contains(cause));
    }
    let position = Some(Opening { moves: vec![0; 1 << 20].into(), ..Opening::default() });
    let question = Question { game: "chess".into(), player: Some(random), position, ..Question::default() };
    assert!(rpc!(client, ask, question).await.unwrap_err().to_string().contains("at most"));
    rpc!(client, submit, Submission { id: "job".into(), spec: Some(sound), request: String::new() })
        .await
        .unwrap();
}
