//! The dashboard's pages of jobs in a real browser, and what all pages have in common.

mod access;
mod firefox;
mod models;
pub mod shared;
mod site;

use std::{
    io::{Read, Write},
    net::TcpListener,
};

use serde_json::json;

use crate::{
    browser::shared::{NONE, Shared, sign_in},
    browser_driver::{END, LEFT, RIGHT},
    dashboard::{MARKUP, commit_by_hand, perpetual_check, win_by_hand},
    harness::{Desk, Farm, TOKEN, eventually},
};

fn job_count(farm: &Farm) -> usize {
    farm.desk.json("jobs")["jobs"].as_array().unwrap().len()
}

#[test]
fn a_match_is_launched_followed_and_stepped_through() {
    let farm = Farm::new(Desk::new());
    let shared = Shared::get();
    let browser = shared.browser();
    sign_in(&browser, &farm.http);
    browser.wait_for("#workers", "No worker is connected");
    browser.click(".title .primary");
    for (name, text) in
        [("a", "greedy"), ("games", "40"), ("max_plies", "60"), ("seed", "5"), ("elo0", "0"), ("elo1", "1")]
    {
        browser.fill(name, text);
    }
    browser.click("#launch");
    browser.wait_for("#heading", "No worker is connected");
    browser.click("#cancel");
    browser.wait_for("#heading .pill", "cancelled");
    browser.click("#resume");
    browser.wait_for("#heading .pill", "waiting");
    browser.evaluate("window.isSamePage = true");
    let _worker = farm.worker("");
    browser.wait_for("#heading .pill", "done");
    assert_eq!(browser.evaluate("window.isSamePage"), true);

    let id = farm.desk.json("jobs")["jobs"][0]["job"].as_str().unwrap().to_owned();
    let typed =
        farm.desk.json("match greedy random --games 40 --max-plies 60 --seed 5 --sprt 0,1 --pgn typed.pgn");
    browser.wait_for(
        ".tile",
        &format!("{} won, {} drawn, {} lost", typed["wins"], typed["draws"], typed["losses"]),
    );
    browser.wait_for(".card", &format!("LLR {:.2}", typed["sprt"]["llr"].as_f64().unwrap()));
    assert_eq!(browser.count(".chart .level"), 2);

    let moves: Vec<String> = farm.desk.games("typed.pgn")[0].moves.iter().map(ToString::to_string).collect();
    browser.click("#game-list a");
    browser.click("#notation [value=ICCS]");
    assert_eq!((browser.count(".piece"), browser.texts("#moves button")), (32, moves.clone()));
    [RIGHT, RIGHT, RIGHT, LEFT].into_iter().for_each(|key| browser.press(key));
    assert_eq!(browser.texts("#moves [aria-current]"), moves[1..2]);
    assert_eq!(
        (browser.count(".spot.last"), browser.count(&format!("[data-piece$={}]", &moves[1][..2]))),
        (2, 0)
    );
    browser.press(END);
    assert_eq!(browser.texts("#moves [aria-current]"), moves[moves.len() - 1..]);

    browser.phone(360, 800);
    for path in
        ["/", "/jobs", "/launch", "/models", "/play", &format!("/jobs/{id}"), &format!("/jobs/{id}/games/1")]
    {
        browser.open(&format!("{}{path}", farm.http));
        assert_eq!(browser.evaluate("document.documentElement.scrollWidth <= innerWidth"), true, "{path}");
    }
    assert_eq!(browser.console_errors(), NONE);
}

#[test]
fn a_double_click_launches_one_job_and_cancels_it() {
    let farm = Farm::new(Desk::new());
    let shared = Shared::get();
    let browser = shared.browser();
    sign_in(&browser, &farm.http);
    browser.visit("/launch?a=greedy");
    // The form arrives twice, whatever the page's script makes of the second click.
    let send = |button: &str| {
        let form = format!("document.querySelector('{button}').form");
        format!(
            "fetch.bind(window, {form}.action, {{ method: 'POST', body: new URLSearchParams(new FormData({form})) }})"
        )
    };
    assert_eq!(browser.evaluate(&format!("{}().then(answer => answer.ok)", send("#launch"))), true);
    let launch = browser.middle_of("#launch");
    browser.stroke("mouse", &[[launch; 2]; 2]);
    browser.wait_for("#heading", "No worker is connected");
    assert_eq!(job_count(&farm), 1);

    // The second click comes when the page of the cancelled job has loaded.
    let [x, y] = browser.middle_of("#cancel");
    browser.stroke("mouse", &[[[x, y]; 2]]);
    browser.wait_for("#heading .pill", "cancelled");
    assert_eq!(
        browser.evaluate(&format!("document.elementFromPoint({x}, {y}).matches('button:enabled')")),
        false
    );

    // A form that comes again late does not undo what has been done since.
    let id = farm.desk.json("jobs")["jobs"][0]["job"].as_str().unwrap().to_owned();
    for (button, undo, state) in [("#resume", "cancel", "cancelled"), ("#cancel", "resume", "running")] {
        browser.wait_until(&format!("document.querySelector('{button}').matches(':enabled')"));
        browser.evaluate(&format!("(window.send = {})()", send(button)));
        farm.desk.run(&format!("jobs {undo} {id}")).ok();
        assert_eq!(browser.evaluate("send().then(answer => answer.ok)"), true);
        assert_eq!(farm.desk.job(&id)["state"], state);
        // The page of a stopped job notices a resume by itself.
        farm.desk.run(&format!("jobs resume {id}")).ok();
    }
}

#[test]
fn a_match_that_was_cancelled_with_a_gap_has_one_count() {
    let farm = Farm::new(Desk::new());
    farm.desk.run("match greedy random --games 1000 --detach --id job").ok();
    win_by_hand(&farm, &[0, 2, 3, 4]);
    farm.desk.run("jobs cancel job").ok();
    let shared = Shared::get();
    let browser = shared.browser();
    sign_in(&browser, &farm.http);
    browser.wait_for("#jobs td", "of 1,000");
    browser.wait_until("!document.querySelector('#jobs').textContent.includes('…')");
    assert_eq!(browser.texts("#jobs td:nth-child(3)"), ["2of 1,000"]);
    browser.click("#jobs a.name");
    browser.wait_for(".tile", "Games2of 1,000");
    browser.wait_for("#results", "6 more games have finished");
    browser.visit("/jobs/job/games/2");
    assert_eq!(browser.texts(".actions a"), ["Previous game"]);
}

#[test]
fn a_match_that_an_sprt_stopped_has_a_verdict_and_a_last_game() {
    let shared = Shared::get();
    let report = shared.farm.desk.json("match greedy random --games 4000 --sprt 0,50 --seed 1 --id stopped");
    let last = report["games"].as_u64().unwrap();
    let browser = shared.browser();
    browser.visit(&format!("/jobs/stopped/games/{}", last - 1));
    browser.click(&format!(".actions [href='{last}']"));
    browser.wait_for("h1", &format!("Game {last}"));
    assert_eq!(browser.texts(".actions a"), ["Previous game"]);

    browser.visit("/jobs/stopped");
    browser.wait_for("#verdict", "greedy is stronger than random");
    browser.visit("/jobs");
    browser.wait_for("tr:has([href='/jobs/stopped'])", "SPRT: stronger");
}

#[test]
fn a_mistyped_player_is_refused_at_its_field() {
    let shared = Shared::get();
    let browser = shared.browser();
    let jobs = job_count(&shared.farm);
    for (field, query, cause) in [
        ("b", "a=greedy&b=engine:stokfish", "offers an engine named stokfish"),
        ("a", "a=model:Nobody", "no model named Nobody"),
        ("seed", "a=greedy&seed=x", "a whole number"),
    ] {
        browser.visit(&format!("/launch?{query}"));
        browser.click("#launch");
        browser.wait_for(&format!("label:has([name={field}][aria-invalid])"), cause);
        browser.wait_until(&format!("document.activeElement.name == '{field}'"));
    }
    // A name at the start of a message keeps its case.
    browser.visit("/launch?a=model:m&game=chess");
    browser.click("#launch");
    browser.wait_for("form .notice", "m@2 plays xiangqi");
    assert_eq!(job_count(&shared.farm), jobs);
}

#[test]
fn the_focus_stays_on_its_link_when_a_refresh_moves_it() {
    let shared = Shared::get();
    let browser = shared.browser();
    browser.visit("/jobs");
    browser.evaluate("document.querySelector('[href=\"/jobs/played\"]').focus()");
    shared.farm.desk.run("match random random --games 2 --id newer").ok();
    browser.wait_for("#jobs", "newer");
    assert_eq!(browser.evaluate("document.activeElement.getAttribute('href')"), "/jobs/played");
}

#[test]
fn all_text_has_a_contrast_of_four_and_a_half() {
    let shared = Shared::get();
    let browser = shared.browser();
    for path in ["/", "/jobs/played", "/jobs/played/games/1#3", "/launch", "/models/m", "/play?game=xiangqi"]
    {
        browser.visit(path);
        for theme in ["light", "dark"] {
            let features = json!([{ "name": "prefers-color-scheme", "value": theme }]);
            browser.devtools("Emulation.setEmulatedMedia", json!({ "features": features }));
            let faint =
                browser.evaluate(&format!("(() => {{ {} }})()", include_str!("browser/faint_text.js")));
            assert_eq!(faint, json!([]), "{path}, {theme}");
        }
    }
}

/// Another port of the same host, which counts as the same site and so gets the cookie sent with its posts.
fn serve_elsewhere(page: String) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let answer = format!("HTTP/1.0 200 OK\r\ncontent-type: text/html\r\n\r\n{page}");
            // A thread for each, because Chromium also opens connections on which it sends nothing.
            std::thread::spawn(move || {
                let _ = stream.read(&mut [0; 8192]);
                let _ = stream.write_all(answer.as_bytes());
            });
        }
    });
    address
}

#[test]
fn markup_stays_text_and_another_site_cannot_submit() {
    let farm = Farm::new(Desk::new());
    let _worker = commit_by_hand(&farm, perpetual_check());
    let shared = Shared::get();
    let browser = shared.browser();
    browser.open(&format!("{}/jobs/job/games/1#8", farm.http));
    browser.fill("token", TOKEN);
    browser.click("button");
    browser.wait_for("#conclusion", "Black wins: Red gave perpetual check");
    assert!(browser.console_errors().iter().all(|error| error.contains("401")));
    browser.click("[data-ply='7']");
    assert_eq!((browser.count("#moves .repeated"), browser.count(".spot.check")), (8, 1));
    browser.wait_for("#conduct", "R9+1 checks");

    farm.desk.run("report job --html report.html").ok();
    let pages =
        ["/", "/jobs", "/jobs/job", "/jobs/job/games/1", "/play"].map(|path| format!("{}{path}", farm.http));
    for page in pages.into_iter().chain([format!("file://{}", farm.desk.path("report.html").display())]) {
        browser.open(&page);
        browser.wait_for("main", MARKUP);
        assert_eq!(browser.count("main img"), 0, "{page}");
    }
    assert_eq!(browser.evaluate("performance.getEntriesByType('resource').length"), 0);
    assert_eq!(browser.console_errors(), NONE);

    let form = format!("<form method=post action={}/launch><input name=a value=greedy><button>", farm.http);
    browser.open(&serve_elsewhere(form));
    browser.click("button");
    browser.wait_for("body", "Only the dashboard's own pages may post");
    assert_eq!(job_count(&farm), 1);
    eventually("the refusal is logged", || {
        browser.console_errors().into_iter().find(|error| error.contains("403"))
    });
}
