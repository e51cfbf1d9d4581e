//! Chess, on `cozy-chess`. Castling is the king's two-square move, as in UCI.

mod fen;

/// For features that need the board's attack maps.
pub use cozy_chess as bitboards;
use cozy_chess::{BitBoard, Color, File, GameStatus, PieceMoves};
pub use cozy_chess::{Piece as Kind, Square};

use crate::{Ending, Game, History, Move, MoveList, Side, Verdict};

const VALUES: [i32; 6] = [100, 310, 325, 500, 950, 0];

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Position {
    board: cozy_chess::Board,
    /// The half-move clock. The board's own stops at 100, but recorded games play on past that.
    clock: u16,
}

impl Position {
    pub fn start() -> Position {
        Position { board: cozy_chess::Board::default(), clock: 0 }
    }

    pub fn bitboards(&self) -> &cozy_chess::Board {
        &self.board
    }

    pub fn kind_on(&self, square: u8) -> Option<Kind> {
        self.board.piece_on(Square::index(square.into()))
    }

    /// Where the side to move has pieces of this kind.
    pub fn squares_of(&self, kind: Kind) -> impl Iterator<Item = u8> + use<> {
        self.board.colored_pieces(self.board.side_to_move(), kind).iter().map(|square| square as u8)
    }

    /// The move between two squares below 64. Says nothing of legality.
    pub fn candidate(from: u8, to: u8, promotion: Option<Kind>) -> Move {
        Move::chess(from, to, promotion.map_or(0, |kind| kind as u8))
    }

    /// The position after a passed turn, as analysts write one. None in check.
    pub fn passed(&self) -> Option<Position> {
        self.board.null_move().map(|board| Position { board, clock: self.clock.saturating_add(1) })
    }

    /// What the move promotes to.
    pub fn promotion(legal: Move) -> Option<Kind> {
        Kind::try_index(legal.promotion().into()).filter(|&kind| kind != Kind::Pawn)
    }

    /// `cozy-chess` writes castling as the king taking its own rook.
    fn export(&self, inner: cozy_chess::Move) -> Move {
        let mut to = inner.to;
        if self.board.colors(self.board.side_to_move()).has(to) {
            to = Square::new(if to > inner.from { File::G } else { File::C }, to.rank());
        }
        Position::candidate(inner.from as u8, to as u8, inner.promotion)
    }

    fn import(&self, outer: Move) -> cozy_chess::Move {
        let (from, mut to) = (Square::index(outer.from().into()), Square::index(outer.to().into()));
        if from == self.board.king(self.board.side_to_move()) && outer.from().abs_diff(outer.to()) == 2 {
            to = Square::new(if to > from { File::H } else { File::A }, to.rank());
        }
        cozy_chess::Move { from, to, promotion: Position::promotion(outer) }
    }

    fn each_piece(&self, mut visit: impl FnMut(PieceMoves)) {
        self.board.generate_moves(|moves| {
            visit(moves);
            false
        });
    }

    fn can_capture_en_passant(&self) -> bool {
        let Some(file) = self.board.en_passant() else { return false };
        let us = self.board.side_to_move();
        let target = Square::new(file, cozy_chess::Rank::Sixth.relative_to(us));
        self.board.generate_moves_for(self.board.colored_pieces(us, Kind::Pawn), |moves| moves.to.has(target))
    }

    fn nobody_can_mate(&self) -> bool {
        let bishops = self.board.pieces(Kind::Bishop);
        let others = self.board.occupied() - self.board.pieces(Kind::King) - bishops;
        if others.is_empty() {
            bishops.is_subset(BitBoard::DARK_SQUARES) || bishops.is_subset(BitBoard::LIGHT_SQUARES)
        } else {
            bishops.is_empty() && others.len() == 1 && others == self.board.pieces(Kind::Knight)
        }
    }
}

impl crate::Position for Position {
    fn fen(&self) -> String {
        self.write_fen()
    }

    fn side_to_move(&self) -> Side {
        Side::BOTH[self.board.side_to_move() as usize]
    }

    fn move_number(&self) -> u32 {
        self.board.fullmove_number().into()
    }

    fn key(&self) -> u64 {
        if self.can_capture_en_passant() { self.board.hash() } else { self.board.hash_without_ep() }
    }

    fn in_check(&self) -> bool {
        !self.board.checkers().is_empty()
    }

    fn legal_moves(&self, moves: &mut MoveList) {
        moves.clear();
        self.each_piece(|piece| moves.extend(piece.into_iter().map(|inner| self.export(inner))));
    }

    fn legal_captures(&self, moves: &mut MoveList) {
        self.legal_moves(moves);
        moves.retain(|legal| self.captured_value(*legal) > 0);
    }

    fn keep_possible_checks(&self, moves: &mut MoveList) {
        let king = self.board.king(!self.board.side_to_move());
        let straight = cozy_chess::get_rook_moves(king, self.board.occupied());
        let diagonal = cozy_chess::get_bishop_moves(king, self.board.occupied());
        moves.retain(|legal| {
            let [from, to] = [legal.from(), legal.to()].map(|square| Square::index(square.into()));
            let may_check_by_itself =
                match self.board.piece_on(from).expect("a legal move starts from a piece") {
                    // Promotion and en passant are let through.
                    Kind::Pawn => from.file() != to.file() || legal.promotion() != 0 || diagonal.has(to),
                    Kind::Knight => cozy_chess::get_knight_moves(king).has(to),
                    Kind::Bishop => diagonal.has(to),
                    Kind::Rook => straight.has(to),
                    Kind::Queen => (straight | diagonal).has(to),
                    Kind::King => legal.from().abs_diff(legal.to()) == 2,
                };
            may_check_by_itself || (straight | diagonal).has(from)
        });
    }

    fn count_legal_moves(&self) -> usize {
        let mut count = 0;
        self.each_piece(|piece| count += piece.len());
        count
    }

    fn is_legal(&self, candidate: Move) -> bool {
        candidate.game() == Game::Chess && {
            let inner = self.import(candidate);
            self.board.is_legal(inner) && self.export(inner) == candidate
        }
    }

    fn play_unchecked(&mut self, legal: Move) {
        self.board.play_unchecked(self.import(legal));
        self.clock = if self.board.halfmove_clock() == 0 { 0 } else { self.clock.saturating_add(1) };
    }

    fn mover_value(&self, legal: Move) -> i32 {
        self.kind_on(legal.from()).map_or(0, |kind| VALUES[kind as usize])
    }

    fn captured_value(&self, legal: Move) -> i32 {
        let pawn_changes_file =
            || self.kind_on(legal.from()) == Some(Kind::Pawn) && legal.from() % 8 != legal.to() % 8;
        let captured = self.kind_on(legal.to()).or_else(|| pawn_changes_file().then_some(Kind::Pawn));
        captured.map_or(0, |kind| VALUES[kind as usize])
    }

    fn can_be_retaken(&self, legal: Move) -> bool {
        let [from, to] = [legal.from(), legal.to()].map(|square| Square::index(square.into()));
        let us = self.board.side_to_move();
        let occupied = self.board.occupied() ^ from.bitboard();
        let pieces = |kind| self.board.pieces(kind);
        let attackers = (cozy_chess::get_pawn_attacks(to, us) & pieces(Kind::Pawn))
            | (cozy_chess::get_knight_moves(to) & pieces(Kind::Knight))
            | (cozy_chess::get_bishop_moves(to, occupied) & (pieces(Kind::Bishop) | pieces(Kind::Queen)))
            | (cozy_chess::get_rook_moves(to, occupied) & (pieces(Kind::Rook) | pieces(Kind::Queen)))
            | (cozy_chess::get_king_moves(to) & pieces(Kind::King));
        !attackers.is_disjoint(self.board.colors(!us))
    }

    fn evaluate(&self) -> i32 {
        let worth = |colour: Color, kind: Kind, square: Square| {
            let (file, rank) = (square.file() as i32, square.rank().relative_to(colour) as i32);
            let central = file.min(7 - file) + rank.min(7 - rank);
            VALUES[kind as usize]
                + match kind {
                    Kind::Pawn => rank * rank * 2,
                    Kind::Knight | Kind::Bishop => central * 5,
                    Kind::Rook | Kind::Queen => central,
                    Kind::King => 0,
                }
        };
        let total = |colour: Color| -> i32 {
            let pieces =
                |kind| self.board.colored_pieces(colour, kind).iter().map(move |at| worth(colour, kind, at));
            Kind::ALL.into_iter().flat_map(pieces).sum()
        };
        total(self.board.side_to_move()) - total(!self.board.side_to_move())
    }

    fn verdict_without_moves(&self) -> Verdict {
        match self.board.status() {
            GameStatus::Won => Verdict::loss_for(self.side_to_move(), Ending::Checkmate),
            _ => Verdict::draw(Ending::Stalemate),
        }
    }

    fn verdict_by_rule(&self, history: &History) -> Option<Verdict> {
        let clock = self.board.halfmove_clock();
        if self.nobody_can_mate() {
            Some(Verdict::draw(Ending::InsufficientMaterial))
        } else if history.third_occurrence(clock.into()).is_some() {
            Some(Verdict::draw(Ending::Repetition))
        } else {
            (clock >= 100).then(|| Verdict::draw(Ending::FiftyMoves))
        }
    }
}
