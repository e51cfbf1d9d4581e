//! Cancelling and resuming a job.

use axum::{
    extract::{Path, RawForm, State, rejection::RawFormRejection},
    response::Redirect,
};
use herd_jobs::{JobAction, JobState, JobStatus};
use maud::{Markup, html};
use url::form_urlencoded;

use crate::{
    Failure,
    dashboard::{Dashboard, Shared},
};

/// Each button keeps its own place, so that the second half of a double click cannot land on the other.
pub fn buttons(job: &JobStatus) -> Markup {
    let is_running = job.state == JobState::Running;
    html! {
        @if job.state != JobState::Done {
            @for (action, label, applies) in [("cancel", "Cancel", is_running), ("resume", "Resume", !is_running)] {
                form method="post" action={ "/jobs/" (job.id) "/" (action) } {
                    input type="hidden" name="attempt" value=(job.attempt);
                    button id=(action) disabled[!applies] { (label) }
                }
            }
        }
    }
}

/// A program need not send a form.
type MaybeForm = Result<RawForm, RawFormRejection>;

/// A form names the attempt that its page showed. If the job has been resumed since, the form is late or a repeat.
async fn change(
    dashboard: &Dashboard,
    id: String,
    form: MaybeForm,
    action: JobAction,
) -> Result<Redirect, Failure> {
    let form = form.map(|RawForm(bytes)| bytes).unwrap_or_default();
    let shown = form_urlencoded::parse(&form).find(|(name, _)| name == "attempt");
    let present = dashboard.client.job(&id).await?.attempt.to_string();
    if shown.is_none_or(|(_, attempt)| attempt == present) {
        dashboard.client.change_job(&id, action).await?;
        dashboard.forget_jobs().await;
    }
    Ok(Redirect::to(&format!("/jobs/{id}")))
}

pub async fn cancel(
    State(dashboard): Shared,
    Path(id): Path<String>,
    form: MaybeForm,
) -> Result<Redirect, Failure> {
    change(&dashboard, id, form, JobAction::Cancel).await
}

pub async fn resume(
    State(dashboard): Shared,
    Path(id): Path<String>,
    form: MaybeForm,
) -> Result<Redirect, Failure> {
    change(&dashboard, id, form, JobAction::Resume).await
}

/// Someone who pressed a button while signed out is sent here by the sign-in form.
pub async fn back_to_job(State(dashboard): Shared, Path(id): Path<String>) -> Result<Redirect, Failure> {
    Ok(Redirect::to(&format!("/jobs/{}", dashboard.client.job(&id).await?.id)))
}
