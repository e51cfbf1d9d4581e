use crate::{FenError, Game, History, Move, MoveError, MoveList, Position, Side, Verdict, chess, xiangqi};

/// A position of either game.
#[derive(Clone, Debug, PartialEq, Eq)]
#[allow(clippy::large_enum_variant, reason = "a search copies boards, and must not allocate for each")]
pub enum Board {
    Xiangqi(xiangqi::Position),
    Chess(chess::Position),
}

/// Evaluates an expression on the position inside a [`Board`], so that a hot loop chooses the game once.
#[macro_export]
macro_rules! with_position {
    ($board:expr, $position:ident => $body:expr) => {
        match $board {
            $crate::Board::Xiangqi($position) => $body,
            $crate::Board::Chess($position) => $body,
        }
    };
}

impl Board {
    pub fn start(game: Game) -> Board {
        match game {
            Game::Xiangqi => Board::Xiangqi(xiangqi::Position::start()),
            Game::Chess => Board::Chess(chess::Position::start()),
        }
    }

    pub fn from_fen(game: Game, fen: &str) -> Result<Board, FenError> {
        match game {
            Game::Xiangqi => xiangqi::Position::from_fen(fen).map(Board::Xiangqi),
            Game::Chess => chess::Position::from_fen(fen).map(Board::Chess),
        }
    }

    pub fn game(&self) -> Game {
        match self {
            Board::Xiangqi(_) => Game::Xiangqi,
            Board::Chess(_) => Game::Chess,
        }
    }

    /// Whether the pieces and the side to move are as at the start, whatever the counters say.
    pub fn looks_like_start(&self) -> bool {
        self.key() == Board::start(self.game()).key()
    }

    pub fn is_start(&self) -> bool {
        *self == Board::start(self.game())
    }

    /// Reads a move in coordinates and checks that it is legal here.
    pub fn parse_move(&self, text: &str) -> Result<Move, MoveError> {
        let game = self.game();
        let unreadable = || MoveError::Unreadable { text: text.chars().take(24).collect(), game };
        self.check(Move::parse(game, text).ok_or_else(unreadable)?)
    }

    #[inline]
    pub fn check(&self, candidate: Move) -> Result<Move, MoveError> {
        if self.is_legal(candidate) { Ok(candidate) } else { Err(MoveError::Illegal(candidate, self.fen())) }
    }
}

macro_rules! delegate {
    ($(fn $name:ident(&self $(, $argument:ident: $type:ty)*) $(-> $output:ty)?;)*) => {$(
        #[inline]
        fn $name(&self $(, $argument: $type)*) $(-> $output)? {
            with_position!(self, position => position.$name($($argument),*))
        }
    )*};
}

impl Position for Board {
    delegate! {
        fn fen(&self) -> String;
        fn side_to_move(&self) -> Side;
        fn move_number(&self) -> u32;
        fn key(&self) -> u64;
        fn in_check(&self) -> bool;
        fn legal_moves(&self, moves: &mut MoveList);
        fn legal_captures(&self, moves: &mut MoveList);
        fn keep_possible_checks(&self, moves: &mut MoveList);
        fn count_legal_moves(&self) -> usize;
        fn is_legal(&self, candidate: Move) -> bool;
        fn mover_value(&self, legal: Move) -> i32;
        fn captured_value(&self, legal: Move) -> i32;
        fn can_be_retaken(&self, legal: Move) -> bool;
        fn evaluate(&self) -> i32;
        fn verdict_without_moves(&self) -> Verdict;
        fn verdict_by_rule(&self, history: &History) -> Option<Verdict>;
    }

    #[inline]
    fn play_unchecked(&mut self, legal: Move) {
        with_position!(self, position => position.play_unchecked(legal))
    }
}
