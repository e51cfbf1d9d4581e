//! Headless Chromium, driven through chromedriver's WebDriver protocol.

use std::{
    io::{BufRead, BufReader},
    os::unix::fs::MetadataExt,
    process::{Child, Command, Stdio},
    time::{Duration, Instant},
};

use serde_json::{Value, json};

use crate::{
    dashboard::agent,
    harness::{eventually, spare_address},
};

/// The protocol's name for a reference to an element.
const ELEMENT: &str = "element-6066-11e4-a52e-4f735466cecf";
pub const LEFT: char = '\u{e012}';
pub const UP: char = '\u{e013}';
pub const RIGHT: char = '\u{e014}';
pub const END: char = '\u{e010}';
pub const ENTER: char = '\u{e007}';
/// Leads to this machine, but browsers do not know that, and so treat it as they would a real host.
pub const HOST: &str = "herd.test";

/// It is shorter than for other tests, because they all wait for the one that has the browser.
const DEADLINE: Duration = Duration::from_secs(45);
const FLAGS: &str = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking \
    --disable-component-update --disable-sync --disable-dev-shm-usage --no-proxy-server --window-size=1280,1000";

pub struct Browser {
    driver: Child,
    session: String,
    _profile: tempfile::TempDir,
}

impl Browser {
    pub fn start() -> Browser {
        // Left to choose, it takes a port that is free for IPv6, and exits if that is not for IPv4.
        let port = spare_address().port();
        let command =
            Command::new("chromedriver").arg(format!("--port={port}")).stdout(Stdio::piped()).spawn();
        let mut driver = command.expect("chromedriver is installed: `scripts/setup.sh test` does it");
        let mut said = BufReader::new(driver.stdout.as_mut().unwrap()).lines();
        assert!(said.any(|line| line.unwrap().contains("started successfully")), "chromedriver has exited");
        let profile = tempfile::tempdir().unwrap();
        let mut flags: Vec<String> = FLAGS.split_whitespace().map(String::from).collect();
        flags.push(format!("--user-data-dir={}", profile.path().display()));
        flags.push(format!("--host-resolver-rules=MAP {HOST} 127.0.0.1"));
        // Chromium's sandbox refuses to run as root.
        if profile.path().metadata().unwrap().uid() == 0 {
            flags.push("--no-sandbox".into());
        }
        let session = format!("http://127.0.0.1:{port}/session");
        let mut browser = Browser { driver, session, _profile: profile };
        let wanted = json!({
            "acceptInsecureCerts": true,
            "goog:chromeOptions": { "args": flags },
            "goog:loggingPrefs": { "browser": "ALL" },
        });
        let started = browser.post("", json!({ "capabilities": { "alwaysMatch": wanted } })).unwrap();
        browser.session += &format!("/{}", started["sessionId"].as_str().unwrap());
        browser
    }

    fn post(&self, path: &str, body: Value) -> Result<Value, Value> {
        let mut response = agent().post(format!("{}{path}", self.session)).send(body.to_string()).unwrap();
        let mut answer: Value = serde_json::from_reader(response.body_mut().as_reader()).unwrap();
        if response.status().is_success() { Ok(answer["value"].take()) } else { Err(answer) }
    }

    pub fn open(&self, address: &str) {
        self.post("/url", json!({ "url": address })).unwrap();
    }

    /// Opens a path of the site that is open.
    pub fn visit(&self, path: &str) {
        self.open(&format!("{}{path}", self.evaluate("location.origin").as_str().unwrap()));
    }

    pub fn address(&self) -> String {
        self.evaluate("location.href").as_str().unwrap().to_owned()
    }

    pub fn go_back(&self) {
        self.post("/back", json!({})).unwrap();
    }

    /// Swaps the tab for one with no cookies, no emulation and no errors.
    pub fn start_afresh(&self) {
        let tab = self.post("/window/new", json!({ "type": "tab" })).unwrap();
        agent().delete(format!("{}/window", self.session)).call().unwrap();
        self.post("/window", json!({ "handle": tab["handle"] })).unwrap();
        self.devtools("Network.clearBrowserCookies", json!({}));
        self.console_errors();
    }

    /// Sends a command of the Chrome DevTools Protocol.
    pub fn devtools(&self, command: &str, parameters: Value) -> Value {
        self.post("/goog/cdp/execute", json!({ "cmd": command, "params": parameters })).unwrap()
    }

    /// Makes requests fail whose address fits one of the patterns, in which `*` is any text.
    pub fn block(&self, patterns: &[&str]) {
        self.devtools("Network.enable", json!({}));
        self.devtools("Network.setBlockedURLs", json!({ "urls": patterns }));
    }

    /// Returns once the new page has loaded.
    pub fn reload(&self) {
        self.post("/refresh", json!({})).unwrap();
    }

    /// Emulates a touch screen of this size.
    pub fn phone(&self, width: u32, height: u32) {
        let metrics = json!({ "width": width, "height": height, "deviceScaleFactor": 1, "mobile": false });
        self.devtools("Emulation.setDeviceMetricsOverride", metrics);
        self.devtools("Emulation.setTouchEmulationEnabled", json!({ "enabled": true }));
    }

    /// A promise is awaited. The value is null while the page is being left.
    pub fn evaluate(&self, expression: &str) -> Value {
        self.post("/execute/sync", json!({ "script": format!("return {expression}"), "args": [] }))
            .unwrap_or_default()
    }

    /// The text of each element that fits the selector.
    pub fn texts(&self, selector: &str) -> Vec<String> {
        let found =
            self.evaluate(&format!("[...document.querySelectorAll({selector:?})].map(e => e.textContent)"));
        serde_json::from_value(found).unwrap_or_default()
    }

    /// The text that is not hidden in the first element that fits the selector.
    pub fn visible_text(&self, selector: &str) -> String {
        let found = self.evaluate(&format!("document.querySelector({selector:?}).innerText"));
        found.as_str().unwrap_or_default().to_owned()
    }

    pub fn count(&self, selector: &str) -> usize {
        self.texts(selector).len()
    }

    /// A failure says what the page showed.
    pub fn wait(&self, what: &str, mut probe: impl FnMut() -> Option<()>) {
        let started = Instant::now();
        eventually(what, || {
            assert!(
                started.elapsed() < DEADLINE,
                "gave up waiting until {what}: {:?}",
                self.visible_text("body")
            );
            probe()
        });
    }

    pub fn wait_for(&self, selector: &str, text: &str) {
        let shows = || self.texts(selector).iter().any(|found| found.contains(text)).then_some(());
        self.wait(&format!("{selector} shows {text:?}"), shows);
    }

    pub fn wait_until(&self, condition: &str) {
        self.wait(condition, || (self.evaluate(condition) == true).then_some(()));
    }

    /// Tries again if the element is not there yet, or has just been replaced.
    fn with_element(&self, selector: &str, act: impl Fn(&str) -> Result<Value, Value>) {
        self.wait(&format!("{selector} can be used"), || {
            let element =
                self.post("/element", json!({ "using": "css selector", "value": selector })).ok()?;
            act(element[ELEMENT].as_str()?).ok().map(drop)
        });
    }

    pub fn click(&self, selector: &str) {
        self.with_element(selector, |id| self.post(&format!("/element/{id}/click"), json!({})));
    }

    pub fn fill(&self, name: &str, text: &str) {
        self.with_element(&format!("[name={name}]"), |id| {
            self.post(&format!("/element/{id}/clear"), json!({}))?;
            self.post(&format!("/element/{id}/value"), json!({ "text": text }))
        });
    }

    pub fn press(&self, key: char) {
        let actions = ["keyDown", "keyUp"].map(|kind| json!({ "type": kind, "value": key }));
        self.post("/actions", json!({ "actions": [{ "type": "key", "id": "keys", "actions": actions }] }))
            .unwrap();
    }

    /// Where the middle of an element is in the window.
    pub fn middle_of(&self, selector: &str) -> [u32; 2] {
        let edges = self.evaluate(&format!("document.querySelector({selector:?}).getBoundingClientRect()"));
        let middle = |start: &str, end: &str| {
            edges[start].as_f64().unwrap().midpoint(edges[end].as_f64().unwrap()) as u32
        };
        [middle("left", "right"), middle("top", "bottom")]
    }

    /// For each stroke, presses at one place and lets go at another. `pointer` is `mouse` or `touch`.
    pub fn stroke(&self, pointer: &str, strokes: &[[[u32; 2]; 2]]) {
        let to = |[x, y]: [u32; 2]| json!({ "type": "pointerMove", "x": x, "y": y, "duration": 0 });
        let button = |kind: &str| json!({ "type": kind, "button": 0 });
        let steps =
            |&[start, end]: &[[u32; 2]; 2]| [to(start), button("pointerDown"), to(end), button("pointerUp")];
        let source = json!({
            "type": "pointer",
            "id": pointer,
            "parameters": { "pointerType": pointer },
            "actions": Value::from_iter(strokes.iter().flat_map(steps)),
        });
        self.post("/actions", json!({ "actions": [source] })).unwrap();
    }

    /// Presses on one square and lets go on another, which may be the same.
    pub fn drag(&self, pointer: &str, from: &str, to: &str) {
        self.stroke(pointer, &[[from, to].map(|square| self.middle_of(&format!("[data-square={square}]")))]);
    }

    /// Errors since the last call: a script's, a refused request's or the content policy's.
    pub fn console_errors(&self) -> Vec<String> {
        let entries = self.post("/se/log", json!({ "type": "browser" })).unwrap();
        let errors = entries.as_array().unwrap().iter().filter(|entry| entry["level"] == "SEVERE");
        errors.map(|entry| entry["message"].to_string()).collect()
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        let _ = agent().delete(&self.session).call();
        let _ = self.driver.kill();
        let _ = self.driver.wait();
    }
}
