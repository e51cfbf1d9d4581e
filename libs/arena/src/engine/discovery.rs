//! Learns what an engine is by running it: its options, files, games and rank numbering.

use std::path::{Path, PathBuf};

use herd_rules::{Board, Game, Position};

use super::{
    EngineError, EngineSpec, Offer,
    config::Program,
    files::{HashedFile, named_by},
    notation::Notation,
    options::{Declaration, Kind, LOG, NETWORK, Setting, VARIANT, WEIGHTS, same_name},
    profile::Profile,
    session::{Greeting, Session},
};

const GAMES: [Game; 2] = [Game::Xiangqi, Game::Chess];
const MAX_PROOF_PLIES: usize = 12;
const LIMIT_STRENGTH: &str = "UCI_LimitStrength";
/// What Stockfish and Fairy-Stockfish say in a search that uses no network.
const WITHOUT_NETWORK: &str = "info string classical evaluation";
/// lc0's default, with which it loads the newest network that it finds.
const ANY_WEIGHTS: &str = "<autodiscover>";

/// What one run of an engine has shown.
struct Proof {
    profile: Profile,
    /// As the identity words it.
    network: Option<String>,
    /// Those besides the program and the network.
    other_files: Vec<HashedFile>,
}

impl Proof {
    fn touched_files(&self) -> Vec<PathBuf> {
        self.other_files.iter().filter(|file| file.was_touched()).map(|file| file.path.clone()).collect()
    }
}

pub(super) async fn prove(program: Program) -> Result<(Profile, Offer), EngineError> {
    let mut proof = run(&program).await?;
    // A file that is written during a run may be weights that were just replaced. If it happens again, it is a log.
    let touched = proof.touched_files();
    if !touched.is_empty() {
        proof = run(&program).await?;
        proof.other_files.retain(|file| !(touched.contains(&file.path) && file.was_touched()));
    }
    let offer = Offer {
        name: program.name,
        games: proof.profile.notations.iter().map(|notation| notation.game()).collect(),
        identity: identity(&proof),
    };
    proof.profile.files.append(&mut proof.other_files);
    Ok((proof.profile, offer))
}

async fn run(program: &Program) -> Result<Proof, EngineError> {
    // They are hashed first, because the engine may load them as it starts.
    let mut other_files = Vec::new();
    for path in program.files() {
        other_files.push(hash(program, path).await?);
    }
    let (mut session, greeting) = Session::start(program).await?;
    let proof = examine(program, greeting, other_files, &mut session).await;
    session.stop().await;
    proof
}

async fn hash(program: &Program, path: PathBuf) -> Result<HashedFile, EngineError> {
    HashedFile::read(path.clone())
        .await
        .map_err(|cause| program.unusable(format!("its file {path:?}: {cause}")))
}

async fn examine(
    program: &Program,
    Greeting { id, options: declared }: Greeting,
    other_files: Vec<HashedFile>,
    session: &mut Session,
) -> Result<Proof, EngineError> {
    let has = |wanted| program.entry.options().any(|(name, _)| same_name(name, wanted));
    // Without this, an engine takes the rating and plays at full strength.
    let implied = (has("UCI_Elo") && !has(LIMIT_STRENGTH) && declared.get(LIMIT_STRENGTH).is_some())
        .then(|| (LIMIT_STRENGTH, "true".to_owned()));
    let configured = program.entry.options().chain(implied).map(|(name, value)| {
        declared
            .require(name)
            .and_then(|option| option.set(&value))
            .map_err(|cause| program.bad_option(name, cause))
    });
    let fixed = configured.collect::<Result<Vec<_>, _>>()?;
    let files = vec![hash(program, program.path.clone()).await?];
    let profile = Profile { program: program.clone(), id, declared, fixed, notations: Vec::new(), files };
    let mut proof = Proof { profile, network: None, other_files };
    let built_in = set_network(&mut proof).await?;
    hash_files_of_options(&mut proof).await?;
    let finds_own_weights =
        proof.profile.declared.get(WEIGHTS).is_some_and(|option| option.default == ANY_WEIGHTS);
    if finds_own_weights && proof.network.is_none() && proof.other_files.is_empty() {
        let cause = "it would choose its own weights: name them as `network` in the --engines file";
        return Err(program.unusable(cause.into()));
    }

    let watched = match (watch_each_game(&proof.profile, session).await, built_in) {
        (Err(failure @ EngineError::Failed { .. }), Some(name)) => {
            return Err(program.unusable(format!(
                "if it needs its network, put {name} beside {} or set `network` in the --engines file \
                 ({failure})",
                program.path.display()
            )));
        }
        (watched, _) => watched?,
    };
    proof.profile.notations = watched.iter().map(|play| play.notation).collect();
    let with_network =
        watched.iter().filter(|play| !play.is_without_network).map(|play| play.notation.game());
    match (&with_network.collect::<Vec<_>>()[..], &program.entry.network) {
        ([], Some(path)) => {
            return Err(program.unusable(format!(
                "it plays by its classical evaluation, and ignores its network {path:?}. Fairy-Stockfish loads only \
                 a file whose name begins with the game's, such as xiangqi.nnue"
            )));
        }
        ([], None) => proof.network = None,
        ([game], _) if watched.len() > 1 => {
            proof.network = proof.network.map(|name| format!("{name} for {game} only"))
        }
        _ => {}
    }
    Ok(proof)
}

/// Hashes the network, and has it given to the engine. Returns the name of the default one if there is no such file.
async fn set_network(proof: &mut Proof) -> Result<Option<String>, EngineError> {
    let Profile { program, declared, fixed, files, .. } = &mut proof.profile;
    let name =
        if declared.get(NETWORK).is_none() && declared.get(WEIGHTS).is_some() { WEIGHTS } else { NETWORK };
    let default = declared.get(name).map(|option| option.default.clone());
    let is_configured = fixed.iter().any(|setting| same_name(&setting.name, name));
    let default = default.filter(|default| !is_configured && !default.is_empty() && default != ANY_WEIGHTS);
    let Some(path) = find_network(program, default.as_deref()) else {
        proof.network = default.as_ref().map(|default| format!("{default} (built in)"));
        return Ok(default);
    };
    let text = path.to_str().filter(|text| !text.contains(char::is_control));
    let text = text.ok_or_else(|| program.unusable(format!("UCI cannot carry the path {path:?}")))?;
    let setting = declared.require(name).and_then(|option| option.set(text));
    fixed.insert(0, setting.map_err(|cause| program.bad_option(name, cause))?);
    let network = hash(program, path).await?;
    proof.other_files.retain(|file| file.path != network.path);
    proof.network = Some(network.hash.clone());
    files.push(network);
    Ok(None)
}

/// Looks wherever the engine itself would, so that it loads no network that has not been hashed.
fn find_network(program: &Program, default_name: Option<&str>) -> Option<PathBuf> {
    if let Some(configured) = &program.entry.network {
        return Some(program.folder.join(configured));
    }
    let name = default_name?;
    let behind_links = program.path.canonicalize().ok();
    let folders =
        [program.path.parent(), behind_links.as_deref().and_then(Path::parent), Some(&program.folder)];
    folders.into_iter().flatten().map(|folder| folder.join(name)).find(|path| path.is_file())
}

async fn hash_files_of_options(Proof { profile, other_files, .. }: &mut Proof) -> Result<(), EngineError> {
    let program = &profile.program;
    if program.entry.files.is_some() {
        return Ok(());
    }
    for option in profile.declared.iter().filter(|option| option.kind == Kind::Text && option.name != LOG) {
        let configured = profile.fixed.iter().find(|setting| setting.name == option.name);
        let value = configured.map_or(&option.default, |setting| &setting.value);
        // An option's folder holds tablebases.
        if let Some(path) = named_by(value, &program.folder).filter(|path| path.is_file())
            && !profile.files.iter().chain(&*other_files).any(|file| file.path == path)
        {
            other_files.push(hash(program, path).await?);
        }
    }
    Ok(())
}

fn identity(Proof { profile, network, other_files }: &Proof) -> String {
    let changes_play = |setting: &&Setting| {
        let is_declared_default = |option: &Declaration| option.default == setting.value;
        let is_default = match profile.defaults().find(|default| default.name == setting.name) {
            Some(default) => default == **setting,
            None => profile.declared.get(&setting.name).is_some_and(is_declared_default),
        };
        !is_default && ![NETWORK, WEIGHTS, LOG].iter().any(|name| same_name(name, &setting.name))
    };
    let options = profile.fixed.iter().filter(changes_play);
    let mut options: Vec<_> = options.map(|Setting { name, value }| format!("{name}={value}")).collect();
    options.sort();
    let id = if profile.id.is_empty() { &profile.program.name } else { &profile.id };
    let network = network.iter().map(|name| format!("network {name}"));
    let files = other_files
        .iter()
        .map(|file| format!("{} {}", file.path.file_name().unwrap_or_default().display(), file.hash));
    [id.clone()].into_iter().chain(network).chain(files).chain(options).collect::<Vec<_>>().join(", ")
}

/// How an engine played the opening of one game.
struct Play {
    notation: Notation,
    is_without_network: bool,
}

async fn watch_each_game(profile: &Profile, session: &mut Session) -> Result<Vec<Play>, EngineError> {
    // An engine with a choice of games is tried at each. Any other plays one, and we have to see which.
    let trials: Vec<Vec<Game>> = match profile.declared.get(VARIANT) {
        Some(_) => {
            GAMES.into_iter().filter(|&game| profile.variant(game).is_some()).map(|game| vec![game]).collect()
        }
        None => vec![GAMES.into()],
    };
    if trials.is_empty() {
        return Err(profile.program.unusable(format!("its {VARIANT} has neither xiangqi nor chess")));
    }
    let mut watched = Vec::new();
    for games in trials {
        session.new_game(&profile.settings(games[0], Vec::new())).await?;
        watched.push(watch_play(&profile.program, session, &games).await?);
    }
    Ok(watched)
}

/// Has the engine play itself, until just one notation makes its moves legal.
///
/// One move may not tell: `b2b4` opens both games. Only its own words are sent back to it, because
/// Pikafish exits at a move in the wrong numbering, and Stockfish may crash on a xiangqi position.
async fn watch_play(program: &Program, session: &mut Session, games: &[Game]) -> Result<Play, EngineError> {
    // Any one of them ends the search, so an engine need not know them all.
    let limits = EngineSpec { nodes: Some(1), depth: Some(1), movetime: Some(100), ..EngineSpec::default() };
    let possible = Notation::ALL.into_iter().filter(|notation| games.contains(&notation.game()));
    let mut possible: Vec<_> = possible.map(|notation| (notation, Board::start(notation.game()))).collect();
    let mut played = String::new();
    let mut is_without_network = false;
    for _ in 0..MAX_PROOF_PLIES {
        let moves = if played.is_empty() { "" } else { " moves" };
        let overhear = |line: &str| is_without_network |= line.starts_with(WITHOUT_NETWORK);
        let text =
            session.search(&format!("position startpos{moves}{played}"), &limits, None, overhear).await?;
        played = format!("{played} {text}");
        possible.retain_mut(|(notation, board)| {
            let legal = notation.read_move(&text).filter(|&choice| board.is_legal(choice));
            legal.map(|legal| board.play_unchecked(legal)).is_some()
        });
        match possible[..] {
            [(notation, _)] => return Ok(Play { notation, is_without_network }),
            [] => break,
            _ => {}
        }
    }
    let games: Vec<_> = games.iter().map(|game| game.name()).collect();
    Err(program.unusable(format!(
        "it opens with {:?}, which is not plainly {}",
        played.trim(),
        games.join(" or ")
    )))
}
