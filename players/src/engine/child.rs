//! The life of an engine's process group: started, killed and reaped.
//!
//! Each process has a keeper thread, which starts it and waits for it. Linux sends the parent-death
//! signal when the starting *thread* ends, so that thread must last as long as the process. It also
//! reaps without help from a runtime, which may be gone by then.

use std::{
    io, mem,
    os::unix::process::CommandExt,
    process::{Command, ExitStatus, Stdio},
    sync::{Arc, Mutex, PoisonError},
    thread,
};

use tokio::{
    process::{ChildStderr, ChildStdin, ChildStdout},
    sync::oneshot,
};

pub(super) struct Child {
    pub group: KillOnDrop,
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
                let group = Arc::new(Group(Mutex::new(Some(child.id()))));
                let pipes = (child.stdin.take(), child.stdout.take(), child.stderr.take());
                // If the caller has left, the unsent guard kills the process.
                drop(report_start.send(Ok((KillOnDrop(group.clone()), pipes))));
                wait_without_reaping(child.id());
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

pub(super) struct KillOnDrop(Arc<Group>);

impl KillOnDrop {
    pub fn kill(&self) {
        self.0.kill();
    }
}

impl Drop for KillOnDrop {
    fn drop(&mut self) {
        self.kill();
    }
}

/// The leader's id, until the group is killed. That precedes reaping, after which the id may be reused.
struct Group(Mutex<Option<u32>>);

impl Group {
    #[allow(unsafe_code)]
    fn kill(&self) {
        let mut leader = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(id) = leader.take() {
            // The leader is named too, in case it has left its group.
            for target in [-id.cast_signed(), id.cast_signed()] {
                // SAFETY: no pointers are passed. The held lock keeps the leader unreaped, so the id is ours.
                unsafe { libc::kill(target, libc::SIGKILL) };
            }
        }
    }
}

#[allow(unsafe_code)]
fn wait_without_reaping(id: u32) {
    let mut details = mem::MaybeUninit::<libc::siginfo_t>::zeroed();
    // SAFETY: `details` is writable, of the right type, and outlives the call.
    while unsafe { libc::waitid(libc::P_PID, id, details.as_mut_ptr(), libc::WEXITED | libc::WNOWAIT) } != 0
        && io::Error::last_os_error().kind() == io::ErrorKind::Interrupted
    {}
}

#[cfg(target_os = "linux")]
#[allow(unsafe_code)]
fn die_with_parent(command: &mut Command) {
    let parent = std::process::id().cast_signed();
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
