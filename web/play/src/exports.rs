//! The module's functions, which `web/site/module.js` calls.
//!
//! A call's input and its answer pass through one buffer. The answer is JSON: the result, or `{"error": ...}`.

#![allow(
    unsafe_code,
    reason = "an exported name counts as unsafe, and nothing else is linked that could clash"
)]

use std::cell::RefCell;

use herd_checkpoint::Precision;
use serde_json::{Value, json};

use crate::{Opponent, PlayError, SoFar, from_compact};

thread_local! {
    static BUFFER: RefCell<Vec<u8>> = const { RefCell::new(Vec::new()) };
    static OPPONENT: RefCell<Option<Opponent>> = const { RefCell::new(None) };
}

/// Leaves the answer in the buffer, and returns its length.
fn answer(work: impl FnOnce(Vec<u8>) -> Result<Value, PlayError>) -> usize {
    let answer = work(BUFFER.take()).unwrap_or_else(|cause| json!({ "error": cause.to_string() }));
    BUFFER.set(answer.to_string().into_bytes());
    BUFFER.with_borrow(Vec::len)
}

/// Sets the buffer's length, and returns its address.
#[unsafe(no_mangle)]
extern "C" fn buffer(length: usize) -> *mut u8 {
    BUFFER.with_borrow_mut(|buffer| {
        buffer.resize(length, 0);
        buffer.as_mut_ptr()
    })
}

/// The input is a compact checkpoint.
#[unsafe(no_mangle)]
extern "C" fn load(in_int8: u32) -> usize {
    answer(|compact| {
        let checkpoint = from_compact(&compact)?;
        // The kernels' copy of the weights can then take its place.
        drop(compact);
        let precision = if in_int8 == 0 { Precision::F32 } else { Precision::Int8 };
        OPPONENT.set(Some(Opponent::new(&checkpoint, precision)?));
        Ok(json!({}))
    })
}

/// The input is a [`SoFar`].
#[unsafe(no_mangle)]
extern "C" fn describe() -> usize {
    answer(|request| serde_json::from_slice::<SoFar>(&request)?.describe())
}

/// The input is a [`SoFar`].
#[unsafe(no_mangle)]
extern "C" fn ask(seed: u32) -> usize {
    answer(|request| {
        let so_far = serde_json::from_slice(&request)?;
        OPPONENT.with_borrow_mut(|opponent| {
            opponent.as_mut().expect("the model is loaded first").ask(&so_far, seed.into())
        })
    })
}
