//! Any FEN is refused, or can be played out through the rules, the notations and every family's encoder.

use std::sync::LazyLock;

use herd_checkpoint::{Config, Preset};
use herd_encoding::Bags;
use herd_records::{Format, Record, Writer, read};
use herd_rules::{Board, Game, Move, Position, Referee, Side};
use proptest::{collection::vec, prelude::*, sample::Index, test_runner::RngSeed};

const PLIES: usize = 60;

/// A model of each family, for each game that the family plays.
static CONFIGS: LazyLock<Vec<Config>> = LazyLock::new(|| {
    let mut configs: Vec<Config> = Vec::new();
    for game in [Game::Xiangqi, Game::Chess] {
        for preset in Preset::ALL {
            if !configs.iter().any(|known| known.game == game && known.family == preset.family) {
                configs.extend(Config::new(game, preset.family, preset.shape));
            }
        }
    }
    configs
});

#[derive(Clone, Debug)]
enum Edit {
    Swap(Index, Index),
    /// Within the first or the last rank, which gives the positions of Chess960.
    SwapOnBackRank(bool, Index, Index),
    Put(Index, Index),
    Clear(Index),
}

fn edit() -> impl Strategy<Value = Edit> {
    prop_oneof![
        2 => any::<(Index, Index)>().prop_map(|(one, other)| Edit::Swap(one, other)),
        3 => any::<(bool, Index, Index)>().prop_map(|(top, one, other)| Edit::SwapOnBackRank(top, one, other)),
        1 => any::<(Index, Index)>().prop_map(|(square, piece)| Edit::Put(square, piece)),
        4 => any::<Index>().prop_map(Edit::Clear),
    ]
}

fn edited_placement(board: &Board, edits: &[Edit]) -> String {
    let (files, letters) = match board.game() {
        Game::Xiangqi => (9, &b"PABNCRKpabncrk"[..]),
        Game::Chess => (8, &b"PNBRQKpnbrqk"[..]),
    };
    let fen = board.fen();
    let mut squares = Vec::new();
    for letter in fen.bytes().take_while(|&letter| letter != b' ').filter(|&letter| letter != b'/') {
        match letter {
            b'1'..=b'9' => squares.resize(squares.len() + usize::from(letter - b'0'), b'1'),
            _ => squares.push(letter),
        }
    }
    let count = squares.len();
    for edit in edits {
        match edit {
            Edit::Swap(one, other) => squares.swap(one.index(count), other.index(count)),
            Edit::SwapOnBackRank(top, one, other) => {
                squares[if *top { 0 } else { count - files }..].swap(one.index(files), other.index(files))
            }
            Edit::Put(square, piece) => squares[square.index(count)] = *piece.get(letters),
            Edit::Clear(square) => squares[square.index(count)] = b'1',
        }
    }
    squares.chunks(files).map(String::from_utf8_lossy).collect::<Vec<_>>().join("/")
}

/// Often takes its last move back, so that repetitions are judged too.
fn play(start: Board, choices: &[Index], mut visit: impl FnMut(&Referee)) -> Referee {
    let mut referee = Referee::new(start);
    for choice in choices {
        visit(&referee);
        let legal = referee.legal_moves();
        if legal.is_empty() {
            break;
        }
        let last = referee.moves().iter().nth_back(1).filter(|_| choice.index(100) % 2 == 0);
        let back =
            last.and_then(|last| legal.iter().find(|it| it.from() == last.to() && it.to() == last.from()));
        referee.play(*back.unwrap_or_else(|| choice.get(legal))).unwrap();
    }
    referee
}

/// A position from a game, with a few pieces moved and any other fields.
fn near_legal_fen(game: Game) -> impl Strategy<Value = String> {
    let rights = if game == Game::Chess { "(KQkq|[KQkq]{1,4}|HAha|-) (-|[a-h][36])" } else { "- -" };
    let counts = "(0|[0-9]{1,3}|6553[456]) (1|[0-9]{1,3}|6553[456])";
    let choices = prop_oneof![vec(any::<Index>(), 0..8), vec(any::<Index>(), 0..400)];
    (choices, vec(edit(), 0..14), "[wb]", rights, counts).prop_map(
        move |(choices, edits, side, rights, counts)| {
            let placement = edited_placement(play(Board::start(game), &choices, |_| {}).board(), &edits);
            format!("{placement} {side} {rights} {counts}")
        },
    )
}

fn check_rules(referee: &Referee) {
    let board = referee.board();
    assert_eq!(Board::from_fen(board.game(), &board.fen()).unwrap().fen(), board.fen());
    assert_eq!(board.count_legal_moves(), referee.legal_moves().len());
    assert!(referee.legal_moves().iter().all(|&legal| board.is_legal(legal)), "{}", board.fen());
    assert!(referee.verdict().is_some() || !referee.legal_moves().is_empty());
}

fn check_notations(start: &Board, moves: &[Move]) {
    let formats: &[Format] = match start.game() {
        Game::Xiangqi => &[Format::Iccs, Format::Wxf, Format::Chinese],
        Game::Chess => &[Format::Pgn],
    };
    let record = Record { tags: Vec::new(), start: start.clone(), moves: moves.to_vec(), outcome: None };
    let folder = tempfile::tempdir().unwrap();
    let paths = [folder.path().join("game")];
    for &format in formats {
        let mut writer = Writer::create(&paths[0], format).unwrap();
        writer.write(&record).unwrap();
        writer.finish().unwrap();
        let back: Vec<Record> = read(&paths, None).map(Result::unwrap).collect();
        assert_eq!(back, std::slice::from_ref(&record), "{format}");
    }
}

fn check_encoders(start: &Board, moves: &[Move]) {
    static ENCODINGS: LazyLock<Vec<herd_encoding::Encoding>> =
        LazyLock::new(|| CONFIGS.iter().map(Config::encoding).collect());
    for (config, encoding) in CONFIGS.iter().zip(&*ENCODINGS) {
        if encoding.check_start(start).is_err() {
            continue;
        }
        let mut encoder = encoding.encoder(start.clone(), Side::First);
        let mut tokens = Bags::default();
        let mut choices = Bags::default();
        for (ply, &played) in moves.iter().enumerate() {
            encoder.push_tokens(ply == 0, &mut tokens);
            encoder.push_choices(Referee::new(encoder.board().clone()).legal_moves(), &mut choices);
            encoder.advance(played);
        }
        assert!(tokens.rows.iter().all(|&row| usize::from(row) < config.vocabulary.inputs));
        assert!(choices.rows.iter().all(|&row| usize::from(row) < config.vocabulary.outputs));
    }
}

fn play_out(game: Game, fen: &str, choices: &[Index]) -> Result<(), TestCaseError> {
    // Refusals do not count as cases, so the test fails if nearly every FEN is refused.
    let start = Board::from_fen(game, fen).map_err(|_| TestCaseError::reject("refused"))?;
    let referee = play(start.clone(), choices, check_rules);
    check_notations(&start, referee.moves());
    check_encoders(&start, referee.moves());
    Ok(())
}

fn settings() -> ProptestConfig {
    let usual = ProptestConfig::default();
    ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        max_global_rejects: 20 * usual.cases,
        failure_persistence: None,
        ..usual
    }
}

proptest! {
    #![proptest_config(settings())]

    #[test]
    fn a_near_legal_chess_fen_plays_out(fen in near_legal_fen(Game::Chess), choices in vec(any::<Index>(), PLIES)) {
        play_out(Game::Chess, &fen, &choices)?;
    }

    #[test]
    fn a_near_legal_xiangqi_fen_plays_out(fen in near_legal_fen(Game::Xiangqi), choices in vec(any::<Index>(), PLIES)) {
        play_out(Game::Xiangqi, &fen, &choices)?;
    }

    /// The families that see only moves take no other placement.
    #[test]
    fn the_usual_start_plays_out_with_any_counts(
        game in prop_oneof![Just(Game::Xiangqi), Just(Game::Chess)],
        counts in any::<[u16; 2]>(),
        choices in vec(any::<Index>(), PLIES),
    ) {
        let fen = Board::start(game).fen().replace(" 0 1", &format!(" {} {}", counts[0], counts[1]));
        play_out(game, &fen, &choices)?;
    }

    #[test]
    fn a_fen_with_damaged_text_is_refused_or_plays_out(
        game in prop_oneof![Just(Game::Xiangqi), Just(Game::Chess)],
        damage in vec((any::<Index>(), "[0-9/ KkQqRrPp-]{0,2}|\\PC"), 1..3),
        choices in vec(any::<Index>(), PLIES),
    ) {
        let mut pieces: Vec<String> = Board::start(game).fen().chars().map(String::from).collect();
        for (at, text) in damage {
            *at.get_mut(&mut pieces) = text;
        }
        let fen = pieces.concat();
        if Board::from_fen(game, &fen).is_ok() {
            play_out(game, &fen, &choices)?;
        }
    }
}
