//! Generalised advantage estimation over one side's moves in a game.

/// The parameters of the estimate.
#[derive(Clone, Copy, Debug)]
pub(super) struct Estimator {
    pub discount: f32,
    pub lambda: f32,
    /// How many moves' TD errors are summed.
    pub horizon: usize,
}

impl Estimator {
    /// `values` are the mover's before each of its moves. `reward` follows the last of them, and is `None` for a
    /// game that was stopped, whose last move then counts as neither better nor worse than expected.
    pub fn advantages(self, values: &[f32], reward: Option<f32>) -> Vec<f32> {
        let mut td_errors: Vec<f32> =
            values.windows(2).map(|pair| self.discount * pair[1] - pair[0]).collect();
        td_errors.extend(values.last().map(|last| reward.map_or(0.0, |reward| reward - last)));
        let sum_from = |first: usize| {
            let ahead = td_errors[first..].iter().take(self.horizon);
            ahead.rev().fold(0.0, |later, td_error| td_error + self.discount * self.lambda * later)
        };
        (0..td_errors.len()).map(sum_from).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const VALUES: [f32; 3] = [0.2, -0.4, 0.5];

    #[track_caller]
    fn assert_near(found: &[f32], expected: [f32; 3]) {
        assert_eq!(found.len(), 3);
        assert!(found.iter().zip(expected).all(|(a, b)| (a - b).abs() < 1e-6), "{found:?}");
    }

    #[test]
    fn advantages_are_the_discounted_sums_of_td_errors() {
        // The TD errors are -0.36 - 0.2 = -0.56, 0.45 + 0.4 = 0.85 and 1 - 0.5 = 0.5, and each step weighs 0.45.
        let estimator = Estimator { discount: 0.9, lambda: 0.5, horizon: 100 };
        assert_near(&estimator.advantages(&VALUES, Some(1.0)), [-0.07625, 1.075, 0.5]);
        assert_near(
            &Estimator { horizon: 2, ..estimator }.advantages(&VALUES, Some(1.0)),
            [-0.1775, 1.075, 0.5],
        );
        assert_near(&estimator.advantages(&VALUES, None), [-0.1775, 0.85, 0.0]);
        assert!(estimator.advantages(&[], Some(1.0)).is_empty());
    }

    #[test]
    fn with_lambda_one_they_are_the_return_less_the_value() {
        let estimator = Estimator { discount: 0.9, lambda: 1.0, horizon: 100 };
        assert_near(&estimator.advantages(&VALUES, Some(-1.0)), [-0.81 - 0.2, -0.9 + 0.4, -1.0 - 0.5]);
        // Cut after two moves, the first return is the value then, discounted twice.
        let cut = Estimator { horizon: 2, ..estimator }.advantages(&VALUES, Some(-1.0));
        assert_near(&cut, [0.81 * 0.5 - 0.2, -0.9 + 0.4, -1.0 - 0.5]);
    }
}
