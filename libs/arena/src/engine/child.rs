//! The life of an engine's process group: started, asked to quit, killed and reaped.
//!
//! Each process has a keeper thread, which starts it and waits for it. Linux sends the parent-death
//! signal when the starting *thread* ends, so that thread must last as long as the process. It also
//! reaps without help from a runtime, which may be gone by then.
//!
//! An engine is sent `quit` before it is killed, because Pikafish frees its shared memory only when it exits.

use std::{
    fs::File,
    io::{self, Write},
    mem,
    os::{fd::AsFd, unix::process::CommandExt},
    process::{self, Command, ExitStatus, Stdio},
    sync::{
        Arc, Condvar, Mutex, MutexGuard, OnceLock, PoisonError, Weak,
        atomic::{AtomicBool, Ordering},
    },
    thread,
    time::{Duration, Instant},
};

use tokio::{
    process::{ChildStderr, ChildStdin, ChildStdout},
    sync::oneshot,
};

/// How long an engine has between `quit` and SIGKILL.
pub(super) const TIME_TO_QUIT: Duration = Duration::from_secs(2);

/// Those that may be alive when this program exits.
static GROUPS: Mutex<Vec<Weak<Group>>> = Mutex::new(Vec::new());
/// The process that started them. A fork of it inherits the list, but not the engines.
static OWNER: OnceLock<u32> = OnceLock::new();

pub(super) struct Child {
    pub group: EndOnDrop,
    pub stdin: ChildStdin,
    pub stdout: ChildStdout,
    pub stderr: ChildStderr,
    /// Arrives once the process is reaped and its children are killed.
    pub exit: oneshot::Receiver<io::Result<ExitStatus>>,
}

impl Child {
    pub async fn spawn(mut command: Command) -> io::Result<Child> {
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        // A group of its own is out of reach of the terminal's Ctrl-C, and can be killed whole.
        command.process_group(0);
        #[cfg(target_os = "linux")]
        die_with_parent(&mut command);

        let (report_start, start) = oneshot::channel();
        let (report_exit, exit) = oneshot::channel();
        thread::Builder::new().name("engine-keeper".into()).spawn(move || match command.spawn() {
            Err(cause) => drop(report_start.send(Err(cause))),
            Ok(mut child) => {
                let group = Group::register(&child);
                // Output must stay open, or an engine that speaks as it quits would die of SIGPIPE.
                let _output = (child.stdout.as_ref().map(duplicate), child.stderr.as_ref().map(duplicate));
                let pipes = (child.stdin.take(), child.stdout.take(), child.stderr.take());
                // If the caller has left, the unsent guard ends the process.
                drop(report_start.send(Ok((EndOnDrop(group.clone()), pipes))));
                while wait_for(child.id(), libc::WEXITED | libc::WSTOPPED | libc::WNOWAIT)
                    == libc::CLD_STOPPED
                {
                    group.was_suspended.store(true, Ordering::Relaxed);
                    // This takes the news of the stop, which the next wait would otherwise be given again.
                    wait_for(child.id(), libc::WSTOPPED | libc::WNOHANG);
                }
                group.kill();
                drop(report_exit.send(child.wait()));
            }
        })?;

        let (group, pipes) = start.await.map_err(io::Error::other)??;
        let (Some(stdin), Some(stdout), Some(stderr)) = pipes else {
            return Err(io::ErrorKind::BrokenPipe.into());
        };
        Ok(Child {
            group,
            stdin: ChildStdin::from_std(stdin)?,
            stdout: ChildStdout::from_std(stdout)?,
            stderr: ChildStderr::from_std(stderr)?,
            exit,
        })
    }
}

fn duplicate(pipe: &impl AsFd) -> Option<File> {
    pipe.as_fd().try_clone_to_owned().ok().map(File::from)
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

pub(super) struct EndOnDrop(Arc<Group>);

impl EndOnDrop {
    /// Whether a signal has stopped the leader since the last call.
    pub fn was_suspended(&self) -> bool {
        self.0.was_suspended.swap(false, Ordering::Relaxed)
    }

    /// Sends `quit`, and has the group killed if that is not enough. It does not wait.
    pub fn end(&self) {
        let group = self.0.clone();
        let deadline = Instant::now() + TIME_TO_QUIT;
        if !self.0.send_quit() || thread::Builder::new().spawn(move || group.kill_at(deadline)).is_err() {
            self.0.kill();
        }
    }
}

impl Drop for EndOnDrop {
    fn drop(&mut self) {
        self.end();
    }
}

struct Group {
    /// The leader's id, until the group is killed. That precedes reaping, after which the id may be reused.
    leader: Mutex<Option<u32>>,
    killed: Condvar,
    /// The leader's input, until `quit` is sent. Writing to it never blocks.
    input: Mutex<Option<File>>,
    was_suspended: AtomicBool,
}

impl Group {
    #[allow(unsafe_code)]
    fn register(child: &process::Child) -> Arc<Group> {
        OWNER.get_or_init(|| {
            // SAFETY: the function takes no arguments and does not unwind.
            unsafe { libc::atexit(end_all_groups) };
            process::id()
        });
        let group = Arc::new(Group {
            leader: Mutex::new(Some(child.id())),
            killed: Condvar::new(),
            input: Mutex::new(child.stdin.as_ref().and_then(duplicate)),
            was_suspended: AtomicBool::new(false),
        });
        let mut groups = locked(&GROUPS);
        groups.retain(|group| group.strong_count() > 0);
        groups.push(Arc::downgrade(&group));
        group
    }

    /// Returns whether the engine has been told, now or earlier.
    fn send_quit(&self) -> bool {
        locked(&self.input).take().is_none_or(|mut input| input.write_all(b"quit\n").is_ok())
    }

    /// Returns sooner if the leader exits, for its keeper then kills the rest.
    fn kill_at(&self, deadline: Instant) {
        let time_left = deadline.saturating_duration_since(Instant::now());
        drop(self.killed.wait_timeout_while(locked(&self.leader), time_left, |leader| leader.is_some()));
        self.kill();
    }

    #[allow(unsafe_code)]
    fn kill(&self) {
        let mut leader = locked(&self.leader);
        if let Some(id) = leader.take() {
            // The leader is named too, in case it has left its group.
            for target in [-id.cast_signed(), id.cast_signed()] {
                // SAFETY: no pointers are passed. The held lock keeps the leader unreaped, so the id is ours.
                unsafe { libc::kill(target, libc::SIGKILL) };
            }
        }
        self.killed.notify_all();
    }
}

/// Runs as this program exits, after which the kernel would kill the engines with no warning.
extern "C" fn end_all_groups() {
    if OWNER.get() != Some(&process::id()) {
        return;
    }
    let deadline = Instant::now() + TIME_TO_QUIT;
    let groups: Vec<_> = locked(&GROUPS).iter().filter_map(Weak::upgrade).collect();
    groups.iter().for_each(|group| _ = group.send_quit());
    groups.iter().for_each(|group| group.kill_at(deadline));
}

/// Returns what became of the process, as a `CLD_` code, or else 0.
#[allow(unsafe_code)]
fn wait_for(id: u32, options: libc::c_int) -> libc::c_int {
    // SAFETY: it is made of integers and raw pointers, for which zero is valid.
    let mut details: libc::siginfo_t = unsafe { mem::zeroed() };
    // SAFETY: `details` is writable, of the right type, and outlives the call.
    while unsafe { libc::waitid(libc::P_PID, id, &mut details, options) } != 0
        && io::Error::last_os_error().kind() == io::ErrorKind::Interrupted
    {}
    details.si_code
}

#[cfg(target_os = "linux")]
#[allow(unsafe_code)]
fn die_with_parent(command: &mut Command) {
    let parent = process::id().cast_signed();
    // SAFETY: between fork and exec the closure only makes system calls: it neither allocates nor locks.
    unsafe {
        command.pre_exec(move || {
            if libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL as libc::c_ulong) != 0 {
                return Err(io::Error::last_os_error());
            }
            // A parent that died before the request sends no signal.
            if libc::getppid() == parent { Ok(()) } else { Err(io::Error::from_raw_os_error(libc::ESRCH)) }
        });
    }
}
