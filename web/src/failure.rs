//! Why a page cannot be shown.

use axum::{
    http::StatusCode,
    response::{IntoResponse, Response},
};
use herd_proto::ClientError;
use maud::html;
use tonic::Code;

use crate::{
    layout::{Page, Section},
    widgets::message,
};

#[derive(Debug, thiserror::Error)]
pub enum Failure {
    #[error("{0}")]
    Invalid(String),
    #[error("{0}")]
    NotFound(String),
    #[error(transparent)]
    Cluster(#[from] ClientError),
}

impl Failure {
    pub fn invalid(cause: impl ToString) -> Failure {
        Failure::Invalid(cause.to_string())
    }

    pub fn status(&self) -> StatusCode {
        match self {
            Failure::Invalid(_) => StatusCode::BAD_REQUEST,
            Failure::NotFound(_) | Failure::Cluster(ClientError::NoGames(_)) => StatusCode::NOT_FOUND,
            Failure::Cluster(ClientError::Refused(status)) => match status.code() {
                Code::NotFound => StatusCode::NOT_FOUND,
                Code::InvalidArgument => StatusCode::BAD_REQUEST,
                Code::FailedPrecondition | Code::AlreadyExists => StatusCode::CONFLICT,
                _ => StatusCode::BAD_GATEWAY,
            },
            Failure::Cluster(ClientError::Away { .. }) => StatusCode::SERVICE_UNAVAILABLE,
            Failure::Cluster(_) => StatusCode::BAD_GATEWAY,
        }
    }
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        let title = self.status().canonical_reason().unwrap_or_default();
        let body = html! {
            section.card.empty {
                h1 { (title) }
                p { (message(&self.to_string())) }
                a.button href="/" { "Back to the cluster" }
            }
        };
        (self.status(), Page::new(title, Section::None).render(body)).into_response()
    }
}
