//! Following jobs to their end, with progress.

use std::{cell::RefCell, time::Duration};

use herd_jobs::{JobAction, JobState, JobStatus, Report, Results, Wait, percent};
use herd_proto::{Client, ClientError, Feed};

use crate::{Caller, Cluster, Error, Progress, Result, Stop};

/// How long a cancelled job's last results are waited for.
const LAST_RESULTS: Duration = Duration::from_secs(5);
/// What a program's end does to the jobs that it follows.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    /// [`Stop::Interrupt`] cancels them. On a transient cluster they pause if the program goes.
    Owner,
    Onlooker,
}

impl Cluster {
    /// The job with this id as it stands, or else the ladder or tournament.
    pub async fn results(&self, id: &str) -> Result<Results> {
        let mut reports: Vec<Report> = self.find_jobs(id).await?.into_iter().map(Report::new).collect();
        for report in &mut reports {
            self.client.catch_up(report).await?;
        }
        Ok(Results::named(id, reports))
    }

    /// As [`Cluster::follow`], for the job with this id, or else the ladder or tournament.
    pub async fn wait(&self, id: &str, role: Role) -> Result<Results> {
        Ok(Results::named(id, self.follow(self.find_jobs(id).await?, role).await?))
    }

    /// Changes the job with this id, or else the matches of the ladder or tournament.
    pub async fn change_jobs(&self, id: &str, action: JobAction) -> Result<()> {
        let mut jobs = self.find_jobs(id).await?;
        // Running jobs go first, so that a series that cannot be deleted loses nothing.
        jobs.sort_by_key(|job| job.state != JobState::Running);
        for job in jobs {
            self.client.change_job(&job.id, action).await?;
        }
        Ok(())
    }

    /// Has other workers play again what this one has played of the job, or else of the ladder or tournament.
    pub async fn void_worker(&self, id: &str, worker: &str) -> Result<()> {
        let mut results = Vec::new();
        for job in self.find_jobs(id).await? {
            match self.client.void_worker(&job.id, worker).await {
                Err(cause) if !cause.is_not_found() => return Err(cause.into()),
                result => results.push(result),
            }
        }
        // It need not have played in every match.
        Ok(results.into_iter().reduce(Result::or).unwrap_or(Ok(()))?)
    }

    /// Returns when every job has stopped, or with the results so far if the caller stops it.
    pub async fn follow(&self, jobs: Vec<JobStatus>, role: Role) -> Result<Vec<Report>> {
        let reports: Vec<RefCell<Report>> = jobs.into_iter().map(|job| Report::new(job).into()).collect();
        let caller = self.caller();
        let is_sole_user = role == Role::Owner && self.is_transient();
        let patient = self.patient_client();
        let reading = reports.iter().map(|report| read(&patient, report, is_sole_user));
        let mut reading = Box::pin(futures::future::try_join_all(reading));
        let (stop, stuck) = tokio::select! {
            read = &mut reading => (read.map(|_| None)?, None),
            stuck = show_progress(caller, &reports, is_sole_user) => (None, Some(stuck)),
            stop = caller.stopped() => (Some(stop), None),
        };
        if stuck.is_some() || (stop, role) == (Some(Stop::Interrupt), Role::Owner) {
            let cancelling = async {
                for report in &reports {
                    let id = report.borrow().job.id.clone();
                    self.client.change_job(&id, JobAction::Cancel).await?;
                }
                tokio::time::sleep(LAST_RESULTS).await;
                Ok::<_, Error>(())
            };
            // Reading goes on meanwhile, or unread streams would fill the connection and block the answers.
            tokio::select! {
                _ = &mut reading => {}
                cancelled = cancelling => cancelled.unwrap_or_else(|cause| caller.note(format!("nothing more was cancelled: {cause}"))),
            }
        }
        drop(reading);
        if let Some(reason) = stuck {
            return Err(Error::Stuck(reason));
        }
        let reports: Vec<Report> = reports.into_iter().map(RefCell::into_inner).collect();
        for job in reports.iter().map(|report| &report.job) {
            match job.state {
                JobState::Done => {}
                JobState::Running if !is_sole_user => {
                    caller.note(format!("job {0} goes on: `herd jobs wait {0}` follows it", job.id))
                }
                JobState::Failed => caller.note(format!(
                    "error: job {0} failed: {1}\n`herd jobs resume {0}` tries again",
                    job.id,
                    job.message()
                )),
                _ => caller
                    .note(format!("job {0} is not finished: `herd jobs resume {0}` goes on with it", job.id)),
            }
        }
        Ok(reports)
    }
}

async fn read(client: &Client, report: &RefCell<Report>, pause_on_leave: bool) -> Result<(), ClientError> {
    loop {
        let mut feed = Feed::new(client, &report.borrow().job, report.borrow().items_read, pause_on_leave);
        while let Some(progress) = feed.next().await? {
            report.borrow_mut().update(progress);
        }
        if !pause_on_leave || report.borrow().job.state != JobState::Paused {
            return Ok(());
        }
        // Another command that had joined the job has gone, and this one still wants it.
        let id = report.borrow().job.id.clone();
        client.change_job(&id, JobAction::Resume).await?;
    }
}

/// Returns only with `give_up`, when a job waits for a worker that will never come.
async fn show_progress(caller: &Caller, reports: &[RefCell<Report>], give_up: bool) -> String {
    let mut show = caller.progress_bar();
    let mut told = None;
    loop {
        tokio::time::sleep(Duration::from_millis(200)).await;
        let reports: Vec<_> = reports.iter().map(RefCell::borrow).collect();
        let waits = || reports.iter().filter_map(|report| Some((&report.job, report.job.wait.as_ref()?)));
        // An embedded worker takes a moment to connect, and to prove its engines.
        let is_news = |wait: &Wait| !(give_up && matches!(wait, Wait::NoWorker | Wait::WorkersStarting(_)));
        let stuck = waits().find(|(job, _)| job.is_stuck());
        if let Some((job, wait)) = stuck.or_else(|| waits().find(|(_, wait)| is_news(wait))) {
            if give_up && job.is_stuck() {
                return wait.to_string();
            }
            if told.replace(wait.clone()).as_ref() != Some(wait) {
                caller.note(format!("job {} is waiting: {wait}", job.id));
            }
        }
        let done: u64 = reports.iter().map(|report| report.job.games_done()).sum();
        let all: u64 = reports.iter().map(|report| report.job.spec.games()).sum();
        let rate = done as f64 / reports.iter().map(|report| report.job.seconds).fold(0.001, f64::max);
        let standing = if let [report] = &reports[..] { standing(report) } else { String::new() };
        let message = format!("{done} of {all} games, {rate:.0} games/s{standing}");
        show(Progress { share: done as f64 / all as f64, seconds_left: (all - done) as f64 / rate, message });
    }
}

/// Only a match has a score: in self-play, one player has both sides.
fn standing(report: &Report) -> String {
    if !report.job.spec.is_paired() {
        return String::new();
    }
    let llr = report.test.as_ref().map(|test| format!(", LLR {:.2}", test.llr())).unwrap_or_default();
    format!(", score {}{llr}", percent(report.total().score()))
}

#[cfg(test)]
mod tests {
    use herd_jobs::{Job, JobSpec, Player};

    use super::*;

    #[test]
    fn progress_shows_a_score_in_a_match_and_none_in_self_play() {
        let player = Player::from(herd_arena::PlayerSpec::Random);
        let a_match = Job::plain_match([player.clone(), player.clone()]);
        for (job, shown) in [(a_match, ", score -"), (Job::SelfPlay { player }, "")] {
            let spec = JobSpec::new(job, None, Default::default(), 2);
            assert_eq!(standing(&Report::new(JobStatus::new("job", spec))), shown);
        }
    }
}
