//! `herd score`: how well a model foresees the moves of recorded games.

use std::{num::NonZeroU16, path::PathBuf, process::ExitCode, sync::Mutex};

use anyhow::{Result, bail};
use herd_arena::most_probable;
use herd_client::{games::Games, threads_or_cores};
use herd_model::{Question, Session};
use herd_records::{Record, Wanted};
use herd_rules::{MoveList, Position};
use serde_json::{Value, json};

use super::{Common, predict::ModelArgs};
use crate::{output, signals};

/// Positions that a thread scores in one step.
const STEP_POSITIONS: usize = 256;
/// Each with the ply at which it ends.
const PHASES: [(&str, usize); 3] = [("opening", 20), ("middlegame", 80), ("endgame", usize::MAX)];

#[derive(clap::Args)]
pub struct ScoreArgs {
    #[command(flatten)]
    model: ModelArgs,
    /// Game files or folders.
    #[arg(required = true)]
    data: Vec<PathBuf>,
    /// [default: one for each core]
    #[arg(long, env = "HERD_THREADS")]
    threads: Option<NonZeroU16>,
}

/// Over the positions of one phase. The raw ones have no legal filter.
#[derive(Clone, Copy, Default)]
struct Sums {
    positions: f64,
    correct: f64,
    in_top_five: f64,
    loss: f64,
    raw_correct: f64,
    raw_legal: f64,
    raw_loss: f64,
}

fn cross_entropy(logits: &[f32], target: usize) -> f64 {
    let largest = logits[most_probable(logits)];
    let total: f64 = logits.iter().map(|logit| f64::from((logit - largest).exp())).sum();
    total.ln() - f64::from(logits[target] - largest)
}

impl Sums {
    fn add(&mut self, session: &Session, softmaxes: &[usize], question: Question, played: usize) {
        let (answer, count) = (session.answer(question), |holds: bool| f64::from(u8::from(holds)));
        self.positions += 1.0;
        self.correct += count(most_probable(answer.logits) == played);
        self.in_top_five +=
            count(answer.logits.iter().filter(|&&logit| logit > answer.logits[played]).count() < 5);
        self.loss += cross_entropy(answer.logits, played);

        let (mut first, mut raw_choice) = (0, Vec::new());
        for (size, &target) in softmaxes.iter().zip(session.outputs_of(question, played)) {
            let logits = &answer.outputs[first..first + size];
            self.raw_loss += cross_entropy(logits, usize::from(target) - first);
            raw_choice.push((first + most_probable(logits)) as u16);
            first += size;
        }
        let legal_choice =
            (0..answer.logits.len()).find(|&legal| session.outputs_of(question, legal) == raw_choice);
        self.raw_correct += count(legal_choice == Some(played));
        self.raw_legal += count(legal_choice.is_some());
    }
}

fn score_game(
    session: &mut Session,
    softmaxes: &[usize],
    record: &Record,
    phases: &mut [Sums; 3],
) -> Result<()> {
    let (mut sequence, mut board, mut legal) =
        (session.begin(&record.start)?, record.start.clone(), MoveList::new());
    for first in (0..record.moves.len()).step_by(STEP_POSITIONS) {
        let mut asked = Vec::new();
        for (ply, &played) in record.moves.iter().enumerate().skip(first).take(STEP_POSITIONS) {
            board.legal_moves(&mut legal);
            let target = legal.iter().position(|&choice| choice == played).expect("recorded moves are legal");
            let game_ply = 2 * (board.move_number() as usize - 1) + board.side_to_move() as usize;
            let phase = PHASES.partition_point(|&(_, end)| end <= game_ply);
            asked.push((phase, session.ask(&mut sequence, &record.moves[..ply], &legal), target));
            board.play_unchecked(played);
        }
        session.step()?;
        asked
            .into_iter()
            .for_each(|(phase, question, target)| phases[phase].add(session, softmaxes, question, target));
    }
    session.end(sequence);
    Ok(())
}

pub async fn score(args: ScoreArgs, common: &Common) -> Result<ExitCode> {
    let model = args.model.load(common).await?;
    let (games, softmaxes) = (
        Mutex::new(Games::read(
            &args.data,
            Wanted { game: Some(model.config().game), ..common.wanted() },
            &signals::CALLER,
        )),
        model.encoding().softmaxes(),
    );
    let next_game = || {
        games
            .lock()
            .expect("reading does not panic")
            .next_where(|record| Games::start_suits(model.config().family, record))
    };
    let score_some = || {
        let (mut session, mut phases) = (model.inspecting_session()?, [Sums::default(); 3]);
        std::iter::from_fn(next_game)
            .try_for_each(|record| score_game(&mut session, &softmaxes, &record?, &mut phases))
            .map(|()| phases)
    };
    let shares: Vec<[Sums; 3]> = std::thread::scope(|scope| {
        let threads: Vec<_> = (0..threads_or_cores(args.threads)).map(|_| scope.spawn(score_some)).collect();
        threads
            .into_iter()
            .map(|thread| thread.join().expect("scoring does not panic"))
            .collect::<Result<_>>()
    })?;
    let games = games.into_inner().expect("reading does not panic");
    output::note(games.summary());
    let total = |field: fn(&Sums) -> f64| shares.iter().flatten().map(field).sum::<f64>();
    let positions = total(|sums| sums.positions);
    if positions == 0.0 {
        bail!("none of the games has a move that this model can score");
    }
    let (mean, is_raw) = (|field| total(field) / positions, !softmaxes.is_empty());
    let in_phase = |phase: usize| {
        let (correct, all) = shares.iter().fold((0.0, 0.0), |(correct, all), sums| {
            (correct + sums[phase].correct, all + sums[phase].positions)
        });
        (all > 0.0).then(|| correct / all)
    };
    let measures = [
        ("accuracy", Some(mean(|sums| sums.correct))),
        ("top5_accuracy", Some(mean(|sums| sums.in_top_five))),
        ("perplexity", Some(mean(|sums| sums.loss).exp())),
        ("raw_accuracy", is_raw.then(|| mean(|sums| sums.raw_correct))),
        ("raw_perplexity", is_raw.then(|| mean(|sums| sums.raw_loss).exp())),
        ("legal_rate", is_raw.then(|| mean(|sums| sums.raw_legal))),
    ];
    let phases = || PHASES.iter().enumerate().map(|(phase, &(name, _))| (name, in_phase(phase)));
    let json = || {
        let counts = json!({ "games": games.read, "positions": positions as u64 });
        herd_jobs::merged([
            counts,
            Value::from_iter(measures),
            json!({ "accuracy_by_phase": Value::from_iter(phases()) }),
        ])
    };
    common.print(json, || {
        let named = measures
            .iter()
            .map(|&(name, value)| (name.to_owned(), value))
            .chain(phases().map(|(name, value)| (format!("{name} accuracy"), value)));
        let rows = named.filter_map(|(name, value)| Some(vec![name, format!("{:.4}", value?)]));
        output::table(&["positions", &format!(">{positions}")], rows)
    })
}
