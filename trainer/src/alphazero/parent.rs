//! Holds a search's policy near that of the run's parent: at first the model that it began from, and later one of its
//! own checkpoints.
//!
//! A search starts from the policy and adds the value head's preferences. Learnt as it is, round after round, that
//! leaves only those preferences, and loses what the parent knew. With the parent mixed in, the policy settles at
//! the parent's times the exponential of some multiple of each move's value.

use crossbeam_channel::Receiver;
use herd_arena::{Searched, softmax_in_place};
use herd_model::{ModelError, Session};

use super::SearchedGame;

/// Positions that are scored in one step of the session.
const STEP_POSITIONS: usize = 256;

pub struct ParentPolicy {
    /// In a run from nothing there is none, and all moves are alike.
    pub session: Option<Session>,
    /// The parent's share of each target's logits.
    pub share: f32,
    /// Each takes the place of the session as it comes.
    pub later_parents: Receiver<Result<Session, ModelError>>,
}

impl ParentPolicy {
    pub(super) fn mix_into(&mut self, game: &mut SearchedGame) -> Result<(), ModelError> {
        if let Some(session) = self.later_parents.try_iter().last() {
            self.session = Some(session?);
        }
        let first_ply = game.moves.len().saturating_sub(game.searches.len());
        let searches = (first_ply..).zip(&mut game.searches);
        let mut full = Vec::from_iter(searches.filter(|(_, searched)| !searched.moves.is_empty()));
        let Some(session) = &mut self.session else {
            full.into_iter().for_each(|(_, searched)| mix(searched, std::iter::repeat(0.0), self.share));
            return Ok(());
        };
        let mut sequence = session.begin(&game.start)?;
        for chunk in full.chunks_mut(STEP_POSITIONS) {
            let ask = |(ply, searched): &(usize, &mut Searched)| {
                session.ask(&mut sequence, &game.moves[..*ply], &searched.moves)
            };
            let questions = Vec::from_iter(chunk.iter().map(ask));
            session.step()?;
            for ((_, searched), question) in chunk.iter_mut().zip(questions) {
                mix(searched, session.answer(question).logits.iter().copied(), self.share);
            }
        }
        session.end(sequence);
        Ok(())
    }
}

/// A move that the search has ruled out stays so.
fn mix(searched: &mut Searched, parent_logits: impl Iterator<Item = f32>, share: f32) {
    if searched.probabilities.iter().all(|&probability| probability == 0.0) {
        return;
    }
    for (own, parent) in searched.probabilities.iter_mut().zip(parent_logits) {
        *own = if *own > 0.0 { (1.0 - share) * own.ln() + share * parent } else { f32::NEG_INFINITY };
    }
    softmax_in_place(&mut searched.probabilities);
}

#[cfg(test)]
mod tests {
    use herd_checkpoint::{Checkpoint, Config, Precision, Preset};
    use herd_model::{Device, Model, softmax};
    use herd_rules::{Game, Referee};

    use super::{super::game::tests::searched, *};

    /// The last ply's search has these probabilities for the first legal moves.
    fn mixed(session: Option<Session>, share: f32, probabilities: &[f32]) -> Vec<f32> {
        let mut game = searched(None);
        game.searches[2].moves = last_position().legal_moves()[..probabilities.len()].into();
        game.searches[2].probabilities = probabilities.into();
        let (sender, later_parents) = crossbeam_channel::unbounded();
        session.into_iter().for_each(|session| sender.send(Ok(session)).unwrap());
        ParentPolicy { session: None, share, later_parents }.mix_into(&mut game).unwrap();
        game.searches.remove(2).probabilities
    }

    fn last_position() -> Referee {
        let game = searched(None);
        Referee::replay(game.start, game.moves[..3].iter().copied()).unwrap()
    }

    #[test]
    fn with_no_parent_a_target_is_softened() {
        let shares = mixed(None, 0.5, &[0.9, 0.1, 0.0]).into_iter();
        assert!(shares.zip([0.75, 0.25, 0.0]).all(|(share, expected)| (share - expected).abs() < 1e-6));
    }

    #[test]
    fn a_target_is_the_geometric_mean_of_the_search_s_policy_and_the_parent_s() {
        let Preset { family, shape, .. } = Preset::ALL[0];
        let parent = Checkpoint::initial(Config::new(Game::Xiangqi, family, shape).unwrap(), 1);
        let model = Model::load(&parent, Device::cpu(), Precision::F32).unwrap();
        let mut session = model.session().unwrap();
        let position = last_position();
        let mut sequence = session.begin(position.start()).unwrap();
        let question = session.ask(&mut sequence, position.moves(), &position.legal_moves()[..2]);
        session.step().unwrap();
        let own = softmax(session.answer(question).logits);
        assert!((own[0] / own[1] - 1.0).abs() > 0.01);

        let shares = mixed(Some(session), 0.5, &[0.9, 0.1]);
        assert!((f64::from(shares[0] / shares[1]) - (9.0 * own[0] / own[1]).sqrt()).abs() < 1e-4);
    }
}
