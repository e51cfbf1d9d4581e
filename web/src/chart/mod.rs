//! Line charts as SVG. Places are percentages, so a chart fills any width while its text keeps its size.

mod axis;

use std::fmt::Write;

use axis::Axis;
pub use axis::Scale;
use maud::{Markup, Render, html};

use crate::numbers::Elo;

/// The style sheet has this many colours, so a chart with more series is drawn as several figures.
const MOST_SERIES: usize = 8;
/// A longer series is a bare line.
const MOST_DOTS: usize = 40;

#[derive(Clone, Copy, Default)]
pub struct Point {
    x: f64,
    y: f64,
    interval: Option<(f64, f64)>,
    bound: Option<Bound>,
}

/// Says that a point's `y` is no estimate: the true value lies somewhere beyond it.
#[derive(Clone, Copy)]
enum Bound {
    AtLeast,
    AtMost,
}

impl Point {
    pub fn at(x: f64, y: f64) -> Option<Point> {
        (x.is_finite() && y.is_finite()).then_some(Point { x, y, ..Point::default() })
    }

    pub fn rated(x: f64, elo: Elo) -> Option<Point> {
        let point = Point::at(x, elo.estimate.or(elo.low).or(elo.high)?)?;
        let bound = if elo.low.is_some() { Bound::AtLeast } else { Bound::AtMost };
        Some(Point {
            interval: elo.low.zip(elo.high),
            bound: elo.estimate.is_none().then_some(bound),
            ..point
        })
    }
}

pub struct Series {
    pub name: String,
    /// They run from left to right.
    pub points: Vec<Point>,
}

#[derive(Default)]
pub struct Chart {
    pub x_name: &'static str,
    pub x_scale: Scale,
    pub y_scale: Scale,
    pub series: Vec<Series>,
    /// Heights that get a dashed line, with its label.
    pub levels: Vec<(f64, String)>,
    /// Places along the top that get a pointer, and what they stand for.
    pub marks: Vec<f64>,
    pub mark_name: &'static str,
}

struct Frame {
    x: Axis,
    y: Axis,
}

fn percent(place: f64) -> String {
    format!("{place:.2}%")
}

impl Frame {
    fn left(&self, x: f64) -> String {
        percent(self.x.place(x))
    }

    fn top(&self, y: f64) -> String {
        percent(100.0 - self.y.place(y))
    }

    /// The corners are written in whole ten-thousandths, which print several times faster than fractions.
    fn outline(&self, corners: impl Iterator<Item = (f64, f64)>) -> String {
        let mut text = String::new();
        for (x, y) in corners {
            let (left, top) = (100.0 * self.x.place(x), 100.0 * (100.0 - self.y.place(y)));
            let _ = write!(text, "{},{} ", left as u32, top as u32);
        }
        text
    }

    fn grid(&self) -> Markup {
        html! {
            @for (place, label) in self.y.ticks() {
                @let top = percent(100.0 - place);
                line.grid x2="100%" y1=(top) y2=(top) {}
                text x="-8" y=(top) dy="4" text-anchor="end" { (label) }
            }
            @for (place, label) in self.x.ticks() {
                text x=(percent(place)) y="100%" dy="20" text-anchor="middle" { (label) }
            }
        }
    }

    fn curve(&self, points: &[Point]) -> Markup {
        let intervals = || points.iter().filter_map(|point| Some((point.x, point.interval?)));
        let band = intervals()
            .map(|(x, (low, _))| (x, low))
            .chain(intervals().rev().map(|(x, (_, high))| (x, high)));
        // A line through a bound would show a rise or a fall that nothing has measured.
        let estimates = points.iter().filter(|point| point.bound.is_none());
        html! {
            svg viewBox="0 0 10000 10000" preserveAspectRatio="none" overflow="visible" {
                @if points.len() > MOST_DOTS { polygon points=(self.outline(band)) {} }
                polyline points=(self.outline(estimates.map(|point| (point.x, point.y)))) {}
            }
        }
    }
}

impl Chart {
    fn points(&self) -> impl Iterator<Item = &Point> {
        self.series.iter().flat_map(|series| &series.points)
    }

    pub fn is_empty(&self) -> bool {
        self.points().next().is_none()
    }

    fn frame(&self) -> Frame {
        let bounds = self.points().filter_map(|point| point.interval).flat_map(<[f64; 2]>::from);
        let heights = self.points().map(|point| point.y).chain(self.levels.iter().map(|level| level.0));
        Frame {
            x: Axis::around(
                self.x_scale,
                self.points().map(|point| point.x).chain(self.marks.iter().copied()),
            ),
            y: Axis::around(self.y_scale, heights.chain(bounds)).rounded(),
        }
    }

    /// A dot with its interval, or for a bound an arrow that points to where the value lies.
    fn marker(&self, frame: &Frame, name: &str, point: &Point) -> Markup {
        let left = frame.left(point.x);
        let height = |y| self.y_scale.label(y);
        let place = format!("{name}, {} {}", self.x_name, point.x);
        if let Some(bound) = point.bound {
            let (words, arrow) = match bound {
                Bound::AtLeast => ("at least", "M-5 0h10M0 0v-14m-4 5 4-5 4 5"),
                Bound::AtMost => ("at most", "M-5 0h10M0 0v14m-4-5 4 5 4-5"),
            };
            return html! {
                svg x=(left) y=(frame.top(point.y)) overflow="visible" {
                    path.bound d=(arrow) { title { (place) ": " (words) " " (height(point.y)) } }
                }
            };
        }
        html! {
            @if let Some((low, high)) = point.interval {
                line.whisker x1=(left) x2=(left) y1=(frame.top(low)) y2=(frame.top(high)) {}
            }
            circle cx=(left) cy=(frame.top(point.y)) r="3.5" {
                title {
                    (place) ": " (height(point.y))
                    @if let Some((low, high)) = point.interval { " (" (height(low)) " to " (height(high)) ")" }
                }
            }
        }
    }

    fn legend(&self, series: &[Series]) -> Markup {
        let has_bound = series.iter().flat_map(|series| &series.points).any(|point| point.bound.is_some());
        html! {
            figcaption {
                @if self.series.len() > 1 || has_bound || self.points().any(|point| point.interval.is_some()) {
                    @for (colour, series) in series.iter().enumerate() {
                        span class={ "key colour-" (colour) } { (series.name) }
                    }
                }
                @if !self.marks.is_empty() { span.key.mark { (self.mark_name) } }
                @if has_bound { span { "An arrow is a bound: every game was won, or every game lost." } }
            }
        }
    }

    fn figure(&self, frame: &Frame, series: &[Series]) -> Markup {
        html! {
            figure.chart {
                svg role="img" aria-label={ "A chart by " (self.x_name) } {
                    (frame.grid())
                    text x="50%" y="100%" dy="38" text-anchor="middle" { (self.x_name) }
                    @for (height, label) in &self.levels {
                        line.level x2="100%" y1=(frame.top(*height)) y2=(frame.top(*height)) {}
                        text x="6" y=(frame.top(*height)) dy="-6" { (label) }
                    }
                    @for &x in &self.marks {
                        svg.mark x=(frame.left(x)) overflow="visible" {
                            path d="M-4-12h8L0-4z" { title { (self.mark_name) ", " (self.x_name) " " (x) } }
                        }
                    }
                    @for (colour, Series { name, points }) in series.iter().enumerate() {
                        g class={ "series colour-" (colour) } {
                            (frame.curve(points))
                            @for point in points.iter().filter(|point| points.len() <= MOST_DOTS || point.bound.is_some()) {
                                (self.marker(frame, name, point))
                            }
                        }
                    }
                }
                (self.legend(series))
            }
        }
    }
}

impl Render for Chart {
    fn render(&self) -> Markup {
        let frame = self.frame();
        html! { @for series in self.series.chunks(MOST_SERIES) { (self.figure(&frame, series)) } }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sweep_after_an_estimate_does_not_bend_the_line_down() {
        let estimate = Elo { estimate: Some(605.0), low: Some(500.0), high: Some(700.0) };
        let sweep = Elo { estimate: None, low: Some(166.0), high: None };
        let points = Point::rated(1.0, estimate).into_iter().chain(Point::rated(2.0, sweep)).collect();
        let chart =
            Chart { x_name: "step", series: vec![Series { name: "m".into(), points }], ..Chart::default() };
        let drawn = chart.render().into_string();
        let corners = drawn.split_once("<polyline points=\"").unwrap().1.split_once('"').unwrap().0;
        assert_eq!(corners.split_whitespace().count(), 1);
        assert!(drawn.contains("m, step 2: at least 166"));
    }
}
