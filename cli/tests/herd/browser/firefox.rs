//! Headless Firefox, driven through Marionette: WebDriver's commands on a socket, with no driver in between.

use std::{
    cell::RefCell,
    fs,
    io::{BufRead, BufReader, Read, Write},
    net::TcpStream,
    process::Command,
};

use serde_json::{Value, json};

use crate::harness::{Process, eventually, spare_address};

pub struct Firefox {
    socket: RefCell<BufReader<TcpStream>>,
    _process: Process,
    _profile: tempfile::TempDir,
}

impl Firefox {
    pub fn start() -> Firefox {
        let address = spare_address();
        let profile = tempfile::tempdir().unwrap();
        // With no names looked up, Firefox cannot call home.
        let settings = format!(
            "user_pref('marionette.port', {});\nuser_pref('network.dns.disabled', true);\n\
             user_pref('network.proxy.type', 0);\n",
            address.port()
        );
        fs::write(profile.path().join("user.js"), settings).unwrap();
        let mut command = Command::new("firefox-esr");
        command.args(["--headless", "--marionette", "--no-remote", "--profile"]).arg(profile.path());
        let process = Process::start(command.env("HOME", profile.path()));
        let socket = eventually("Firefox listens", || TcpStream::connect(address).ok());
        let firefox = Firefox { socket: BufReader::new(socket).into(), _process: process, _profile: profile };
        assert_eq!(firefox.receive()["marionetteProtocol"], 3);
        firefox.command("NewSession", json!({})).unwrap();
        firefox.command("SetWindowRect", json!({ "width": 1280, "height": 1000 })).unwrap();
        firefox
    }

    fn receive(&self) -> Value {
        let mut socket = self.socket.borrow_mut();
        let mut length = Vec::new();
        socket.read_until(b':', &mut length).unwrap();
        let length = str::from_utf8(&length).unwrap().trim_end_matches(':').parse().unwrap();
        serde_json::from_reader(socket.by_ref().take(length)).unwrap()
    }

    pub fn command(&self, name: &str, parameters: Value) -> Result<Value, Value> {
        let message = json!([0, 1, format!("WebDriver:{name}"), parameters]).to_string();
        self.socket
            .borrow_mut()
            .get_mut()
            .write_all(format!("{}:{message}", message.len()).as_bytes())
            .unwrap();
        let mut answer = self.receive();
        if answer[2].is_null() { Ok(answer[3]["value"].take()) } else { Err(answer[2].take()) }
    }
}
