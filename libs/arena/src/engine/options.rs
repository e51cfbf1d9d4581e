//! The options that an engine declares, and the values that each takes.

use std::ops::RangeInclusive;

use super::error::listed;

pub(super) const VARIANT: &str = "UCI_Variant";
pub(super) const NETWORK: &str = "EvalFile";
/// lc0's name for the network.
pub(super) const WEIGHTS: &str = "WeightsFile";
pub(super) const LOG: &str = "Debug Log File";
pub(super) const THREADS: &str = "Threads";
pub(super) const HASH: &str = "Hash";

/// Engines ignore case and runs of spaces in names.
pub(super) fn same_name(left: &str, right: &str) -> bool {
    left.split_whitespace().map(str::to_lowercase).eq(right.split_whitespace().map(str::to_lowercase))
}

pub(super) const OWNED_BY_HERD: &str = "Herd sets the variant and the protocol itself";

/// Whether the option changes the game, or how moves are written.
pub(super) fn is_owned_by_herd(name: &str) -> bool {
    [VARIANT, "UCI_Chess960", "Protocol"].iter().any(|owned| same_name(name, owned))
}

pub(super) fn names_a_file(name: &str) -> bool {
    let name = name.to_lowercase().replace("profile", "");
    ["file", "path", "folder", "directory"].iter().any(|word| name.contains(word))
}

/// An option and its value, spelt as the engine spells them.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Setting {
    pub name: String,
    pub value: String,
}

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Kind {
    Check,
    Spin(RangeInclusive<i64>),
    Combo(Vec<String>),
    Button,
    Text,
}

#[derive(Debug, PartialEq, Eq)]
pub(super) struct Declaration {
    pub name: String,
    pub kind: Kind,
    pub default: String,
}

impl Declaration {
    /// Reads `option name Skill Level type spin default 20 min 0 max 20`.
    pub fn parse(line: &str) -> Option<Declaration> {
        let words: Vec<&str> = line.split_whitespace().collect();
        let words = words.strip_prefix(&["option", "name"])?;
        let (name, [_, kind, rest @ ..]) = words.split_at(words.iter().position(|&word| word == "type")?)
        else {
            return None;
        };
        let fields = |key: &'static str| {
            rest.chunk_by(|_, next| !["default", "min", "max", "var"].contains(next))
                .filter_map(move |field| Some(field.strip_prefix(&[key])?.join(" ")))
        };
        let number = |key| fields(key).next()?.parse().ok();
        let kind = match *kind {
            "check" => Kind::Check,
            "spin" => Kind::Spin(number("min").unwrap_or(i64::MIN)..=number("max").unwrap_or(i64::MAX)),
            "combo" => Kind::Combo(fields("var").collect()),
            "button" => Kind::Button,
            _ => Kind::Text,
        };
        let default = fields("default").find(|text| text != "<empty>").unwrap_or_default();
        Some(Declaration { name: name.join(" "), kind, default })
    }

    /// Engines silently ignore a value that they do not take, so it is checked here.
    pub fn set(&self, value: &str) -> Result<Setting, String> {
        let choose = |choices: &[String]| {
            let chosen = choices.iter().find(|choice| same_name(choice, value)).cloned();
            chosen.ok_or_else(|| format!("{value:?} is not one of {}", listed(choices)))
        };
        let value = match &self.kind {
            Kind::Check => choose(&["true".into(), "false".into()])?,
            Kind::Combo(choices) => choose(choices)?,
            Kind::Spin(range) => match value.trim().parse::<i64>() {
                Ok(number) if range.contains(&number) => number.to_string(),
                _ => {
                    return Err(format!(
                        "{value:?} is not a whole number from {} to {}",
                        range.start(),
                        range.end()
                    ));
                }
            },
            Kind::Button => return Err("it is a button, which takes no value".into()),
            Kind::Text => value.to_owned(),
        };
        Ok(Setting { name: self.name.clone(), value })
    }
}

/// Everything that an engine declares in answer to `uci`.
#[derive(Debug, Default)]
pub(super) struct Declarations(Vec<Declaration>);

impl Declarations {
    /// Far above any real engine's count. It bounds what an endless list can cost.
    const MOST: usize = 1024;

    pub fn add(&mut self, declaration: Declaration) {
        if self.0.len() < Self::MOST {
            self.0.push(declaration);
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = &Declaration> {
        self.0.iter()
    }

    pub fn get(&self, name: &str) -> Option<&Declaration> {
        self.0.iter().find(|declared| same_name(&declared.name, name))
    }

    /// Fails with advice on what to write instead.
    pub fn require(&self, name: &str) -> Result<&Declaration, String> {
        self.get(name).ok_or_else(|| {
            let names: Vec<String> = self.0.iter().map(|declared| declared.name.clone()).collect();
            let advice = nearest(name, &names).map(|near| format!("did you mean {near:?}? "));
            format!(
                "there is no such option; {}the engine has {}",
                advice.unwrap_or_default(),
                listed(&names)
            )
        })
    }
}

fn nearest<'a>(wanted: &str, names: &'a [String]) -> Option<&'a String> {
    let likeness = |name: &str| strsim::jaro_winkler(&wanted.to_lowercase(), &name.to_lowercase());
    let scored = names.iter().map(|name| (likeness(name), name));
    scored.filter(|&(score, _)| score > 0.85).max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, name)| name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_combo_takes_its_own_choices_in_any_case() {
        let line = "option name Draw Rule type combo default No Rule var No Rule var RedWins";
        let option = Declaration::parse(line).unwrap();
        assert_eq!((option.name.as_str(), option.default.as_str()), ("Draw Rule", "No Rule"));
        assert_eq!(option.set("redwins").unwrap().value, "RedWins");
        assert_eq!(option.set("No").unwrap_err(), "\"No\" is not one of No Rule, RedWins");
    }
}
