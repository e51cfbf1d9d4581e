//! Signing in and out in a real browser: over TLS, behind nginx, and with a cookie that has expired.

use std::{net::TcpStream, process::Command};

use serde_json::{Value, json};

use crate::{
    access::make_certificate,
    browser::shared::Shared,
    browser_driver::{Browser, HOST},
    browser_play::wait_for_turn,
    harness::{Desk, Farm, Process, TOKEN, eventually, orchestrator_words, spare_address, start_redis},
};

fn type_token(browser: &Browser) {
    browser.fill("token", TOKEN);
    browser.click("button");
}

fn cookies(browser: &Browser) -> Value {
    browser.devtools("Network.getCookies", json!({}))["cookies"].take()
}

/// Signs in, launches and cancels a job, loads a game and signs out. No worker is needed.
fn use_dashboard(browser: &Browser, site: &str) {
    browser.open(&format!("{site}/launch?b=greedy"));
    type_token(browser);
    browser.fill("a", "random");
    assert_eq!(cookies(browser)[0]["secure"], site.starts_with("https:"), "{site}");
    browser.click("#launch");
    browser.click("#cancel");
    browser.wait_for("#heading .pill", "cancelled");
    assert!(browser.address().starts_with(&format!("{site}/jobs/")));
    browser.visit("/play?game=chess#moves=e2e4+e7e5");
    wait_for_turn(browser, 2);

    browser.click("#sign-out");
    browser.wait_for("h1", "Sign in");
    assert_eq!(cookies(browser), json!([]));
    browser.visit("/jobs");
    browser.wait_for("h1", "Sign in");
}

#[test]
fn the_dashboard_works_over_its_own_tls() {
    let mut desk = Desk::new();
    make_certificate(&desk, "own");
    desk.variables.push(("HERD_TOKEN", TOKEN.into()));
    let _redis = start_redis(&desk, "");
    let words = orchestrator_words(&desk, "127.0.0.1:0");
    let mut orchestrator = desk.start(&format!("{words} --tls-cert own.crt --tls-key own.key"));
    let site = orchestrator.first_json()["http"].as_str().unwrap().replace("127.0.0.1", HOST);
    assert!(site.starts_with("https://"));
    use_dashboard(&Shared::get().browser(), &site);
}

/// Runs nginx with the `location` block of the manual, and returns its plain address and its address with TLS.
fn start_nginx(farm: &Farm) -> (Process, [String; 2]) {
    let manual = include_str!("../../../../docs/dashboard.md");
    let block = manual.split_once("location / {").unwrap().1.split_once('}').unwrap().0;
    let block = block.replace("http://127.0.0.1:8080", &farm.http);
    let plain = spare_address();
    let secure = spare_address();
    make_certificate(&farm.desk, "proxy");
    let settings = format!(
        "daemon off; master_process off; pid nginx.pid; events {{}}
         http {{
             access_log off; client_body_temp_path body; proxy_temp_path proxy;
             fastcgi_temp_path fastcgi; uwsgi_temp_path uwsgi; scgi_temp_path scgi;
             server {{
                 listen {plain}; listen {secure} ssl http2;
                 ssl_certificate proxy.crt; ssl_certificate_key proxy.key;
                 location / {{ {block} }}
             }}
         }}"
    );
    farm.desk.write("nginx.conf", settings);
    // Debian leaves its folder off an ordinary user's PATH.
    let path = format!("{}:/usr/sbin", std::env::var("PATH").unwrap());
    let mut command = Command::new("nginx");
    command.env("PATH", path).args(["-e", "stderr", "-c", "nginx.conf", "-p"]).arg(farm.desk.path(""));
    let nginx = Process::start(&mut command);
    eventually("nginx listens", || TcpStream::connect(secure).ok());
    (nginx, [format!("http://{HOST}:{}", plain.port()), format!("https://{HOST}:{}", secure.port())])
}

#[test]
fn the_dashboard_works_behind_nginx_with_and_without_tls() {
    let mut farm = Farm::new(Desk::new());
    let (_nginx, sites) = start_nginx(&farm);
    let shared = Shared::get();
    let browser = shared.browser();
    sites.iter().for_each(|site| use_dashboard(&browser, site));

    // The proxy's own error page is not taken for the dashboard's.
    type_token(&browser);
    browser.wait_for("#jobs", "random against greedy");
    farm.orchestrator.kill();
    browser.wait_for("#offline:not([hidden])", "not answering");
    browser.wait_for("#jobs", "random against greedy");
}

/// Sessions as the server signs them for [`TOKEN`], which end in 2100 and in 2020.
const LIVE: &str = "4102444800.dcac58c49841f9f549ff9bdb7f92f0ae9d4d25955e36aa835b3bdd6f3c3c6283";
const EXPIRED: &str = "1577836800.84a1c34cccb5e674ce8106162535d11d823dad33dfea9bbd0f55d4427a22c8fa";

fn set_session(browser: &Browser, site: &str, value: &str) {
    let name = format!("herd-{}", site.rsplit(':').next().unwrap());
    browser.devtools(
        "Network.setCookie",
        json!({ "url": site, "name": name, "value": value, "httpOnly": true }),
    );
}

#[test]
fn an_expired_cookie_asks_for_the_token_and_loses_nothing() {
    let shared = Shared::get();
    let browser = shared.browser();
    let site = &shared.farm.http;
    set_session(&browser, site, LIVE);
    browser.visit("/play?game=xiangqi#moves=h2e2+h9g7");
    wait_for_turn(&browser, 2);
    set_session(&browser, site, EXPIRED);
    browser.drag("mouse", "a0", "a1");
    type_token(&browser);
    browser.wait_for("#status", "Your opponent is to move");
    assert_eq!(browser.count("[data-piece=Ra1]"), 1);

    // A form comes back as it was typed, and has not been acted on.
    let jobs = || shared.farm.desk.json("jobs")["jobs"].as_array().unwrap().len();
    let before = jobs();
    browser.visit("/launch");
    browser.fill("a", "alphabeta:depth=2");
    set_session(&browser, site, EXPIRED);
    browser.click("#launch");
    type_token(&browser);
    browser.wait_until("document.querySelector('[name=a]').value == 'alphabeta:depth=2'");
    assert_eq!(jobs(), before);

    browser.visit("/jobs?state=done");
    set_session(&browser, site, EXPIRED);
    type_token(&browser);
    browser.wait_for(".tabs [aria-current]", "Done");
}
