//! The frame around every page.

use maud::{DOCTYPE, Markup, PreEscaped, html};
use serde_json::Value;

use crate::{
    access::SIGN_OUT,
    assets::{PIECES, STYLE},
};

pub type Html = axum::response::Html<String>;

pub const ICON: &str = "data:image/svg+xml,%3Csvg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 32 32'%3E\
    %3Ccircle cx='16' cy='16' r='16' fill='%23c2402a'/%3E%3Cg fill='none' stroke='%23fff' stroke-linecap='round'%3E\
    %3Ccircle cx='16' cy='16' r='12.5'/%3E%3Cpath d='M12 10.5v11m8-11v11M12 16h8' stroke-width='2.6'/%3E\
    %3C/g%3E%3C/svg%3E";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Section {
    Cluster,
    Jobs,
    Models,
    Play,
    None,
}

const MENU: [(Section, &str, &str); 4] = [
    (Section::Cluster, "/", "Cluster"),
    (Section::Jobs, "/jobs", "Jobs"),
    (Section::Models, "/models", "Models"),
    (Section::Play, "/play", "Play"),
];

pub struct Page<'a> {
    title: &'a str,
    section: Section,
    refresh_seconds: Option<u32>,
    board: Option<BoardScript>,
}

/// A script that adds a board to the page, and the JSON that it starts from.
struct BoardScript {
    file: &'static str,
    data: Value,
}

fn document(title: &str, head: Markup, body: Markup) -> Html {
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (title) " · Herd" }
                link rel="icon" href=(ICON);
                (head)
            }
            body { (body) }
        }
    };
    axum::response::Html(page.into_string())
}

fn brand() -> Markup {
    html! { img src=(ICON) alt="" width="26" height="26"; span { "Herd" } }
}

impl<'a> Page<'a> {
    pub fn new(title: &'a str, section: Section) -> Page<'a> {
        Page { title, section, refresh_seconds: None, board: None }
    }

    /// Its parts that have `data-live` are fetched again this often, for as long as the page says so.
    pub fn refreshing(self, refresh_seconds: Option<u32>) -> Page<'a> {
        Page { refresh_seconds, ..self }
    }

    pub fn with_board(self, file: &'static str, data: Value) -> Page<'a> {
        Page { board: Some(BoardScript { file, data }), ..self }
    }

    pub fn render(self, contents: Markup) -> Html {
        let head = html! {
            link rel="stylesheet" href="/assets/style.css";
            script type="module" src="/assets/forms.js" {}
            @if self.refresh_seconds.is_some() { script type="module" src="/assets/live.js" {} }
            @if let Some(script) = &self.board {
                link rel="stylesheet" href="/assets/game/board.css";
                script type="module" src={ "/assets/" (script.file) } {}
            }
        };
        let body = html! {
            header.top {
                nav {
                    a.brand href="/" aria-label="Herd" { (brand()) }
                    @for (section, address, name) in MENU {
                        a href=(address) aria-current=[(section == self.section).then_some("page")] { (name) }
                    }
                    form method="post" action=(SIGN_OUT) { button #sign-out { "Sign out" } }
                }
            }
            main data-refresh=[self.refresh_seconds] data-board=[self.board.as_ref().map(|script| &script.data)] {
                p #offline .notice role="status" hidden { "The cluster is not answering, so this page is out of date." }
                (contents)
            }
            @if self.board.is_some() { (PreEscaped(PIECES)) }
        };
        document(self.title, head, body)
    }
}

/// A page that needs no other file.
pub fn standalone(title: &str, contents: Markup) -> Html {
    let body = html! { header.top { nav { span.brand { (brand()) } } } main { (contents) } };
    document(title, html! { style { (PreEscaped(STYLE)) } }, body)
}

/// The form has no action, so it posts to the page's own address, and the browser keeps the part after `#`.
pub fn sign_in(next: &str, was_wrong: bool) -> Html {
    let form = html! {
        form.card.narrow method="post" {
            h1 { "Sign in" }
            @if was_wrong { p.notice role="alert" { "That is not this cluster's token." } }
            input type="hidden" name="next" value=(next);
            label {
                "Token"
                input type="password" name="token" required autofocus autocomplete="current-password";
                small { "The cluster's " code { "HERD_TOKEN" } ", or else the file " code { "token" } " in its home folder." }
            }
            button.primary { "Sign in" }
        }
    };
    standalone("Sign in", form)
}
