//! Runs Herd's work beside the Python thread that asked for it.
//!
//! That thread releases the GIL and waits, and it alone runs Python code for the work. So a policy is never called
//! twice at once, Ctrl-C reaches it, and thread-local settings such as `torch.no_grad()` hold for it.

use std::{collections::VecDeque, sync::Arc, thread, time::Duration};

use crossbeam_channel::{Receiver, Sender};
use herd_arena::{Evaluation, EvaluatorError};
use herd_client::{Caller, Observer, ProgressBar, Stop};
use herd_encoding::arrays::Arrays;
use pyo3::{exceptions::PyException, prelude::*};

use crate::{
    error::{HerdError, traceback},
    policy::{self, Scores},
};

/// How often a waiting thread looks for Ctrl-C.
pub const SIGNAL_CHECK: Duration = Duration::from_millis(50);

pub type Callable = Arc<Py<PyAny>>;

/// A policy's scores for one request, which may have been called together with others.
pub struct Reply {
    scores: Arc<Scores>,
    first_row: usize,
}

impl Reply {
    pub fn evaluation(&self, row: usize) -> Evaluation<'_> {
        self.scores.evaluation(self.first_row + row)
    }
}

type Outcome<T> = Result<T, EvaluatorError>;

pub struct Pending<T>(Receiver<Outcome<T>>);

impl<T> Pending<T> {
    pub fn wait(self) -> Outcome<T> {
        self.0.recv().unwrap_or(Err(EvaluatorError::Interrupted))
    }
}

struct Request {
    policy: Callable,
    arrays: Arrays,
    /// Requests that wait together are merged, up to this many positions.
    full_batch: usize,
    reply: Sender<Outcome<Reply>>,
}

/// It is given the `herd._console.Console`. An error ends the work, as Ctrl-C does.
type Call = Box<dyn FnOnce(&Bound<'_, PyAny>) -> PyResult<()> + Send>;

enum Task {
    Evaluate(Request),
    Call(Call),
    /// The work has ended.
    Return,
}

/// How the work's threads have Python code run.
#[derive(Clone)]
pub struct Interpreter(Sender<Task>);

impl Interpreter {
    fn post(&self, call: impl FnOnce(&Bound<'_, PyAny>) -> PyResult<()> + Send + 'static) {
        let _ = self.0.send(Task::Call(Box::new(call)));
    }

    /// Runs a user's code. An exception becomes an error with its traceback.
    pub fn call<T: Send + 'static>(
        &self,
        code: impl FnOnce(Python<'_>) -> PyResult<T> + Send + 'static,
    ) -> Pending<T> {
        let (reply, pending) = crossbeam_channel::bounded(1);
        self.post(move |console| {
            let _ = reply.send(catch(console, code(console.py()))?);
            Ok(())
        });
        Pending(pending)
    }

    pub fn evaluate(&self, policy: &Callable, arrays: Arrays, full_batch: usize) -> Pending<Reply> {
        let (reply, pending) = crossbeam_channel::bounded(1);
        let _ = self.0.send(Task::Evaluate(Request { policy: policy.clone(), arrays, full_batch, reply }));
        Pending(pending)
    }

    /// Tells the console that the work has started, and returns once the console says that it may end.
    pub async fn until_released(&self) {
        let (release, mut released) = tokio::sync::mpsc::unbounded_channel();
        while tokio::time::timeout(SIGNAL_CHECK, released.recv()).await.is_err() {
            let release = release.clone();
            self.post(move |console| {
                if console.call_method0("may_end")?.is_truthy()? {
                    let _ = release.send(());
                }
                Ok(())
            });
        }
    }
}

impl Observer for Interpreter {
    fn note(&self, text: &str) {
        let text = text.to_owned();
        self.post(move |console| console.call_method1("note", (text,)).map(drop));
    }

    fn progress_bar(&self) -> ProgressBar {
        let interpreter = self.clone();
        Box::new(move |at| {
            interpreter
                .post(move |console| console.call_method1("progress", (at.share, at.message)).map(drop))
        })
    }
}

/// The outer error is what `except Exception` would let through, such as `KeyboardInterrupt`.
fn catch<T>(console: &Bound<'_, PyAny>, result: PyResult<T>) -> PyResult<Outcome<T>> {
    let py = console.py();
    match result {
        Ok(value) => Ok(Ok(value)),
        Err(exception) if exception.is_instance_of::<PyException>(py) => {
            let text = traceback(py, &exception);
            console.setattr("exception", exception.into_value(py))?;
            Ok(Err(EvaluatorError::Failed(text)))
        }
        Err(interrupt) => Err(interrupt),
    }
}

/// Calls the policy on this request, and on as many that wait for the same policy as fit in one batch.
fn evaluate(console: &Bound<'_, PyAny>, first: Request, waiting: &mut VecDeque<Task>) -> PyResult<()> {
    let Request { policy, mut arrays, full_batch, reply } = first;
    let mut replies = vec![(0, reply)];
    waiting.retain(|task| match task {
        Task::Evaluate(other)
            if other.policy.is(&*policy)
                && other.arrays.game == arrays.game
                && arrays.len() + other.arrays.len() <= full_batch =>
        {
            replies.push((arrays.len(), other.reply.clone()));
            arrays.append(&other.arrays);
            false
        }
        _ => true,
    });
    let scores = catch(console, policy::call(policy.bind(console.py()), arrays))?.map(Arc::new);
    for (first_row, reply) in replies {
        let _ = reply.send(scores.clone().map(|scores| Reply { scores, first_row }));
    }
    Ok(())
}

/// Does the work's tasks until it ends.
fn serve(console: &Bound<'_, PyAny>, tasks: &Receiver<Task>) -> PyResult<()> {
    let py = console.py();
    let mut waiting = VecDeque::new();
    loop {
        if waiting.is_empty() {
            waiting.extend(py.detach(|| tasks.recv_timeout(SIGNAL_CHECK)));
        }
        waiting.extend(tasks.try_iter());
        match waiting.pop_front() {
            Some(Task::Evaluate(request)) => evaluate(console, request, &mut waiting)?,
            Some(Task::Call(call)) => call(console)?,
            Some(Task::Return) => return Ok(()),
            None => {}
        }
        py.check_signals()?;
        // Only the main thread hears signals, so work on another learns of them from its console.
        console.call_method0("check_interrupt")?;
    }
}

/// Tells the Python thread that the work has ended, even by a panic.
struct ReturnOnDrop(Interpreter);

impl Drop for ReturnOnDrop {
    fn drop(&mut self) {
        let _ = self.0.0.send(Task::Return);
    }
}

/// On Ctrl-C the work is wound up before the exception is raised. A second Ctrl-C does not wait for that.
///
/// Each call has a runtime of its own, so that no thread is left behind in a process that may fork.
pub fn run<T: Send + 'static>(
    console: &Bound<'_, PyAny>,
    work: impl AsyncFnOnce(Interpreter, Caller) -> PyResult<T> + Send + 'static,
) -> PyResult<T> {
    let py = console.py();
    let (sender, tasks) = crossbeam_channel::unbounded();
    let interpreter = Interpreter(sender);
    let caller = Caller::new(interpreter.clone());
    let workers_caller = caller.clone();
    let thread = thread::Builder::new().name("herd".into()).spawn(move || {
        let _return = ReturnOnDrop(interpreter.clone());
        let runtime = tokio::runtime::Runtime::new()?;
        let result = runtime.block_on(work(interpreter, workers_caller));
        runtime.shutdown_timeout(Duration::from_secs(1));
        result
    })?;
    if let Err(interrupt) = serve(console, &tasks) {
        caller.stop(Stop::Interrupt);
        // Tasks are dropped undone, which their senders see as an interruption.
        while !thread.is_finished() {
            py.detach(|| drop(tasks.recv_timeout(SIGNAL_CHECK)));
            py.check_signals()?;
        }
        return Err(interrupt);
    }
    py.detach(|| thread.join()).map_err(|_| HerdError::new_err("Herd has met a bug, and said which above"))?
}

/// As [`run`], for work that has nothing to wind up, and so is dropped on Ctrl-C.
pub fn run_until_stopped<T: Send + 'static>(
    console: &Bound<'_, PyAny>,
    work: impl AsyncFnOnce(Interpreter, Caller) -> PyResult<T> + Send + 'static,
) -> PyResult<T> {
    run(console, async move |interpreter, caller| {
        let stopped = caller.stopped();
        tokio::select! {
            result = work(interpreter, caller) => result,
            _ = stopped => Err(HerdError::new_err("the cluster has stopped")),
        }
    })
}
