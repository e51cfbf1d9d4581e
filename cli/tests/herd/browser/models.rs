//! A model's page in a real browser.

use crate::{
    browser::shared::{Shared, publish_model, sign_in},
    dashboard::win_by_hand,
    harness::{Desk, Farm},
};

#[test]
fn a_match_within_a_run_is_shown_and_a_sweep_is_drawn_as_a_bound() {
    let farm = Farm::new(Desk::new());
    publish_model(&farm, &[1, 3]);
    farm.desk.run("match model:m@3 model:m@1 --games 20 --detach --id job").ok();
    win_by_hand(&farm, &Vec::from_iter(0..10));
    let shared = Shared::get();
    let browser = shared.browser();
    sign_in(&browser, &farm.http);
    browser.visit("/models/m");
    assert!(!browser.visible_text("#run").contains("Nothing has rated"));
    browser.wait_for(".series .bound", "model:m@1, step 3: at least");
    let corners = "document.querySelector('.series polyline').points.length";
    assert_eq!(browser.evaluate(corners), 0, "a bound is no point of the line");

    // A match also counts for the model that was its second player.
    let _worker = farm.worker("");
    farm.desk.run("match greedy model:m@1 --games 4 --max-plies 2").ok();
    browser.reload();
    browser.wait_for(".series circle", "greedy (with max-plies=2), step 1: 0");
}

#[test]
fn a_phone_shows_the_best_step_and_all_of_nine_curves() {
    let farm = Farm::new(Desk::new());
    let _worker = farm.worker("");
    publish_model(&farm, &[1, 2]);
    farm.desk.run("models tag m@1 best").ok();
    for plies in 1..=9 {
        farm.desk.run(&format!("match model:m random --games 2 --max-plies {plies} --seed 1")).ok();
    }
    let shared = Shared::get();
    let browser = shared.browser();
    sign_in(&browser, &farm.http);
    browser.phone(360, 800);
    browser.visit("/models/m");
    browser.wait_until("document.querySelectorAll('#run .series').length == 9");
    assert_eq!(browser.visible_text("#ratings").matches("random (with").count(), 9);
    assert_eq!(browser.evaluate("document.documentElement.scrollWidth <= innerWidth"), true);
    browser.visit("/models");
    assert!(browser.visible_text("#models").contains("Best"));
}
