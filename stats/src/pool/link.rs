//! An encounter as an edge in the graph of players.

use super::Encounter;
use crate::book::Book;

#[derive(Clone, Copy)]
pub(super) struct Link<'a> {
    pub a: usize,
    pub b: usize,
    pub pairs: f64,
    /// The number of pairs or, if they recur, of openings.
    pub independent_pairs: f64,
    /// The share of the points that `a` took.
    pub score: f64,
    /// From the score to the two ends of its 95% interval.
    pub score_errors: [f64; 2],
    pub book: Option<&'a Book>,
}

impl<'a> Link<'a> {
    /// `None` for an encounter that says nothing about two of the players.
    pub fn new(&Encounter { a, b, pairs }: &Encounter<'a>, players: usize) -> Option<Self> {
        let evidence = pairs.evidence().filter(|_| a != b && a.max(b) < players)?;
        let interval = evidence.interval();
        Some(Self {
            a,
            b,
            pairs: evidence.observed.pairs,
            independent_pairs: evidence.independent.size,
            score: evidence.observed.mean(),
            score_errors: [interval.low - interval.mean, interval.high - interval.mean],
            book: pairs.book(),
        })
    }

    /// The same link had every game gone the other way.
    pub fn reversed(self) -> Self {
        Self { a: self.b, b: self.a, ..self }
    }

    /// The player who took every point, if one did.
    pub fn sweeper(&self) -> Option<usize> {
        (self.score == 1.0).then_some(self.a).or((self.score == 0.0).then_some(self.b))
    }
}

/// Who is joined to whom by a chain of players, each of whom took points from the next. Such a chain
/// limits how much weaker its first player can be than its last.
pub(super) struct Chains(Vec<Vec<bool>>);

impl Chains {
    pub fn new(players: usize, links: &[Link]) -> Self {
        let mut scored_against = vec![Vec::new(); players];
        for link in links {
            for (player, opponent) in [(link.a, link.b), (link.b, link.a)] {
                if link.sweeper() != Some(opponent) {
                    scored_against[player].push(opponent);
                }
            }
        }
        let reached_from = |start: usize| {
            let (mut reached, mut frontier) = (vec![false; players], vec![start]);
            while let Some(player) = frontier.pop() {
                if !std::mem::replace(&mut reached[player], true) {
                    frontier.extend(&scored_against[player]);
                }
            }
            reached
        };
        Self((0..players).map(reached_from).collect())
    }

    pub fn lead(&self, from: usize, to: usize) -> bool {
        self.0[from][to]
    }

    /// Whether the two are a finite distance apart.
    pub fn same_group(&self, a: usize, b: usize) -> bool {
        self.lead(a, b) && self.lead(b, a)
    }

    /// The links that lie on some chain from one player to another.
    pub fn links_between<'a>(&self, links: &[Link<'a>], from: usize, to: usize) -> Vec<Link<'a>> {
        let on_the_way = |player: usize| self.lead(from, player) && self.lead(player, to);
        links.iter().filter(|link| on_the_way(link.a) && on_the_way(link.b)).copied().collect()
    }
}
