//! The small parts that pages are made of.

use herd_jobs::Tally;
use maud::{Markup, Render, html};
use url::form_urlencoded;

use crate::numbers::{Elo, capitalised, count};

pub const ROWS_A_PAGE: usize = 25;

/// A path with a query, which leaves out the fields that are empty.
pub fn address(path: &str, fields: &[(&str, &str)]) -> String {
    let given = fields.iter().filter(|(_, value)| !value.is_empty());
    let query = form_urlencoded::Serializer::new(String::new()).extend_pairs(given).finish();
    if query.is_empty() { path.to_owned() } else { format!("{path}?{query}") }
}

pub fn card(title: &str, contents: Markup) -> Markup {
    html! { section.card { h2 { (title) } (contents) } }
}

pub fn tile(label: &str, value: impl Render, remark: impl Render) -> Markup {
    html! { div.tile { span { (label) } strong { (value) } small { (remark) } } }
}

/// A small rounded label, whose colour `kind` picks.
pub fn pill(kind: &str, text: &str) -> Markup {
    html! { span class={ "pill " (kind) } { (text) } }
}

/// A message that was written for a terminal, where commands stand between backticks.
pub fn message(text: &str) -> Markup {
    // Any other first word may be a name, whose case matters.
    let starts_plainly =
        ["an ", "games ", "job ", "no ", "the ", "there "].iter().any(|word| text.starts_with(word));
    let text = if starts_plainly { capitalised(text) } else { text.to_owned() };
    html! {
        @for (place, part) in text.split('`').enumerate() {
            @if place % 2 == 1 { code { (part) } } @else { (part) }
        }
    }
}

/// What stands in the place of an empty list or chart.
pub fn placeholder(contents: Markup) -> Markup {
    html! { p.empty { (contents) } }
}

/// In a heading, `>` marks a column of numbers and `~` one that a phone leaves out.
pub fn table(headings: &[&str], rows: impl IntoIterator<Item = Vec<Markup>>) -> Markup {
    let class = |heading: &str| match (heading.contains('>'), heading.contains('~')) {
        (true, true) => Some("number wide"),
        (true, false) => Some("number"),
        (false, true) => Some("wide"),
        (false, false) => None,
    };
    html! {
        div.scroll { table {
            thead { tr {
                @for heading in headings { th class=[class(heading)] { (heading.trim_start_matches(['>', '~'])) } }
            } }
            tbody { @for row in rows { tr {
                @for (cell, heading) in row.iter().zip(headings) { td class=[class(heading)] { (cell) } }
            } } }
        } }
    }
}

pub fn facts<'a>(lines: impl IntoIterator<Item = (&'a str, String)>) -> Markup {
    html! { dl.facts { @for (label, text) in lines { dt { (label) } dd { (text) } } } }
}

/// Each choice is a value and its text.
pub fn options<'a>(choices: impl IntoIterator<Item = (&'a str, &'a str)>, chosen: &str) -> Markup {
    html! { @for (value, text) in choices { option value=(value) selected[value == chosen] { (text) } } }
}

pub fn elo(elo: Elo) -> Markup {
    html! { (elo.headline()) @if let Some(interval) = elo.interval() { small { (interval) } } }
}

/// Wins, draws and losses side by side.
pub fn tally_bar(tally: Tally) -> Markup {
    let share = |games: u64| format!("{:.2}%", 100.0 * games as f64 / tally.games().max(1) as f64);
    let words =
        format!("{} won, {} drawn, {} lost", count(tally.wins), count(tally.draws), count(tally.losses));
    html! {
        svg.bar role="img" {
            title { (words) }
            rect.won width=(share(tally.wins)) height="100%" {}
            rect.drawn x=(share(tally.wins)) width=(share(tally.draws)) height="100%" {}
            rect.lost x=(share(tally.wins + tally.draws)) width=(share(tally.losses)) height="100%" {}
        }
    }
}

/// One page of a list whose newest rows come first.
pub struct Paging {
    /// Pages count from 1.
    page: usize,
    pages: usize,
}

impl Paging {
    pub fn new(asked: Option<usize>, rows: usize) -> Paging {
        let pages = rows.div_ceil(ROWS_A_PAGE).max(1);
        Paging { page: asked.unwrap_or(1).clamp(1, pages), pages }
    }

    pub fn of<T>(&self, rows: impl Iterator<Item = T>) -> impl Iterator<Item = T> {
        rows.skip((self.page - 1) * ROWS_A_PAGE).take(ROWS_A_PAGE)
    }

    pub fn links(&self, path: &str, fields: &[(&str, &str)]) -> Markup {
        let to = |page: usize| address(path, &[fields, &[("page", &page.to_string())]].concat());
        html! {
            @if self.pages > 1 {
                nav.pager {
                    @if self.page > 1 { a.button href=(to(self.page - 1)) { "Newer" } }
                    span { "Page " (self.page) " of " (self.pages) }
                    @if self.page < self.pages { a.button href=(to(self.page + 1)) { "Older" } }
                }
            }
        }
    }
}
