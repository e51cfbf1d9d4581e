//! A player as users write it: `KIND[:NAME][,KEY=VALUE]...`.

use std::{fmt, ops::RangeInclusive, str::FromStr, time::Duration};

use herd_checkpoint::Precision;

use crate::{Sampling, Search, TimeControl, TimeLimit, engine::EngineSpec};

const DEFAULT_DEPTH: u8 = 3;
const DEFAULT_NODES: u64 = 10_000;
const MOVETIMES: RangeInclusive<u64> = 1..=3_600_000;
const MAX_LENGTH: usize = 4096;

#[derive(Clone, Debug, PartialEq)]
pub enum PlayerSpec {
    Random,
    Greedy,
    AlphaBeta { depth: u8, tc: Option<TimeControl> },
    Model(ModelSpec),
    Engine(EngineSpec),
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct ModelSpec {
    /// `NAME`, `NAME@TAG` or a path.
    pub model: String,
    pub sampling: Sampling,
    pub search: Option<Search>,
    /// [`Evaluator::material_share`](crate::Evaluator::material_share) when left out.
    pub material: Option<f32>,
    /// With no other limit on its search, the model searches for as long as this allows.
    pub time: Option<TimeLimit>,
    /// The fastest that the device has, when left out.
    pub precision: Option<Precision>,
}

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct SpecError(pub(crate) String);

impl PlayerSpec {
    /// Whether it plays the same game every time from the same opening.
    pub fn is_deterministic(&self) -> bool {
        match self {
            PlayerSpec::Random | PlayerSpec::Greedy | PlayerSpec::AlphaBeta { .. } => false,
            PlayerSpec::Model(model) => model.sampling.is_deterministic() && model.time.is_none(),
            // Engines weaken themselves by making random errors.
            PlayerSpec::Engine(engine) => {
                let weakens = |name: &str| {
                    ["Skill Level", "UCI_LimitStrength"].iter().any(|known| known.eq_ignore_ascii_case(name))
                };
                engine.movetime.is_none()
                    && engine.tc.is_none()
                    && !engine.options.iter().any(|(name, _)| weakens(name))
            }
        }
    }

    pub fn time_control(&self) -> Option<TimeControl> {
        self.player().time_limit()?.clock()
    }

    /// Puts it on a clock, unless it has a time limit of its own or takes no time.
    pub fn on_clock(mut self, control: TimeControl) -> PlayerSpec {
        match &mut self {
            PlayerSpec::AlphaBeta { tc, .. } => _ = tc.get_or_insert(control),
            PlayerSpec::Model(model) => _ = model.time.get_or_insert(TimeLimit::Clock(control)),
            PlayerSpec::Engine(engine) if engine.movetime.is_none() => {
                engine.tc.get_or_insert(control);
                engine.nodes.take_if(|_| std::mem::take(&mut engine.has_default_limit));
            }
            _ => {}
        }
        self
    }

    fn set(&mut self, key: &str, value: &str) -> Result<(), SpecError> {
        match (&mut *self, key) {
            (PlayerSpec::AlphaBeta { depth, .. }, "depth") => *depth = number(key, value, 1..=8)?,
            (PlayerSpec::AlphaBeta { tc, .. } | PlayerSpec::Engine(EngineSpec { tc, .. }), "tc") => {
                *tc = Some(value.parse()?)
            }
            (PlayerSpec::Model(model), "tc") => model.time = Some(TimeLimit::Clock(value.parse()?)),
            (PlayerSpec::Model(model), "movetime") => {
                model.time = Some(TimeLimit::PerMove(Duration::from_millis(number(key, value, MOVETIMES)?)))
            }
            (PlayerSpec::Model(model), "temperature") => {
                model.sampling.temperature = Some(number(key, value, 0.0..=100.0)?)
            }
            (PlayerSpec::Model(model), "top-k") => {
                model.sampling.top_k = Some(number(key, value, 1..=10_000)?)
            }
            (PlayerSpec::Model(model), "rank") => model.sampling.rank = Some(number(key, value, 1..=256)?),
            (PlayerSpec::Model(model), "lookahead") => {
                model.search = (number(key, value, 0..=1)? == 1).then_some(Search::Lookahead)
            }
            (PlayerSpec::Model(model), "sims") => {
                model.search = Some(Search::Simulations(number(key, value, 1..=Search::MOST_SIMULATIONS)?))
            }
            (PlayerSpec::Model(model), "material") => model.material = Some(number(key, value, 0.0..=1.0)?),
            (PlayerSpec::Model(model), "precision") => {
                model.precision = Some(value.parse().map_err(refusal)?)
            }
            (PlayerSpec::Engine(engine), "nodes") => {
                engine.nodes = Some(number(key, value, 1..=1_000_000_000_000)?)
            }
            (PlayerSpec::Engine(engine), "depth") => engine.depth = Some(number(key, value, 1..=240)?),
            (PlayerSpec::Engine(engine), "movetime") => {
                engine.movetime = Some(number(key, value, MOVETIMES)?)
            }
            (PlayerSpec::Engine(engine), _) if key.starts_with("option.") => {
                engine.options.push((key["option.".len()..].to_owned(), value.to_owned()));
            }
            (player, _) => {
                let known = match player {
                    PlayerSpec::Random | PlayerSpec::Greedy => "no settings",
                    PlayerSpec::AlphaBeta { .. } => "depth and tc",
                    PlayerSpec::Model(_) => {
                        "temperature, top-k, rank, lookahead, sims, material, movetime, tc and precision"
                    }
                    PlayerSpec::Engine(_) => "nodes, depth, movetime, tc and option.NAME",
                };
                return Err(SpecError(format!("unknown setting {key:?}: this player takes {known}")));
            }
        }
        Ok(())
    }
}

fn refusal(cause: impl ToString) -> SpecError {
    SpecError(cause.to_string())
}

fn number<T: FromStr + PartialOrd + fmt::Display>(
    key: &str,
    value: &str,
    range: RangeInclusive<T>,
) -> Result<T, SpecError> {
    (value.parse().ok().filter(|number| range.contains(number))).ok_or_else(|| {
        SpecError(format!("{key} is {value:?}, not a number from {} to {}", range.start(), range.end()))
    })
}

impl FromStr for PlayerSpec {
    type Err = SpecError;

    fn from_str(text: &str) -> Result<Self, SpecError> {
        if text.len() > MAX_LENGTH || text.contains(char::is_control) {
            return Err(SpecError(format!("a player is one line of at most {MAX_LENGTH} bytes")));
        }
        let (kind, rest) = text.split_once([':', ',']).unwrap_or((text, ""));
        let mut fields = rest.split(',').map(str::trim).filter(|field| !field.is_empty());
        let mut name =
            || fields.next().map(str::to_owned).ok_or_else(|| SpecError(format!("write {kind}:NAME")));
        let mut player = match kind.trim() {
            "random" => PlayerSpec::Random,
            "greedy" => PlayerSpec::Greedy,
            "alphabeta" => PlayerSpec::AlphaBeta { depth: DEFAULT_DEPTH, tc: None },
            "model" => PlayerSpec::Model(ModelSpec { model: name()?, ..ModelSpec::default() }),
            "engine" => PlayerSpec::Engine(EngineSpec { name: name()?, ..EngineSpec::default() }),
            _ => {
                return Err(SpecError(format!(
                    "unknown player {kind:?}: write random, greedy, alphabeta, model:{kind} or engine:{kind}"
                )));
            }
        };
        let mut keys = Vec::new();
        for field in fields {
            let (key, value) =
                field.split_once('=').ok_or_else(|| SpecError(format!("write {field:?} as KEY=VALUE")))?;
            if keys.contains(&key.trim()) {
                return Err(SpecError(format!("{key} is set twice")));
            }
            keys.push(key.trim());
            player.set(key.trim(), value.trim())?;
        }
        let other = ["temperature", "top-k", "lookahead", "sims"].into_iter().find(|key| keys.contains(key));
        if let Some(other) = other.filter(|_| keys.contains(&"rank")) {
            return Err(SpecError(format!("rank names one move, so it cannot go with {other}")));
        }
        if keys.contains(&"lookahead") && keys.contains(&"sims") {
            return Err(SpecError("sims does all that lookahead does: give one of them".into()));
        }
        if keys.contains(&"movetime") && keys.contains(&"tc") {
            return Err(SpecError("movetime and tc are both limits on time: give one of them".into()));
        }
        if let PlayerSpec::Engine(engine) = &mut player {
            if (engine.nodes, engine.depth, engine.movetime, engine.tc) == (None, None, None, None) {
                engine.has_default_limit = true;
                engine.nodes = Some(DEFAULT_NODES);
            }
            // Without this, an engine takes the rating and plays at full strength.
            let has = |wanted: &str| engine.options.iter().any(|(name, _)| name.eq_ignore_ascii_case(wanted));
            if has("UCI_Elo") && !has("UCI_LimitStrength") {
                engine.options.push(("UCI_LimitStrength".into(), "true".into()));
            }
            engine.check().map_err(refusal)?;
        }
        Ok(player)
    }
}

/// With defaults spelt out. It parses back to the same player.
impl fmt::Display for PlayerSpec {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        fn setting(f: &mut fmt::Formatter, key: &str, value: Option<impl fmt::Display>) -> fmt::Result {
            value.map_or(Ok(()), |value| write!(f, ",{key}={value}"))
        }
        match self {
            PlayerSpec::Random => f.write_str("random"),
            PlayerSpec::Greedy => f.write_str("greedy"),
            PlayerSpec::AlphaBeta { depth, tc } => {
                write!(f, "alphabeta:depth={depth}")?;
                setting(f, "tc", *tc)
            }
            PlayerSpec::Model(model) => {
                write!(f, "model:{}", model.model)?;
                setting(f, "temperature", model.sampling.temperature)?;
                setting(f, "top-k", model.sampling.top_k)?;
                setting(f, "rank", model.sampling.rank)?;
                match model.search {
                    Some(Search::Lookahead) => f.write_str(",lookahead=1")?,
                    Some(Search::Simulations(count)) => write!(f, ",sims={count}")?,
                    Some(Search::Open) | None => {}
                }
                setting(f, "material", model.material)?;
                match model.time {
                    Some(TimeLimit::PerMove(time)) => write!(f, ",movetime={}", time.as_millis())?,
                    Some(TimeLimit::Clock(control)) => write!(f, ",tc={control}")?,
                    None => {}
                }
                setting(f, "precision", model.precision)
            }
            PlayerSpec::Engine(engine) => {
                write!(f, "engine:{}", engine.name)?;
                setting(f, "nodes", engine.nodes)?;
                setting(f, "depth", engine.depth)?;
                setting(f, "movetime", engine.movetime)?;
                setting(f, "tc", engine.tc)?;
                engine.options.iter().try_for_each(|(key, value)| write!(f, ",option.{key}={value}"))
            }
        }
    }
}
