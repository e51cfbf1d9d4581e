//! Who may see a page: the token, the cookie that it is exchanged for, and the check on posts.

use std::{sync::Arc, time::Duration};

use axum::{
    body::Bytes,
    extract::{FromRequest, Request, State, rejection::BytesRejection},
    http::{HeaderValue, Method, StatusCode, header},
    middleware::Next,
    response::{IntoResponse, Redirect, Response},
};
use url::form_urlencoded;

use crate::{layout, numbers::now, widgets::address};

pub const SIGN_OUT: &str = "/sign-out";
const SESSION: Duration = Duration::from_secs(7 * 24 * 60 * 60);

const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src data:; \
    connect-src 'self'; form-action 'self'; frame-ancestors 'none'; base-uri 'none'";
/// The style sheet needs the token too, so the sign-in page carries its own.
const SIGN_IN_POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'; img-src data:; \
    form-action 'self'; frame-ancestors 'none'; base-uri 'none'";

const USUAL_HEADERS: [(&str, &str); 5] = [
    ("content-security-policy", POLICY),
    ("cache-control", "no-store"),
    ("x-content-type-options", "nosniff"),
    // With `no-referrer`, browsers would send `Origin: null` with our own forms.
    ("referrer-policy", "same-origin"),
    ("cross-origin-resource-policy", "same-origin"),
];

pub struct Access {
    /// It is kept as a hash because BLAKE3's hashes compare in constant time.
    token: blake3::Hash,
    cookie_key: [u8; 32],
    secure: bool,
}

/// The names and values in an address's query or in a posted form.
type Fields = Vec<(String, String)>;

fn text_of(request: &Request, name: &str) -> Option<String> {
    Some(request.headers().get(name)?.to_str().ok()?.to_owned())
}

/// The host and port that the browser asked for. HTTP/2 has them in the address.
fn authority(request: &Request) -> String {
    let in_address = request.uri().authority().map(ToString::to_string);
    in_address.or_else(|| text_of(request, "host")).unwrap_or_default()
}

/// Cookies ignore ports, so two dashboards on one host need two names.
fn cookie_name(request: &Request) -> String {
    let port = authority(request).rsplit_once(':').and_then(|(_, port)| port.parse::<u16>().ok());
    port.map_or("herd".into(), |port| format!("herd-{port}"))
}

/// `SameSite` is not enough: another port of this host is the same site.
fn is_from_own_page(request: &Request) -> bool {
    if let Some(site) = text_of(request, "sec-fetch-site") {
        return site == "same-origin";
    }
    let origin = text_of(request, "origin").unwrap_or_default();
    origin.split_once("://").is_some_and(|(_, origin)| origin == authority(request))
}

fn only_reads(request: &Request) -> bool {
    matches!(*request.method(), Method::GET | Method::HEAD)
}

/// The query of a request that reads, or the form of one that posts. The request is returned whole.
async fn read_fields(request: Request) -> Result<(Fields, Request), BytesRejection> {
    let parse = |text: &[u8]| form_urlencoded::parse(text).into_owned().collect();
    if only_reads(&request) {
        return Ok((parse(request.uri().query().unwrap_or_default().as_bytes()), request));
    }
    let kind = text_of(&request, "content-type").unwrap_or_default();
    if !kind.starts_with("application/x-www-form-urlencoded") {
        return Ok((Fields::new(), request));
    }
    let (head, body) = request.into_parts();
    let form = Bytes::from_request(Request::new(body), &()).await?;
    Ok((parse(&form), Request::from_parts(head, form.into())))
}

fn take_field(fields: &mut Fields, name: &str) -> Option<String> {
    fields.extract_if(.., |(found, _)| found == name).last().map(|(_, value)| value)
}

/// Browsers read `//host` and `/\host` as other sites, and drop tabs and newlines first.
fn on_this_site(address: &str) -> &str {
    let is_path = address.starts_with('/') && !address.starts_with("//");
    let is_plain = address.bytes().all(|byte| byte.is_ascii_graphic() && byte != b'\\');
    if is_path && is_plain { address } else { "/" }
}

fn ask_for_token(next: &str, was_wrong: bool) -> Response {
    let headers = [(header::CONTENT_SECURITY_POLICY, SIGN_IN_POLICY), (header::WWW_AUTHENTICATE, "Bearer")];
    (StatusCode::UNAUTHORIZED, headers, layout::sign_in(next, was_wrong)).into_response()
}

impl Access {
    pub fn new(token: &str, secure: bool) -> Access {
        let cookie_key = blake3::derive_key("herd dashboard session 1", token.as_bytes());
        Access { token: blake3::hash(token.as_bytes()), cookie_key, secure }
    }

    fn is_token(&self, given: &str) -> bool {
        !given.trim().is_empty() && blake3::hash(given.trim().as_bytes()) == self.token
    }

    /// Every port of the host is sent the cookie, so it is a signed date and not the token itself.
    fn signature(&self, expiry: u64) -> blake3::Hash {
        blake3::keyed_hash(&self.cookie_key, &expiry.to_le_bytes())
    }

    fn is_session(&self, value: &str) -> bool {
        let Some((expiry, signature)) = value.split_once('.') else { return false };
        let (Ok(expiry), Ok(signature)) = (expiry.parse(), signature.parse::<blake3::Hash>()) else {
            return false;
        };
        signature == self.signature(expiry) && now().as_secs() < expiry
    }

    fn has_session(&self, request: &Request) -> bool {
        let name = cookie_name(request);
        request.headers().get_all(header::COOKIE).iter().any(|line| {
            // Another program's cookie on this host need not be ASCII.
            let line = String::from_utf8_lossy(line.as_bytes());
            let mut cookies = line.split(';').filter_map(|cookie| cookie.trim().split_once('='));
            cookies.any(|(found, value)| found == name && self.is_session(value))
        })
    }

    fn has_bearer(&self, request: &Request) -> bool {
        let given = text_of(request, "authorization").unwrap_or_default();
        given.strip_prefix("Bearer ").is_some_and(|token| self.is_token(token))
    }

    /// Sets the session's cookie and goes on to `next`.
    fn redirect_with_cookie(&self, request: &Request, value: &str, life: Duration, next: &str) -> Response {
        // A proxy may have taken the TLS off. A caller that lies about this only makes its own cookie stricter.
        let is_secure = self.secure
            || text_of(request, "x-forwarded-proto").is_some_and(|scheme| scheme.starts_with("https"))
            || text_of(request, "origin").is_some_and(|origin| origin.starts_with("https:"));
        let secure = if is_secure { "; Secure" } else { "" };
        let name = cookie_name(request);
        let cookie =
            format!("{name}={value}; Max-Age={}; Path=/; HttpOnly; SameSite=Lax{secure}", life.as_secs());
        ([(header::SET_COOKIE, cookie)], Redirect::to(on_this_site(next))).into_response()
    }

    fn sign_in(&self, request: &Request, token: &str, next: &str) -> Response {
        if !self.is_token(token) {
            return ask_for_token(next, true);
        }
        let expiry = (now() + SESSION).as_secs();
        self.redirect_with_cookie(request, &format!("{expiry}.{}", self.signature(expiry)), SESSION, next)
    }

    async fn answer(&self, request: Request, page: Next) -> Response {
        if self.has_bearer(&request) {
            return page.run(request).await;
        }
        if !only_reads(&request) && !is_from_own_page(&request) {
            let refusal =
                "Only the dashboard's own pages may post here. A program sends the token as a bearer.\n";
            return (StatusCode::FORBIDDEN, refusal).into_response();
        }
        if !only_reads(&request) && request.uri().path() == SIGN_OUT {
            return self.redirect_with_cookie(&request, "", Duration::ZERO, "/");
        }
        let (mut fields, request) = match read_fields(request).await {
            Ok(read) => read,
            Err(rejection) => return rejection.into_response(),
        };
        let token = take_field(&mut fields, "token");
        if token.is_none() && self.has_session(&request) {
            return page.run(request).await;
        }
        // A form that was posted too late comes back as a query, which shows it again and does not act on it.
        let next = take_field(&mut fields, "next").unwrap_or_else(|| {
            let fields = Vec::from_iter(fields.iter().map(|(name, value)| (name.as_str(), value.as_str())));
            address(request.uri().path(), &fields)
        });
        match token {
            Some(token) => self.sign_in(&request, &token, &next),
            None => ask_for_token(&next, false),
        }
    }
}

pub async fn guard(State(access): State<Arc<Access>>, request: Request, page: Next) -> Response {
    let mut response = access.answer(request, page).await;
    for (name, value) in USUAL_HEADERS {
        response.headers_mut().entry(name).or_insert(HeaderValue::from_static(value));
    }
    response
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_session_lapses_and_its_date_cannot_be_moved() {
        let access = Access::new("token", false);
        let (past, future) = (now().as_secs() - 1, now().as_secs() + 1000);
        assert!(access.is_session(&format!("{future}.{}", access.signature(future))));
        assert!(!access.is_session(&format!("{past}.{}", access.signature(past))));
        assert!(!access.is_session(&format!("{future}.{}", access.signature(past))));
        assert!(!Access::new("other", false).is_session(&format!("{future}.{}", access.signature(future))));
    }
}
