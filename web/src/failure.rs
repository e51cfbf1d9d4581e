//! Why a page cannot be shown.

use axum::{
    body::to_bytes,
    http::{StatusCode, header},
    response::{IntoResponse, Response},
};
use herd_proto::ClientError;
use maud::html;
use tonic::Code;

use crate::{
    layout::{Page, Section},
    widgets::message,
};

const MOST_REJECTION_BYTES: usize = 64 << 10;

#[derive(Debug, thiserror::Error)]
pub enum Failure {
    #[error("{0}")]
    Invalid(String),
    #[error("{0}")]
    NotFound(String),
    /// The router has refused the request before any page saw it.
    #[error("{1}")]
    Rejected(StatusCode, String),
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
            Failure::Rejected(status, _) => *status,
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

/// The router refuses a bad address, form or method in bare text. This turns that into a page, or JSON for a script.
pub async fn present_rejection<T: From<Failure> + IntoResponse>(response: Response) -> Response {
    let status = response.status();
    let kind = response.headers().get(header::CONTENT_TYPE);
    if !status.is_client_error() || kind.is_some_and(|kind| !kind.as_bytes().starts_with(b"text/plain")) {
        return response;
    }
    let text = to_bytes(response.into_body(), MOST_REJECTION_BYTES).await.unwrap_or_default();
    T::from(Failure::Rejected(status, String::from_utf8_lossy(&text).into_owned())).into_response()
}
