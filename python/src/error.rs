//! Herd's errors as Python's exceptions, and Python's exceptions as text.

use std::fmt::Display;

use pyo3::prelude::*;

pyo3::import_exception!(herd._errors, HerdError);
pyo3::import_exception!(herd._errors, InvalidError);
pyo3::import_exception!(herd._errors, JobFailedError);
pyo3::import_exception!(herd._errors, NotFoundError);

/// The end of a traceback says the most, and a worker's status has room for only so much.
const MOST_TRACEBACK_BYTES: usize = 3000;

pub fn invalid(cause: impl Display) -> PyErr {
    InvalidError::new_err(cause.to_string())
}

pub fn raise(cause: impl Into<herd_client::Error>) -> PyErr {
    match cause.into() {
        cause if cause.is_invalid() => invalid(cause),
        cause if cause.is_not_found() => NotFoundError::new_err(cause.to_string()),
        cause => HerdError::new_err(cause.to_string()),
    }
}

/// As Python prints it.
pub fn traceback(py: Python<'_>, exception: &PyErr) -> String {
    let format = || -> PyResult<Vec<String>> {
        let value = exception.clone_ref(py).into_value(py);
        py.import("traceback")?.call_method1("format_exception", (value,))?.extract()
    };
    let text = format().map_or_else(|_| exception.to_string(), |lines| lines.concat());
    let first = text.len().saturating_sub(MOST_TRACEBACK_BYTES);
    text.char_indices().filter(|&(at, _)| at >= first).map(|(_, letter)| letter).collect()
}
