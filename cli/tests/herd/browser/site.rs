//! `herd models export --web`, and its sites in real browsers.

use std::{fs, net::TcpStream, process::Command};

use herd_arena::{Stream, alphabeta, stream};
use herd_checkpoint::{Checkpoint, Config, Family, Origin, Preset, Shape};
use herd_rules::{Board, Game, Referee};
use serde_json::{Value, json};

use super::{
    firefox::Firefox,
    shared::{NONE, Shared},
};
use crate::{
    browser_driver::Browser,
    dashboard::agent,
    harness::{Desk, Process, TOKEN, eventually, spare_address},
};

/// What these tests need of either browser.
trait Page {
    fn open(&self, address: &str);
    /// A promise is awaited.
    fn evaluate(&self, expression: &str) -> Value;
    fn click(&self, selector: &str);

    fn wait_until(&self, condition: &str) {
        eventually(condition, || (self.evaluate(condition) == true).then_some(()));
    }
}

impl Page for Browser {
    fn open(&self, address: &str) {
        self.open(address);
    }

    fn evaluate(&self, expression: &str) -> Value {
        self.evaluate(expression)
    }

    fn click(&self, selector: &str) {
        self.click(selector);
    }
}

impl Page for Firefox {
    fn open(&self, address: &str) {
        self.command("Navigate", json!({ "url": address })).unwrap();
    }

    fn evaluate(&self, expression: &str) -> Value {
        self.command("ExecuteScript", json!({ "script": format!("return {expression}"), "args": [] }))
            .unwrap()
    }

    fn click(&self, selector: &str) {
        let found =
            self.command("FindElement", json!({ "using": "css selector", "value": selector })).unwrap();
        let id = found.as_object().unwrap().values().next().unwrap();
        self.command("ElementClick", json!({ "id": id })).unwrap();
    }
}

/// Serves the desk's folder until the process is dropped, so that each site lies below the root.
fn host(desk: &Desk) -> (Process, String) {
    let address = spare_address();
    let mut command = Command::new("python3");
    command.args(["-m", "http.server", "--bind", "127.0.0.1", &address.port().to_string()]);
    let process = Process::start(command.current_dir(desk.path("")));
    eventually("the host listens", || TcpStream::connect(address).ok());
    (process, format!("http://{address}"))
}

/// Weights large enough that a wrong one shows.
fn made_up(game: Game, family: Family) -> Checkpoint {
    let config = Config::new(game, family, Shape::of(family, [48, 2, 3, 80, 32])).unwrap();
    let calm = Checkpoint::initial(config.clone(), 1);
    let noise = (0u32..).map(|index| 0.1 * (index.wrapping_mul(index) as f32).sin());
    Checkpoint::new(config, calm.values().iter().zip(noise).map(|(value, noise)| value + noise).collect())
        .unwrap()
}

fn default_model() -> Checkpoint {
    let config = Config::new(Game::Xiangqi, Preset::ALL[0].family, Preset::ALL[0].shape).unwrap();
    Checkpoint::initial(Config { origin: Origin { seed: 987_654_321, ..Origin::default() }, ..config }, 1)
}

/// Leaves the checkpoint in `models/NAME`, and its site in `NAME`.
fn export(desk: &Desk, name: &str, checkpoint: &Checkpoint, flags: &str) -> Value {
    checkpoint.save(&desk.path(&format!("models/{name}"))).unwrap();
    desk.json(&format!("models export models/{name} {name} --web {flags}"))
}

const IS_KEPT: &str = "navigator.serviceWorker.controller !== null";
const STATUS: &str = "document.getElementById('status')?.textContent";
const MOVES: &str = "new URLSearchParams(location.hash.slice(1)).get('moves')?.split(' ') ?? []";

/// Returns the address's moves once the game is over or it is the player's turn, with at least this many plies.
fn settled(page: &impl Page, plies: usize) -> Vec<String> {
    page.wait_until(&format!(
        "document.querySelectorAll('#moves button').length >= {plies} && /Your move|wins|Draw/.test({STATUS})"
    ));
    serde_json::from_value(page.evaluate(MOVES)).unwrap()
}

fn play(page: &impl Page, played: &str) {
    page.click(&format!("[data-square={}]", &played[..2]));
    page.click(&format!("[data-square={}]", &played[2..]));
}

fn plays_a_whole_game_with_its_host_gone(page: &impl Page) {
    let desk = Desk::new();
    export(&desk, "site", &default_model(), "");
    let (server, address) = host(&desk);
    let asked_elsewhere = "performance.getEntriesByType('resource').map(({ name }) => name)\
        .filter((name) => !name.startsWith(location.origin + '/site/'))";
    page.open(&format!("{address}/site/"));
    page.wait_until(IS_KEPT);
    assert_eq!(page.evaluate(asked_elsewhere), json!([]));
    drop(server);

    page.open("about:blank");
    page.open(&format!("{address}/site/"));
    let mut game = Referee::new(Board::start(Game::Xiangqi));
    let mut rng = stream(1, Stream::Game(0));
    settled(page, 0);
    while game.verdict().is_none() {
        // A searching player makes short work of untrained weights.
        play(page, &alphabeta(&game, 4, &mut rng, &false.into()).to_string());
        for played in settled(page, game.moves().len() + 1).split_off(game.moves().len()) {
            game.play(game.board().parse_move(&played).unwrap()).unwrap();
        }
    }
    assert_eq!(page.evaluate(asked_elsewhere), json!([]));

    let request = json!({ "game": "xiangqi", "moves": page.evaluate(MOVES) });
    let view = page.evaluate(&format!(
        "import('{address}/site/thread.js').then(({{ Thread }}) => new Thread().call('describe', {request}))"
    ));
    assert_eq!(page.evaluate(STATUS), view["conclusion"]);
    desk.write("game.pgn", view["pgn"].as_str().unwrap());
    let record = desk.games("game.pgn").remove(0);
    assert_eq!(record.moves, game.moves());
    assert_eq!(record.outcome, game.verdict().map(|verdict| verdict.outcome));
}

/// The largest difference between a site's answer and `herd predict`'s.
fn largest_gap(answer: &Value, predicted: &Value) -> f64 {
    let gap = |found: &Value, expected: &Value| {
        assert_eq!(found.is_null(), expected.is_null());
        (found.as_f64().unwrap_or(0.0) - expected.as_f64().unwrap_or(0.0)).abs()
    };
    let candidates = answer["candidates"].as_array().unwrap();
    assert_eq!(candidates.len(), predicted["probabilities"].as_object().unwrap().len());
    let of_moves = candidates.iter().map(|candidate| {
        gap(&candidate["probability"], &predicted["probabilities"][candidate["move"]["id"].as_str().unwrap()])
    });
    let of_chances = ["win", "draw", "loss"].map(|key| gap(&answer["chances"][key], &predicted[key]));
    of_moves.chain(of_chances).fold(0.0, f64::max)
}

#[test]
fn in_both_browsers_every_family_has_the_probabilities_of_predict() {
    let desk = Desk::new();
    let (_server, address) = host(&desk);
    let firefox = Firefox::start();
    let shared = Shared::get();
    let chromium = shared.browser();
    let pages: [&dyn Page; 2] = [&firefox, &*chromium];
    pages.iter().for_each(|page| page.open(&address));
    let families = [Family::Sighted, Family::Board, Family::ChessLlama, Family::Chessgpt];
    let models = families.into_iter().flat_map(|family| [(Game::Xiangqi, family), (Game::Chess, family)]);
    for (game, family) in models.chain([(Game::Xiangqi, Family::Elephantformer)]) {
        let model = format!("{game}-{family}");
        made_up(game, family).save(&desk.path(&model)).unwrap();
        let mut referee = Referee::new(Board::start(game));
        for ply in 0..40 {
            referee.play_unchecked(referee.legal_moves()[(7 * ply + 3) % referee.legal_moves().len()]);
        }
        let moves = Vec::from_iter(referee.moves().iter().map(ToString::to_string));
        // The game goes on by a ply and by two, outgrows the context, and is taken back.
        let turns = [0, 1, 3, 40, 2].map(|plies| &moves[..plies]);
        let requests = json!(turns.map(|moves| json!({ "game": game, "moves": moves, "player": "model:m" })));
        let predicted = turns
            .map(|moves| desk.json(&format!("predict ./{model} --device cpu --moves={}", moves.join(","))));
        for (precision, tolerance) in [("f32", 1e-4), ("int8", 0.01)] {
            let site = format!("{model}-{precision}");
            desk.run(&format!("models export ./{model} {site} --web --precision {precision}")).ok();
            for page in pages {
                let answers = page.evaluate(&format!(
                    "import('{address}/{site}/thread.js').then(({{ Thread }}) => new Thread('{precision}'))\
                        .then((model) => Promise.all({requests}.map((request) => model.call('ask', request))))"
                ));
                for (turn, predicted) in predicted.iter().enumerate() {
                    let gap = largest_gap(&answers[turn], predicted);
                    assert!(gap <= tolerance, "{site} at turn {turn}: {gap}");
                }
            }
        }
    }
}

#[test]
fn in_chromium_a_site_plays_a_whole_game_with_its_host_gone() {
    let shared = Shared::get();
    let browser = shared.browser();
    plays_a_whole_game_with_its_host_gone(&*browser);
    // The content policy would have reported a request to another host here.
    assert_eq!(browser.console_errors(), NONE);
}

#[test]
fn in_firefox_a_site_plays_a_whole_game_with_its_host_gone() {
    plays_a_whole_game_with_its_host_gone(&Firefox::start());
}

#[test]
fn the_default_site_is_small_tells_nothing_of_its_owner_and_replaces_no_file() {
    let desk = Desk::new();
    assert_eq!(export(&desk, "site", &default_model(), "")["precision"], "int8");
    Process::start(Command::new("tar").args(["-czf", "site.tgz", "site"]).current_dir(desk.path("")))
        .finish()
        .ok();
    assert!(fs::metadata(desk.path("site.tgz")).unwrap().len() <= 3_000_000);
    let licences = desk.read("site/licences.txt");
    assert!(
        ["Open Font License", "safetensors-", "Apache License"].iter().all(|part| licences.contains(part))
    );
    assert!(!licences.contains("/registry/"));
    assert!(!desk.read("site/index.html").contains("models/"));
    let weights = fs::read(desk.path("site/weights.safetensors")).unwrap();
    assert!(!String::from_utf8_lossy(&weights).contains("987654321"));

    fs::create_dir(desk.path("taken")).unwrap();
    desk.write("taken/style.css", "mine");
    desk.run("models export models/site taken --web").fails(1, "style.css");
    assert_eq!(desk.read("taken/style.css"), "mine");
    assert_eq!(fs::read_dir(desk.path("taken")).unwrap().count(), 1);
    desk.run("models export models/site other --web --precision bf16").fails(1, "int8 or f32");
    desk.run("models export models/site other --precision f32").fails(2, "--web");
}

#[test]
fn a_site_has_its_levels_and_controls_recovers_and_follows_a_new_export() {
    let desk = Desk::new();
    export(&desk, "site", &made_up(Game::Chess, Family::ChessLlama), "--precision f32");
    let (_server, address) = host(&desk);
    let shared = Shared::get();
    let browser = &*shared.browser();

    fs::rename(desk.path("site/weights.safetensors"), desk.path("weights")).unwrap();
    browser.open(&format!("{address}/site/#moves=e2e4&side=0&level=second-best"));
    browser.wait_for("#status", "weights.safetensors could not be loaded (404)");
    fs::rename(desk.path("weights"), desk.path("site/weights.safetensors")).unwrap();
    browser.click("#retry");
    settled(browser, 2);
    let predicted = desk.json("predict models/site --device cpu --moves e2e4");
    assert_eq!(
        &browser.evaluate(MOVES)[1],
        predicted["probabilities"].as_object().unwrap().keys().nth(1).unwrap()
    );
    assert_eq!(browser.count("#level [value=expert]"), 0, "it has no value head");
    browser.reload();
    browser.wait_until(IS_KEPT);
    let installable = browser.devtools("Page.getInstallabilityErrors", json!({}));
    assert_eq!(installable["installabilityErrors"], json!([]));

    // A model that reads only moves cannot start from a position, and says so.
    let mate_in_one = "fen=6k1/5ppp/8/8/8/8/8/R3K3+w+-+-+0+1";
    browser.open(&format!("{address}/site/#{mate_in_one}&side=1&level=expert"));
    browser.wait_for("#status", "chess-llama");

    fs::remove_dir_all(desk.path("site")).unwrap();
    fs::remove_dir_all(desk.path("models")).unwrap();
    export(&desk, "site", &made_up(Game::Chess, Family::Sighted), "");
    browser.reload();
    browser.wait_for("#status", "White wins by checkmate");

    browser.open(&format!("{address}/site/#moves=e2e4+e7e5"));
    settled(browser, 2);
    browser.click("#chances");
    browser.click("#hint");
    browser.wait_until("document.querySelectorAll('#analysis progress').length === 5");
    browser.wait_for("#analysis", "White wins");
    browser.click("#undo");
    browser.wait_until("document.querySelectorAll('#moves button').length === 0");
    play(browser, "d2d4");
    settled(browser, 2);
    browser.click("#resign");
    browser.click("#question [name=confirm]");
    browser.wait_for("#status", "White resigned");
    browser.click("#language [value=zh]");
    browser.wait_for("#status", "白方认输");
}

#[test]
fn a_site_that_has_another_exports_weights_is_not_kept() {
    let desk = Desk::new();
    export(&desk, "whole", &made_up(Game::Chess, Family::Sighted), "");
    export(&desk, "mixed", &made_up(Game::Xiangqi, Family::Sighted), "");
    fs::copy(desk.path("whole/weights.safetensors"), desk.path("mixed/weights.safetensors")).unwrap();
    let (_server, address) = host(&desk);
    let shared = Shared::get();
    let browser = shared.browser();
    browser.open(&address);
    for (site, expected) in [("whole", "installed"), ("mixed", "redundant")] {
        let state = browser.evaluate(&format!(
            "navigator.serviceWorker.register('{site}/offline.js').then(({{ installing }}) => \
                new Promise((resolve) => (installing.onstatechange = () => resolve(installing.state))))"
        ));
        assert_eq!(state, expected);
    }
}

#[test]
fn a_site_plays_where_the_browser_refuses_storage() {
    let desk = Desk::new();
    export(&desk, "site", &made_up(Game::Chess, Family::Sighted), "");
    let (_server, address) = host(&desk);
    let shared = Shared::get();
    let browser = &*shared.browser();
    let source = "Object.defineProperty(window, 'localStorage', { get() { throw new Error('denied'); } })";
    browser.devtools("Page.addScriptToEvaluateOnNewDocument", json!({ "source": source }));
    browser.open(&format!("{address}/site/#moves=e2e4"));
    assert_eq!(settled(browser, 2).len(), 2);
}

#[test]
fn an_installed_site_opens_with_the_game_that_it_was_closed_in() {
    let desk = Desk::new();
    export(&desk, "site", &made_up(Game::Chess, Family::Sighted), "");
    let (_server, address) = host(&desk);
    let shared = Shared::get();
    let browser = &*shared.browser();
    // A tab cannot be made an app, so it is only told that it is one.
    let source = "window.matchMedia = (query) => ({ matches: query.includes('standalone') })";
    browser.devtools("Page.addScriptToEvaluateOnNewDocument", json!({ "source": source }));
    browser.open(&format!("{address}/site/#moves=e2e4"));
    let moves = settled(browser, 2);
    browser.open("about:blank");
    browser.open(&format!("{address}/site/"));
    assert_eq!(settled(browser, 0), moves);
}

#[test]
fn the_dashboard_offers_the_site_that_the_command_writes() {
    let shared = Shared::get();
    let browser = shared.browser();
    browser.visit("/models/m");
    let address = browser.evaluate("document.getElementById('site').href");
    let request = agent().get(address.as_str().unwrap()).header("authorization", format!("Bearer {TOKEN}"));
    let desk = &shared.farm.desk;
    desk.write("site.zip", request.call().unwrap().body_mut().read_to_vec().unwrap());
    let mut list = Command::new("python3");
    list.args(["-m", "zipfile", "--list", "site.zip"]);
    let listed = Process::start(list.current_dir(desk.path(""))).finish().ok().stdout;
    assert!(listed.contains("offline.js") && !listed.contains("1980-"), "{listed}");
    let mut unzip = Command::new("python3");
    unzip.args(["-m", "zipfile", "--extract", "site.zip", "downloaded"]);
    Process::start(unzip.current_dir(desk.path(""))).finish().ok();
    desk.run("models export m@2 exported --web").ok();
    let mut compare = Command::new("diff");
    Process::start(compare.args(["-r", "downloaded", "exported"]).current_dir(desk.path(""))).finish().ok();
}
