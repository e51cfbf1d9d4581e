//! From training games to the decoder's input and the objective's targets.

use herd_encoding::Encoding;
use herd_rules::Side;

use super::TrainingGame;
use crate::{
    Capacity, Collate, GameView, MicroBatch, SequenceBuilder, Window, supervised::SupervisedTargets,
};

pub struct Collator {
    pub encoding: Encoding,
}

/// One window of one game.
struct Row<'a> {
    game: &'a TrainingGame,
    window: Window,
    /// A family that is told who is to win plays as if that were the mover, so each side has a row of its own.
    only_side: Option<Side>,
}

impl Collate for Collator {
    type Game = TrainingGame;
    type Targets = SupervisedTargets;

    fn micro_batches(
        &self,
        games: &[TrainingGame],
        capacity: Capacity,
    ) -> Vec<MicroBatch<SupervisedTargets>> {
        let sides =
            if self.encoding.family.is_told_the_winner() { &Side::BOTH.map(Some)[..] } else { &[None] };
        let mut rows = Vec::new();
        for game in games {
            for window in Window::all(&self.encoding, game.moves.len()) {
                rows.extend(sides.iter().map(|&only_side| Row { game, window: window.clone(), only_side }));
            }
        }
        let micro_batches = capacity.split(&rows, |row| row.window.tokens).into_iter();
        let micro_batches = micro_batches.map(|rows| self.micro_batch(&rows));
        micro_batches.filter(|micro_batch| !micro_batch.sequences.wanted.is_empty()).collect()
    }
}

impl Collator {
    fn micro_batch(&self, rows: &[&Row]) -> MicroBatch<SupervisedTargets> {
        let longest = rows.iter().map(|row| row.window.tokens).max().unwrap_or(0);
        let mut builder = SequenceBuilder::new(&self.encoding, longest);
        let mut targets = SupervisedTargets::default();
        let mut wanted = 0;
        for Row { game, window, only_side } in rows {
            let view =
                GameView { start: &game.start, moves: &game.moves, winner: only_side.unwrap_or(Side::First) };
            builder.write(&view, window, |mut ply| {
                let own = &game.targets[ply.number];
                let is_other_side = only_side.is_some_and(|side| side != ply.mover());
                if is_other_side || (own.policy.is_empty() && own.chances.is_none()) {
                    return;
                }
                if own.policy.is_empty() {
                    // A wanted ply needs a move to score, and one costs least.
                    ply.want_moves(&[game.moves[ply.number]]);
                } else {
                    let legal = ply.want_legal_moves();
                    for &(choice, probability) in &own.policy {
                        let column =
                            legal.iter().position(|&known| known == choice).expect("the game is sound");
                        targets.moves.push(wanted, column, probability);
                    }
                }
                for (column, &chance) in own.chances.iter().flatten().enumerate() {
                    targets.values.push(wanted, column, chance);
                }
                wanted += 1;
            });
            builder.end_row();
        }
        MicroBatch { sequences: builder.finish(), positions: wanted as usize, targets }
    }
}

#[cfg(test)]
mod tests {
    use herd_checkpoint::{Config, Preset};
    use herd_rules::{Game, Outcome, Referee};

    use super::{
        super::{Settings, game::tests::searched},
        *,
    };

    fn collate(preset: &str, game: TrainingGame) -> MicroBatch<SupervisedTargets> {
        let Preset { family, shape, .. } = Preset::named(preset).unwrap();
        let collator = Collator { encoding: Config::new(Game::Xiangqi, family, shape).unwrap().encoding() };
        collator.micro_batches(&[game], Capacity { replicas: 1, most_tokens: 1000 }).remove(0)
    }

    fn won_by_black() -> TrainingGame {
        let settings = Settings { lambda: 1.0, discount: 1.0, ..Settings::default() };
        TrainingGame::searched(searched(Some(Outcome::win_for(Side::Second))), &settings)
    }

    #[test]
    fn each_chosen_ply_has_a_value_and_those_of_full_searches_a_policy_in_a_mirror_too() {
        for is_mirrored in [false, true] {
            let mut game = won_by_black();
            if is_mirrored {
                game.mirror();
            }
            let mut position = Referee::new(game.start.clone());
            position.play(game.moves[0]).unwrap();
            let reply = position.board().parse_move(if is_mirrored { "b9c7" } else { "h9g7" }).unwrap();
            let column = position.legal_moves().iter().position(|&legal| legal == reply).unwrap();

            let MicroBatch { sequences, positions, targets } = collate("sighted-tiny", game);
            assert_eq!((sequences.wanted, positions), (vec![1, 2, 3], 3));
            assert_eq!((targets.moves.rows, targets.moves.columns[0]), (vec![0, 2], column as i64));
            assert_eq!((targets.values.rows, targets.values.columns), (vec![0, 1, 2], vec![2, 0, 2]));
        }
    }

    #[test]
    fn a_family_that_is_told_the_winner_learns_each_side_in_a_row_of_its_own() {
        let MicroBatch { sequences, targets, .. } = collate("chess-llama-tiny", won_by_black());
        assert_eq!(sequences.wanted, [2, 8 + 1, 8 + 3]);
        assert_eq!(targets.values.columns, [0, 2, 2]);
    }
}
