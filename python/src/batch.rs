//! Batches of positions, as NumPy arrays.

use herd_encoding::arrays::{Arrays, Histories};
use numpy::{Element, PyArray1, PyArray2, PyArray3, PyArrayMethods};
use pyo3::{prelude::*, sync::PyOnceLock};

use crate::{error::invalid, rules::Game};

/// The array takes over the vector's memory.
pub fn array<T: Element>(py: Python<'_>, values: Vec<T>) -> Py<PyArray1<T>> {
    PyArray1::from_vec(py, values).unbind()
}

/// Positions of one game, as NumPy arrays. `Batch(games)` has the present position of each `Game`.
#[pyclass(module = "herd", frozen, subclass)]
pub struct Batch {
    /// "xiangqi" or "chess".
    #[pyo3(get)]
    game: &'static str,
    /// int8 [positions, squares]. The mover's pieces are positive, and the opponent's negative.
    #[pyo3(get)]
    boards: Py<PyArray2<i8>>,
    /// int8 [positions]: 0 if Red or White is to move, and 1 if Black is.
    #[pyo3(get)]
    sides: Py<PyArray1<i8>>,
    /// int16 [legal moves, 3]: from, to, promotion.
    #[pyo3(get)]
    moves: Py<PyArray2<i16>>,
    /// int32 [legal moves]: the position that each belongs to.
    #[pyo3(get)]
    rows: Py<PyArray1<i32>>,
    /// int32 [positions]: where each one's legal moves start.
    #[pyo3(get)]
    starts: Py<PyArray1<i32>>,
    /// int32 [positions]: how many moves have been played.
    #[pyo3(get)]
    plies: Py<PyArray1<i32>>,
    histories: Histories,
    padded_history: PyOnceLock<Py<PyArray3<i16>>>,
}

impl Batch {
    pub fn of(py: Python<'_>, arrays: Arrays) -> PyResult<Batch> {
        let board_shape = [arrays.len(), arrays.squares()];
        let move_shape = [arrays.moves.len(), 3];
        Ok(Batch {
            game: arrays.game.name(),
            boards: PyArray1::from_vec(py, arrays.boards).reshape(board_shape)?.unbind(),
            sides: array(py, arrays.sides),
            moves: PyArray1::from_vec(py, arrays.moves.into_flattened()).reshape(move_shape)?.unbind(),
            rows: array(py, arrays.rows),
            starts: array(py, arrays.starts),
            plies: array(py, arrays.histories.plies.clone()),
            histories: arrays.histories,
            padded_history: PyOnceLock::new(),
        })
    }
}

#[pymethods]
impl Batch {
    #[new]
    fn new(py: Python<'_>, games: Vec<PyRef<'_, Game>>) -> PyResult<Batch> {
        let first = games.first().ok_or_else(|| invalid("a batch needs at least one game"))?;
        let mut arrays = Arrays::new(first.referee.board().game());
        for referee in games.iter().map(|game| &game.referee) {
            if referee.board().game() != arrays.game {
                return Err(invalid("a batch cannot hold both xiangqi and chess"));
            }
            arrays.push(referee.board(), referee.legal_moves(), referee.moves());
        }
        Batch::of(py, arrays)
    }

    /// int16 [positions, most plies, 3]: the moves so far, oldest first, and then rows of -1.
    #[getter]
    fn history(&self, py: Python<'_>) -> PyResult<Py<PyArray3<i16>>> {
        let pad = || {
            let shape = [self.__len__(), self.histories.longest(), 3];
            PyArray1::from_vec(py, self.histories.padded().into_flattened()).reshape(shape).map(Bound::unbind)
        };
        Ok(self.padded_history.get_or_try_init(py, pad)?.clone_ref(py))
    }

    fn __len__(&self) -> usize {
        self.histories.plies.len()
    }

    fn __repr__(&self) -> String {
        format!("<herd.Batch of {} {} positions>", self.__len__(), self.game)
    }
}

/// What happened in each position of a batch. NaN stands for what is not known.
#[derive(Default)]
pub struct Targets {
    pub played: Vec<i64>,
    pub results: Vec<f32>,
    pub probabilities: Vec<f32>,
    pub values: Vec<f32>,
}

/// A `Batch` from games that have been played, with what happened. NaN stands for what is not known.
#[pyclass(module = "herd", frozen, extends = Batch)]
pub struct TrainingBatch {
    /// int64 [positions]: the row of `moves` that was played.
    #[pyo3(get)]
    played: Py<PyArray1<i64>>,
    /// float32 [positions]: 1, 0 or -1, as the mover went on to win, draw or lose.
    #[pyo3(get)]
    results: Py<PyArray1<f32>>,
    /// float32 [positions]: the probability that a model gave the move, at temperature 1 and before any search.
    #[pyo3(get)]
    probabilities: Py<PyArray1<f32>>,
    /// float32 [positions]: the value that a model gave the position.
    #[pyo3(get)]
    values: Py<PyArray1<f32>>,
}

impl TrainingBatch {
    pub fn of(py: Python<'_>, arrays: Arrays, targets: Targets) -> PyResult<Py<TrainingBatch>> {
        let batch = TrainingBatch {
            played: array(py, targets.played),
            results: array(py, targets.results),
            probabilities: array(py, targets.probabilities),
            values: array(py, targets.values),
        };
        Py::new(py, PyClassInitializer::from(Batch::of(py, arrays)?).add_subclass(batch))
    }
}
