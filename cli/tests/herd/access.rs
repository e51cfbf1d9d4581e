//! Tokens, TLS, versions, and secrets that must stay out of sight.

use std::process::Command;

use herd_proto::wire::{Empty, herd_client::HerdClient};
use tonic_health::pb::{
    HealthCheckRequest, health_check_response::ServingStatus, health_client::HealthClient,
};

use crate::harness::{Desk, Farm, Process, TOKEN, eventually, orchestrator_words, start_redis};

#[test]
fn the_workers_token_plays_games_and_does_nothing_else() {
    let mut desk = Desk::new();
    desk.variables.push(("HERD_WORKER_TOKEN", "for-workers".into()));
    let mut farm = Farm::new(desk);
    farm.desk.run("match random random --games 10 --detach --id job").ok();
    farm.desk.write("games.txt", "h2e2 h9g7\nb2e2 b9c7\n");

    farm.desk.variables.push(("HERD_TOKEN", "for-workers".into()));
    let _worker = farm.desk.start("worker --threads 1");
    for words in [
        "match random random --games 2",
        "jobs",
        "jobs delete job",
        "gc",
        "models tag m best",
        "train games.txt --name m",
    ] {
        farm.desk.run(words).fails(1, "the workers' token");
    }
    farm.desk.variables.pop();
    assert_eq!(farm.desk.json("jobs wait job")["games"], 10);
}

#[tokio::test(flavor = "multi_thread")]
async fn only_health_and_metrics_are_open_and_another_protocol_is_refused_by_name() {
    let farm = Farm::new(Desk::new());
    assert!(farm.get("/metrics").contains("200 OK") && farm.get("/healthz").contains("200 OK"));
    assert!(!farm.get("/").contains("200 OK"));

    let channel = tonic::transport::Endpoint::new(farm.address.clone()).unwrap().connect().await.unwrap();
    let health = HealthClient::new(channel.clone()).check(HealthCheckRequest::default()).await.unwrap();
    assert_eq!(health.get_ref().status(), ServingStatus::Serving);
    let mut herd = HerdClient::new(channel);
    assert_eq!(herd.list_models(Empty {}).await.unwrap_err().code(), tonic::Code::Unauthenticated);

    let mut request = tonic::Request::new(Empty {});
    for (key, value) in
        [("authorization", &*format!("Bearer {TOKEN}")), ("herd-protocol", "9"), ("herd-version", "9.1.0")]
    {
        request.metadata_mut().insert(key, value.parse().unwrap());
    }
    let refusal = herd.list_models(request).await.unwrap_err();
    let ours = format!("(Herd {}) speaks {}", herd_jobs::VERSION, herd_proto::PROTOCOL);
    assert!(
        refusal.message().contains("(Herd 9.1.0) speaks protocol 9") && refusal.message().contains(&ours)
    );
}

pub fn make_certificate(desk: &Desk, name: &str) {
    let words = format!(
        "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 1 -subj /CN=herd -keyout {name}.key \
         -out {name}.crt -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=critical,CA:FALSE"
    );
    Process::start(Command::new("openssl").args(words.split_whitespace()).current_dir(desk.path("")))
        .finish()
        .ok();
}

#[test]
fn grpc_http_and_redis_all_run_over_tls() {
    let mut desk = Desk::new();
    ["own", "other"].iter().for_each(|name| make_certificate(&desk, name));
    let port = crate::harness::spare_address().port();
    let tls = "--tls-cert-file own.crt --tls-key-file own.key --tls-auth-clients no";
    let _redis =
        start_redis(&desk, &format!("--bind 127.0.0.1 --tls-port {port} {tls} --requirepass sesame"));
    desk.variables.extend([("HERD_TOKEN", TOKEN.into()), ("SSL_CERT_FILE", "own.crt".into())]);
    let mut orchestrator = desk.start(&format!(
        "orchestrator --redis rediss://:sesame@127.0.0.1:{port} --store store --listen 127.0.0.1:0 \
         --http 127.0.0.1:0 --tls-cert own.crt --tls-key own.key --json"
    ));
    let listening = orchestrator.first_json();
    let [cluster, http] = ["cluster", "http"].map(|key| listening[key].as_str().unwrap().to_owned());
    assert!(cluster.starts_with("https://") && http.starts_with("https://"));

    // One that never begins its handshake holds up nobody.
    let _idler = std::net::TcpStream::connect(cluster.trim_start_matches("https://")).unwrap();
    let _worker = desk.start(&format!("worker --threads 1 --cluster {cluster}"));
    assert_eq!(desk.json(&format!("match random random --games 10 --cluster {cluster}"))["games"], 10);
    let page = Command::new("curl")
        .args([
            "-sf",
            "--noproxy",
            "*",
            "--cacert",
            "own.crt",
            "-H",
            &format!("Authorization: Bearer {TOKEN}"),
            &http,
        ])
        .current_dir(desk.path(""))
        .output();
    assert!(String::from_utf8(page.unwrap().stdout).unwrap().contains("random"));

    let in_clear = desk.start(&format!("jobs --cluster {}", cluster.replace("https", "http")));
    desk.variables.push(("SSL_CERT_FILE", "other.crt".into()));
    desk.run(&format!("jobs --cluster {cluster}")).fails(1, "certificate");
    in_clear.finish().fails(1, "not answering");
}

#[test]
fn listening_beyond_loopback_without_tls_has_to_be_asked_for() {
    let mut desk = Desk::new();
    desk.run(&format!("{} --plaintext", orchestrator_words(&desk, "0.0.0.0:0"))).fails(2, "set HERD_TOKEN");
    desk.variables.push(("HERD_TOKEN", TOKEN.into()));
    desk.run(&orchestrator_words(&desk, "0.0.0.0:0")).fails(2, "--plaintext");
    desk.run("up --http 0.0.0.0:0").fails(2, "this machine only");
}

#[test]
fn no_secret_reaches_a_log_or_an_error() {
    const SECRET: &str = "hunter2hunter2";
    let mut desk = Desk::new();
    desk.variables.extend([("HERD_TOKEN", SECRET.into()), ("HERD_LOG", "trace".into())]);
    let _redis = start_redis(&desk, "--requirepass another");
    let redis = format!("unix://{}?pass={SECRET}", desk.path("redis.sock").display());
    desk.write("broken.pem", format!("-----BEGIN PRIVATE KEY {SECRET}\n"));
    make_certificate(&desk, "own");
    let orchestrator = "orchestrator --listen 127.0.0.1:0";
    for (words, succeeds) in [
        (format!("{orchestrator} --redis {redis} --store store"), false),
        (format!("{orchestrator} --redis redis://:{SECRET}@[ --store store"), false),
        (format!("{orchestrator} --redis {redis} --store s3://key:{SECRET}@bucket"), false),
        (
            format!("{orchestrator} --redis {redis} --store store --tls-cert own.crt --tls-key broken.pem"),
            false,
        ),
        (format!("jobs --cluster http://user:{SECRET}@127.0.0.1:1"), false),
        ("orchestrator --help".into(), true),
        ("match random random --games 2".into(), true),
    ] {
        let ran = desk.run(&words);
        assert_eq!(ran.code == Some(0), succeeds, "{words}: {}", ran.stderr);
        assert!(!(ran.stdout + &ran.stderr).contains(SECRET), "{words}");
    }
    let log = desk.read("home/run/cluster.log");
    assert!(log.contains("worker") && !log.contains(SECRET));

    let up = desk.start("up");
    eventually("it is up", || desk.path("home/run/up.lock").exists().then_some(()));
    desk.run("workers").ok();
    up.signal("TERM");
    let shown = up.finish().ok();
    assert!(shown.stdout.contains("dashboard") && !shown.stdout.contains(SECRET));
}

#[test]
fn logs_are_json_on_request_and_a_worker_serves_its_metrics() {
    let farm = Farm::new(Desk::new());
    let worker = farm.desk.start("worker --threads 1 --log-format json --metrics 127.0.0.1:0");
    farm.desk.run("match random random --games 10").ok();
    let lines: Vec<serde_json::Value> =
        worker.stderr().lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let url = lines[0]["message"].as_str().unwrap().strip_prefix("metrics are at ").unwrap();
    assert!(crate::harness::get(url).contains("herd_worker_games_total 10"));
}
