//! The pages of what training leaves behind: runs, rollouts and labels.

use herd_arena::{ModelSpec, Sampling};
use herd_client::{Client, PlayerSpec, Publisher};
use herd_jobs::{Job, JobSpec, Loop, Player, Sample};
use herd_stats::{EloModel, Sprt};

use crate::{
    dashboard::{page, untrained},
    harness::{Desk, Farm, TOKEN, eventually},
};

/// The card with this title.
fn card<'a>(page: &'a str, title: &str) -> &'a str {
    let (_, rest) =
        page.split_once(&format!("<h2>{title}</h2>")).unwrap_or_else(|| panic!("no {title}: {page}"));
    rest.split_once("</section>").unwrap().0
}

#[tokio::test(flavor = "multi_thread")]
async fn a_run_shows_its_curves_its_promotions_and_its_ladders() {
    let farm = Farm::new(Desk::with_engines());
    let (client, _worker) = (Client::new(&farm.address, TOKEN).unwrap(), farm.worker(""));
    let rating = Loop {
        name: "m".into(),
        active: true,
        anchors: vec![PlayerSpec::Random.into()],
        anchor_pairs: 2,
        gate: Some(Sprt::new(0.0, 10.0, 0.05, 0.05, EloModel::Logistic).unwrap()),
        gate_pairs: 2,
        max_plies: 6,
        keep_checkpoints: 5,
        keep_rounds: 5,
        ..Loop::default()
    };
    let sample = |(step, loss, accuracy): (u64, f64, f64)| {
        let values =
            [("loss".into(), loss), ("validation_accuracy".into(), accuracy), ("entropy".into(), 2.0)];
        Sample { step, seconds: 1.0, values: values.into() }
    };
    let samples = [(1, 3.5, 0.125), (4, f64::NAN, 0.25), (7, 2.25, 0.375)].map(sample);
    let publisher = Publisher::claim(&client, "m").await.unwrap();
    publisher.record(&samples).await.unwrap();
    assert!(page(&farm, "/models/m").contains("Nothing has rated this model yet"));
    publisher.publish(&untrained(7), Vec::new()).await.unwrap();
    client.set_loop(&rating).await.unwrap();
    farm.desk
        .run("ladder model:m --engine fairy-stockfish --nodes 4,64 --games 2 --max-plies 4 --seed 1")
        .ok();

    let shown = eventually("the round and the ladder are shown", || {
        let shown = page(&farm, "/models/m");
        let is_rated = card(&shown, "Elo by checkpoint").contains("<title>random, step 7: 0 (");
        let has_rungs = card(&shown, "Elo against an engine").matches("<circle").count() == 2;
        (is_rated && has_rungs && shown.contains("promoted, step 7")).then_some(shown)
    });
    assert!(card(&shown, "Elo against an engine").contains("step 7,max-plies=4 against fairy-stockfish"));
    assert!(card(&shown, "Loss").contains("loss, step 7: 2.25") && !shown.contains("NaN"));
    assert!(card(&shown, "Validation accuracy").contains("step 4: 25%"));
    assert_eq!(card(&shown, "Entropy").matches("<circle").count(), 3);
    assert!(card(&shown, "Checkpoints").contains(">best<"));

    publisher.publish(&untrained(8), Vec::new()).await.unwrap();
    let shown = eventually("the gate names its opponent", || {
        Some(page(&farm, "/models/m")).filter(|shown| card(shown, "Checkpoints").contains("against step 7"))
    });
    assert!(!card(&shown, "Elo by checkpoint").contains("model:m@7"), "a gate has no curve");
}

#[tokio::test(flavor = "multi_thread")]
async fn rollout_and_label_jobs_are_named_for_what_they_are() {
    let farm = Farm::new(Desk::with_engines());
    let (desk, client, _worker) = (&farm.desk, Client::new(&farm.address, TOKEN).unwrap(), farm.worker(""));
    desk.write("game.txt", "h2e2 h9g7\n");
    desk.run("label game.txt --engine fairy-stockfish --nodes 1 --out labelled.pgn --id labels").ok();
    untrained(1).save(&desk.path("weights")).unwrap();
    desk.run("models import weights --name m").ok();
    desk.run("play model:m --game chess").fails(2, "plays xiangqi, not chess");
    let sampling = Sampling { temperature: Some(1.0), ..Sampling::default() };
    let spec = ModelSpec { model: "m".into(), sampling, ..ModelSpec::default() };
    let learner = Player::pinned(&spec, client.resolve(&"m".into()).await.unwrap(), true);
    let job = Job::Rollout { players: [learner, PlayerSpec::Random.into()] };
    let spec = JobSpec { max_plies: 10, ..JobSpec::new(job, None, Default::default(), 10) };
    client.submit("rollouts", &spec, "").await.unwrap();

    for (id, kind, title) in
        [("labels-1", "label", "labels by engine:"), ("rollouts", "rollout", "rollouts of model:m")]
    {
        assert_eq!(desk.job(id)["kind"], kind);
        assert!(desk.run(&format!("report {id}")).ok().stdout.starts_with(title));
        let shown = page(&farm, &format!("/jobs/{id}"));
        assert!(
            shown.contains(title) && !shown.contains("Download PGN") && page(&farm, "/jobs").contains(title)
        );
    }
}
