"""The rules and the arrays, beside python-chess."""

import random

import chess
import herd
import pytest


def row(move: chess.Move) -> list[int]:
    return [move.from_square, move.to_square, move.promotion or 0]


def test_the_arrays_of_chess_are_those_that_python_chess_gives() -> None:
    rng = random.Random(0)
    boards: list[chess.Board] = []
    games: list[herd.Game] = []
    for _ in range(8):
        board = chess.Board()
        game = herd.Game("chess")
        while game.result is None:
            boards.append(board.copy())
            games.append(game.copy())
            move = rng.choice(game.legal_moves)
            board.push_uci(move)
            game.play(move)
        assert game.result == board.result(claim_draw=True)

    batch = herd.Batch(games)
    assert [array.dtype.name for array in (batch.boards, batch.moves, batch.rows)] == [
        "int8",
        "int16",
        "int32",
    ]
    assert batch.moves[:, 2].any()
    for index, board in enumerate(boards):
        pieces = [board.piece_at(square) for square in chess.SQUARES]
        numbers = [
            piece.piece_type * (1 if piece.color == board.turn else -1) if piece else 0 for piece in pieces
        ]
        assert batch.boards[index].tolist() == numbers
        assert batch.sides[index] == (board.turn == chess.BLACK)
        assert sorted(batch.moves[batch.rows == index].tolist()) == sorted(map(row, board.legal_moves))
        assert batch.history[index, : batch.plies[index]].tolist() == list(map(row, board.move_stack))
        assert (batch.history[index, batch.plies[index] :] == -1).all()


def test_xiangqi_has_its_squares_and_its_referee() -> None:
    game = herd.Game("xiangqi", moves=["h2e2"])
    batch = herd.Batch([game])
    assert batch.boards.shape == (1, 90) and batch.boards[0, 2 * 9 + 4] == -5
    assert batch.moves[game.legal_moves.index("h9g7")].tolist() == [9 * 9 + 7, 7 * 9 + 6, 0]

    checks = herd.Game(fen="4k4/R8/9/9/9/9/9/9/9/3K5 w", moves=["a8a9", "e9e8", "a9a8", "e8e9"] * 2)
    assert (checks.result, checks.ending) == ("0-1", "perpetual-check")


def test_bad_input_is_a_value_error_that_names_the_cause() -> None:
    with pytest.raises(ValueError, match="e2e5 is not legal"):
        herd.Game("chess").play("e2e5")
    with pytest.raises(ValueError, match="bad FEN"):
        herd.Game("chess", fen="8/8")
    with pytest.raises(ValueError, match="both xiangqi and chess"):
        herd.Batch([herd.Game("chess"), herd.Game("xiangqi")])
