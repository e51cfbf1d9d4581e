use super::{
    EngineError,
    error::excerpt,
    options::{OWNED_BY_HERD, is_owned_by_herd, names_a_file, same_name},
};
use crate::TimeControl;

// Engines read limits into signed integers, and take one that overflows for no limit at all.
pub(super) const MAX_NODES: u64 = 1_000_000_000_000;
const MAX_DEPTH: u64 = 245;
const MAX_MOVETIME: u64 = 24 * 60 * 60 * 1000;

const MAX_OPTIONS: usize = 64;
const MAX_TEXT: usize = 64;

/// What a job asks of an engine. A search stops at the first limit that it reaches.
#[derive(Clone, Debug, Default)]
pub struct EngineSpec {
    pub name: String,
    pub nodes: Option<u64>,
    pub depth: Option<u32>,
    /// Milliseconds.
    pub movetime: Option<u64>,
    pub tc: Option<TimeControl>,
    pub options: Vec<(String, String)>,
    /// A ladder measures strength in nodes, so its engine must show that it searches as many as it is given.
    pub is_ladder_rung: bool,
    /// Whether `nodes` is there only because no limit was written, so that a limit given later replaces it.
    pub has_default_limit: bool,
}

/// A default that is spelt out makes no other player.
impl PartialEq for EngineSpec {
    fn eq(&self, other: &EngineSpec) -> bool {
        self.name == other.name
            && self.limits().eq(other.limits())
            && self.tc == other.tc
            && self.options == other.options
            && self.is_ladder_rung == other.is_ladder_rung
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Limit {
    Nodes,
    Depth,
    Movetime,
}

impl Limit {
    pub fn name(self) -> &'static str {
        match self {
            Limit::Nodes => "nodes",
            Limit::Depth => "depth",
            Limit::Movetime => "movetime",
        }
    }

    fn most(self) -> u64 {
        match self {
            Limit::Nodes => MAX_NODES,
            Limit::Depth => MAX_DEPTH,
            Limit::Movetime => MAX_MOVETIME,
        }
    }

    /// A search with this limit alone.
    pub fn at(self, value: u64) -> EngineSpec {
        let none = EngineSpec::default();
        match self {
            Limit::Nodes => EngineSpec { nodes: Some(value), ..none },
            Limit::Depth => EngineSpec { depth: Some(value as u32), ..none },
            Limit::Movetime => EngineSpec { movetime: Some(value), ..none },
        }
    }
}

impl EngineSpec {
    /// Refuses what can be refused with no engine at hand.
    pub fn check(&self) -> Result<(), EngineError> {
        let refuse = |cause| EngineError::Spec { engine: excerpt(&self.name), cause };
        check_engine_name(&self.name).map_err(refuse)?;
        self.check_limits().map_err(refuse)?;
        if self.options.len() > MAX_OPTIONS {
            return Err(refuse(format!("it has more than {MAX_OPTIONS} options")));
        }
        for (index, (name, value)) in self.options.iter().enumerate() {
            check_option(name, value, &self.options[..index]).map_err(|cause| EngineError::Option {
                engine: self.name.clone(),
                option: excerpt(name),
                cause,
            })?;
        }
        Ok(())
    }

    pub(super) fn go_command(&self) -> String {
        self.limits()
            .fold("go".into(), |command, (limit, value)| format!("{command} {} {value}", limit.name()))
    }

    /// Each limit that is set, with its value.
    pub(super) fn limits(&self) -> impl Iterator<Item = (Limit, u64)> {
        [
            (Limit::Nodes, self.nodes),
            (Limit::Depth, self.depth.map(u64::from)),
            (Limit::Movetime, self.movetime),
        ]
        .into_iter()
        .filter_map(|(limit, value)| Some((limit, value?)))
    }

    fn check_limits(&self) -> Result<(), String> {
        if self.limits().next().is_none() && self.tc.is_none() {
            return Err("it needs a limit: nodes, depth, movetime or tc".into());
        }
        match self.limits().find(|(limit, value)| !(1..=limit.most()).contains(value)) {
            Some((limit, value)) => {
                Err(format!("{} must be from 1 to {}, not {value}", limit.name(), limit.most()))
            }
            None => Ok(()),
        }
    }
}

pub(super) fn check_engine_name(name: &str) -> Result<(), String> {
    let fits = name.len() <= MAX_TEXT
        && name.starts_with(|c: char| c.is_ascii_alphanumeric())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c));
    fits.then_some(()).ok_or_else(|| {
        format!(
            "an engine's name is a word such as pikafish, never a path: up to {MAX_TEXT} letters, digits, \
             '-', '_' and '.'"
        )
    })
}

fn check_option(name: &str, value: &str, earlier: &[(String, String)]) -> Result<(), String> {
    for text in [name, value] {
        let printable = text.bytes().all(|byte| matches!(byte, b' '..=b'~'));
        if !printable || text.trim().is_empty() || text.len() > MAX_TEXT {
            return Err(format!("a name or a value is 1 to {MAX_TEXT} printable ASCII characters"));
        }
        if text.split_whitespace().any(|word| same_name(word, "name") || same_name(word, "value")) {
            return Err("the words `name` and `value` belong to UCI".into());
        }
    }
    if names_a_file(name) || value.contains(['/', '\\']) {
        Err("a job cannot name files: set it in the worker's --engines file".into())
    } else if is_owned_by_herd(name) {
        Err(OWNED_BY_HERD.into())
    } else if earlier.iter().any(|(other, _)| same_name(name, other)) {
        Err("it is set twice".into())
    } else {
        Ok(())
    }
}
