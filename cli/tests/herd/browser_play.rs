//! Playing a model in a real browser, and asking one about a game.

use herd_checkpoint::{Checkpoint, Config};
use herd_rules::Game;
use serde_json::json;

use crate::{
    browser::shared::{NONE, Shared, publish_model, sign_in},
    browser_driver::{Browser, ENTER, RIGHT, UP},
    dashboard::untrained,
    harness::{Desk, Farm, TOKEN, eventually},
};

/// A game against `m` in which the player is to move.
const TWO_PLIES: &str = "/play?game=xiangqi#moves=h2e2+h9g7";

fn has_piece(browser: &Browser, piece: &str) -> bool {
    browser.count(&format!("[data-piece={piece}]")) == 1
}

pub fn wait_for_turn(browser: &Browser, plies: usize) {
    browser.wait(&format!("{plies} moves are listed"), || {
        (browser.count("#moves button") == plies).then_some(())
    });
    browser.wait_for("#status", "Your move");
}

#[test]
fn a_model_is_played_by_click_drag_and_keyboard() {
    let shared = Shared::get();
    let browser = shared.browser();
    browser.visit("/models");
    browser.click("#models .button");
    wait_for_turn(&browser, 0);
    browser.drag("mouse", "h0", "h0");
    assert_eq!(browser.count(".target"), 2);
    browser.drag("touch", "g2", "g2");
    wait_for_turn(&browser, 2);
    browser.click("#notation [value=ICCS]");
    let predicted = shared.farm.desk.json("predict m --moves h0g2");
    let chances = predicted["probabilities"].as_object().unwrap();
    let answer = &browser.texts("#moves button")[1];
    assert!(chances[answer].as_f64().unwrap() > 0.9 * chances.values().next().unwrap().as_f64().unwrap());

    browser.drag("mouse", "a0", "a5");
    assert!(has_piece(&browser, "Ra0") && browser.count("#moves button") == 2);
    browser.click("#level [value=hard]");
    browser.wait_for("#seat-1", "hard");
    wait_for_turn(&browser, 2);
    browser.evaluate("document.querySelector('#board [tabindex=\"0\"]').focus()");
    [ENTER, UP, ENTER].into_iter().for_each(|key| browser.press(key));
    wait_for_turn(&browser, 4);
    assert_eq!(browser.evaluate("document.activeElement.ariaLabel"), "a1 Red chariot");
    browser.reload();
    wait_for_turn(&browser, 4);
    browser.click("#undo");
    wait_for_turn(&browser, 2);
    assert!(has_piece(&browser, "Ra0") && has_piece(&browser, "Ng2"));

    // A link neither sets a worker thinking nor chooses its settings.
    browser.visit("/play?game=xiangqi&model=m,sims=10000#side=1");
    browser.wait_for("#status", "Your opponent is to move");
    assert!(browser.count("#moves button") == 0 && !browser.visible_text("#game").contains("sims"));
    browser.click("#retry");
    wait_for_turn(&browser, 1);
    assert_eq!(browser.console_errors(), NONE);
}

#[test]
fn a_game_from_a_position_has_hints_chances_resigning_pgn_and_chinese() {
    let shared = Shared::get();
    let browser = shared.browser();
    browser.visit("/play?game=chess#fen=4k3/r7/8/8/8/8/8/4K3+b+-+-+0+1");
    wait_for_turn(&browser, 0);
    assert!(has_piece(&browser, "ra7") && browser.count(".flipped") == 1);

    browser.visit(TWO_PLIES);
    wait_for_turn(&browser, 2);
    browser.click("#chances");
    browser.wait_for("#analysis", "Red wins");
    browser.click("#hint");
    assert_eq!((browser.count("#analysis progress"), browser.count(".arrow")), (5, 1));
    browser.click("#resign");
    browser.click("#question [name=confirm]");
    browser.wait_for("#status", "Black wins: Red resigned");

    let desk = &shared.farm.desk;
    browser.devtools(
        "Browser.setDownloadBehavior",
        json!({ "behavior": "allow", "downloadPath": desk.path("") }),
    );
    browser.click("#pgn");
    eventually("the game is saved", || {
        desk.path("xiangqi.pgn").metadata().ok().filter(|file| file.len() > 0)
    });
    let saved = &desk.games("xiangqi.pgn")[0];
    assert_eq!((saved.moves.len(), saved.outcome.unwrap().name()), (2, "0-1"));

    browser.click("#language [value=zh]");
    browser.wait_for("#status", "黑方胜：红方认输");
    assert_eq!(browser.texts("#moves button")[0], "炮二平五");
    let keys =
        "import('/assets/game/text.js').then(({ languages }) => Object.values(languages).map(Object.keys))";
    let keys = browser.evaluate(keys);
    assert!(keys[0].is_array() && keys[0] == keys[1], "{keys}");
    assert_eq!(browser.console_errors(), NONE);
}

#[test]
fn a_bookmark_opens_its_game_wherever_the_tab_was() {
    let farm = Farm::new(Desk::new());
    publish_model(&farm, &[1]);
    let shared = Shared::get();
    let browser = shared.browser();
    sign_in(&browser, &farm.http);
    browser.visit("/play");
    wait_for_turn(&browser, 0);
    let bookmark = format!("{}#moves=h2e2+h9g7", browser.address().split('#').next().unwrap());
    browser.open(&bookmark);
    wait_for_turn(&browser, 2);

    browser.open("about:blank");
    browser.devtools("Network.clearBrowserCookies", json!({}));
    browser.open(&bookmark);
    for token in ["a wrong one", TOKEN] {
        browser.fill("token", token);
        browser.click("button");
        browser.wait_until("document.querySelector('.notice') != null");
    }
    wait_for_turn(&browser, 2);

    let config = untrained(1).config().clone();
    let config = Config::new(Game::Chess, config.family, config.shape).unwrap();
    Checkpoint::initial(config, 1).save(&farm.desk.path("chess")).unwrap();
    farm.desk.run("models import chess --name a-chess-model").ok();
    for address in [&bookmark, &format!("{}/play#moves=h2e2+h9g7", farm.http)] {
        browser.open("about:blank");
        browser.open(address);
        wait_for_turn(&browser, 2);
        assert!(has_piece(&browser, "Ce2"));
    }

    // An address that is no game says so, and is left as it is.
    browser.visit("/play?game=xiangqi#moves=h2e2+a9a1");
    browser.wait_for("#status", "a9a1 is not legal");
    assert!(browser.address().ends_with("#moves=h2e2+a9a1"));
}

#[test]
fn a_failed_request_loses_neither_the_game_nor_the_move() {
    let shared = Shared::get();
    let browser = shared.browser();
    let try_again = || {
        browser.wait_for("#status", "not answering");
        browser.block(&[]);
        browser.click("#retry");
    };
    browser.block(&["*/api/*"]);
    browser.visit(TWO_PLIES);
    try_again();
    wait_for_turn(&browser, 2);

    for (cut, from, to, plies) in [("*/api/*", "a0", "a1", 4), ("*/api/ask", "e0", "e1", 6)] {
        browser.block(&[cut]);
        browser.drag("mouse", from, to);
        try_again();
        wait_for_turn(&browser, plies);
        assert!(browser.address().contains(&format!("{from}{to}")));
    }
}

#[test]
fn a_pawn_is_promoted_by_choice_on_a_phone_that_lies_on_its_side() {
    let shared = Shared::get();
    let browser = shared.browser();
    // In the second size the chooser opens under the finger.
    for (width, height) in [(667, 375), (420, 300)] {
        browser.phone(width, height);
        browser.open("about:blank");
        browser.open(&format!(
            "{}/play?game=chess#moves=d2d4+a7a6+d4d5+a6a5+d5d6+a5a4+d6c7+a4a3",
            shared.farm.http
        ));
        wait_for_turn(&browser, 8);
        browser.evaluate("document.querySelector('[data-square=d8]').scrollIntoView({ block: 'center' })");
        browser.drag("touch", "c7", "c7");
        browser.drag("touch", "d8", "d8");
        browser.click("#promotion [title=Knight]");
        wait_for_turn(&browser, 10);
        assert_eq!(browser.texts("#moves button")[8], "cxd8=N");
    }
    browser.phone(667, 375);
    for game in ["xiangqi", "chess"] {
        browser.visit(&format!("/play?game={game}"));
        wait_for_turn(&browser, 0);
        let fits = "document.querySelector('#board').getBoundingClientRect().bottom <= innerHeight";
        assert_eq!(browser.evaluate(fits), true, "{game}");
    }
}

#[test]
fn a_game_is_left_only_after_a_question_and_with_a_way_back() {
    let shared = Shared::get();
    let browser = shared.browser();
    browser.visit(TWO_PLIES);
    wait_for_turn(&browser, 2);
    let before = browser.address();
    for control in ["#side [value='1']", "#opponent [value=alphabeta]", "#restart"] {
        browser.click(control);
        browser.click("#question [name=cancel]");
        wait_for_turn(&browser, 2);
        assert_eq!(browser.address(), before);
    }
    browser.wait_until("side.value == 0 && opponent.value == 'model:m@latest'");

    for (control, answer, plies) in [("#restart", "confirm", 0), ("#side [value='1']", "keep", 3)] {
        browser.click(control);
        browser.click(&format!("#question [name={answer}]"));
        wait_for_turn(&browser, plies);
        browser.go_back();
        wait_for_turn(&browser, 2);
    }

    browser.click("[data-ply='1']");
    browser.wait_for("#status", "earlier position");
    browser.click("#retry");
    wait_for_turn(&browser, 2);
    assert!(has_piece(&browser, "ng7"));
}

#[test]
fn a_slow_analysis_shows_that_it_waits_and_stays_on_in_the_next_game() {
    let shared = Shared::get();
    let browser = shared.browser();
    browser.visit("/jobs/played/games/1#1");
    browser.click("#analyst [value='model:m@latest']");
    browser.wait_for("#analysis", "Red wins");
    assert_eq!((browser.count("#analysis progress"), browser.count(".arrow")), (5, 1));

    browser.devtools("Fetch.enable", json!({ "patterns": [{ "urlPattern": "*/api/ask" }] }));
    browser.press(RIGHT);
    assert_eq!(browser.texts("#analysis"), ["Analysing…"]);
    assert_eq!(browser.count(".arrow"), 0);
    browser.devtools("Fetch.disable", json!({}));
    browser.wait_for("#analysis", "Red wins");

    assert_eq!(browser.texts("#analyst option"), ["Off", "m@1 (played)", "m@latest"]);
    browser.click("#analyst [value='model:m@1']");
    browser.click(".actions a");
    browser.wait_for("h1", "Game 2");
    browser.wait_for("#analysis", "Red wins");
    assert_eq!(browser.texts("#analyst :checked"), ["m@1 (played)"]);
    assert_eq!(browser.console_errors(), NONE);
}
