//! Calling a user's policy, and checking what it returns.

use herd_arena::{Chances, Evaluation};
use herd_encoding::arrays::Arrays;
use numpy::{PyArrayDyn, PyArrayMethods, PyUntypedArrayMethods};
use pyo3::{prelude::*, types::PyTuple};

use crate::{batch::Batch, error::invalid};

/// A value that was computed in half precision may be this far out of its range.
const VALUE_ROUNDING: f32 = 0.01;

/// A policy's answer to one batch.
pub struct Scores {
    logits: Vec<f32>,
    values: Option<Vec<f32>>,
    /// Where each position's logits start, and then where the last one's end.
    bounds: Vec<usize>,
}

impl Scores {
    pub fn evaluation(&self, row: usize) -> Evaluation<'_> {
        // A value says nothing of draws.
        let chances = |value: f32| Chances { loss: (1.0 - value) / 2.0, draw: 0.0, win: (1.0 + value) / 2.0 };
        Evaluation {
            logits: &self.logits[self.bounds[row]..self.bounds[row + 1]],
            chances: self.values.as_ref().map(|values| chances(values[row])),
        }
    }
}

/// Every position must have a legal move.
pub fn call(policy: &Bound<'_, PyAny>, arrays: Arrays) -> PyResult<Scores> {
    let positions = arrays.len();
    let moves = arrays.moves.len();
    let bounds: Vec<usize> = arrays.starts.iter().map(|&start| start as usize).chain([moves]).collect();
    let returned = policy.call1((Batch::of(policy.py(), arrays)?,))?;
    let (logits, values) = match returned.cast::<PyTuple>() {
        Ok(pair) if pair.len() == 2 => (pair.get_item(0)?, Some(pair.get_item(1)?)),
        _ => (returned.clone(), None),
    };
    let mut logits = floats(&logits, "logits", moves, "legal move")?;
    check_logits(&mut logits, &bounds)?;
    let values = values.filter(|values| !values.is_none());
    let mut values = values.map(|values| floats(&values, "values", positions, "position")).transpose()?;
    values.as_deref_mut().map(check_values).transpose()?;
    Ok(Scores { logits, values, bounds })
}

/// From a PyTorch tensor, or anything that NumPy can read.
fn floats(returned: &Bound<'_, PyAny>, name: &str, wanted: usize, each: &str) -> PyResult<Vec<f32>> {
    if returned.is_none() {
        return Err(invalid(format!("the policy returned None for its {name}")));
    }
    // NumPy cannot read a tensor that has a gradient, is on a GPU or is of bfloat16.
    let readable = if returned.hasattr("requires_grad")? {
        returned.call_method0("detach")?.call_method0("cpu")?.call_method0("float")?
    } else {
        returned.clone()
    };
    let array = returned.py().import("numpy")?.call_method1("asarray", (readable, "float32", "C"))?;
    let array = array.cast_into::<PyArrayDyn<f32>>()?;
    if array.shape() != [wanted] {
        return Err(invalid(format!(
            "the policy returned {name} of shape {:?}, and the batch needs [{wanted}]: one for each {each}",
            array.shape()
        )));
    }
    Ok(array.to_vec()?)
}

fn check_logits(logits: &mut [f32], bounds: &[usize]) -> PyResult<()> {
    // With no early exit this is vectorised, and it nearly always settles the matter.
    if logits.iter().fold(true, |are_finite, logit| are_finite & logit.is_finite()) {
        return Ok(());
    }
    if let Some(wrong) = logits.iter().find(|&&logit| logit.is_nan() || logit == f32::INFINITY) {
        return Err(invalid(format!("the policy returned a logit that is {wrong}")));
    }
    if bounds.windows(2).any(|ends| logits[ends[0]..ends[1]].iter().all(|logit| logit.is_infinite())) {
        return Err(invalid("the policy returned -inf for every legal move of a position"));
    }
    logits.iter_mut().for_each(|logit| *logit = logit.max(Evaluation::RULED_OUT));
    Ok(())
}

fn check_values(values: &mut [f32]) -> PyResult<()> {
    for value in values {
        if value.is_nan() || value.abs() > 1.0 + VALUE_ROUNDING {
            return Err(invalid(format!("the policy returned a value that is {value}, not from -1 to 1")));
        }
        *value = value.clamp(-1.0, 1.0);
    }
    Ok(())
}
