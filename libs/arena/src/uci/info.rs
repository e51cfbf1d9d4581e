//! What the engine says of its search.

use std::time::Duration;

use crate::Line;

/// An `info` line for each of the search's lines.
pub(super) fn describe(lines: &[Line], nodes: usize, elapsed: Duration) -> String {
    let time = elapsed.as_millis();
    let nps = nodes as u128 * 1_000_000 / elapsed.as_micros().max(1);
    let describe = |(rank, line): (usize, &Line)| {
        let moves: Vec<String> = line.moves.iter().map(ToString::to_string).collect();
        let score = match (line.mate_in_plies, line.value) {
            // In the mover's own moves.
            (Some(plies), _) => format!(" score mate {}", (plies + i16::from(plies > 0)) / 2),
            (None, Some(value)) => format!(" score cp {}", centipawns(value)),
            (None, None) => String::new(),
        };
        let depth = moves.len();
        format!(
            "info depth {depth} multipv {rank}{score} nodes {nodes} nps {nps} time {time} pv {}",
            moves.join(" ")
        )
    };
    (1..).zip(lines).map(describe).collect::<Vec<_>>().join("\n")
}

pub(super) fn best_move(line: &Line) -> String {
    let ponder = line.moves.get(1).map(|reply| format!(" ponder {reply}")).unwrap_or_default();
    format!("bestmove {}{ponder}", line.moves[0])
}

/// The logistic curve of Elo, read backwards: an expected score of 64% is 100 centipawns.
fn centipawns(value: f32) -> i32 {
    let score = ((1.0 + value) / 2.0).clamp(0.001, 0.999);
    (400.0 * (score / (1.0 - score)).log10()) as i32
}
