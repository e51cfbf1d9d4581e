"""Trains a small convolutional net on recorded games, while Herd rates its checkpoints and promotes the best.

python own_model.py games.pgn      train, publish and rate
python own_model.py --serve        only play its checkpoints, as a worker of the cluster at HERD_CLUSTER
"""

import argparse
import io
from itertools import islice
from pathlib import Path

import herd
import torch
from torch import Tensor, nn
from torch.nn import functional

FAMILY = "small-conv"
# Ranks and files, by the number of squares.
SHAPES = {90: (10, 9), 64: (8, 8)}
# Pieces are numbered from -7 to 7.
KINDS = 7


class Net(nn.Module):  # type: ignore[misc, unused-ignore]
    """Gives each square a vector for moves from it, and one for moves to it. A move's logit is their product."""

    def __init__(self, squares: int, width: int = 32, layers: int = 3) -> None:
        super().__init__()
        self.shape = SHAPES[squares]
        self.pieces = nn.Embedding(2 * KINDS + 1, width)
        self.places = nn.Parameter(torch.randn(squares, width))
        self.layers = nn.ModuleList(nn.Conv2d(width, width, 3, padding=1) for _ in range(layers))
        self.origins = nn.Linear(width, width // 2)
        self.destinations = nn.Linear(width, width // 2)
        self.promotions = nn.Parameter(torch.zeros(KINDS))
        self.value = nn.Linear(width, 1)

    def forward(self, batch: herd.Batch) -> tuple[Tensor, Tensor]:
        boards = torch.from_numpy(batch.boards).long()
        moves = torch.from_numpy(batch.moves).long()
        rows = torch.from_numpy(batch.rows).long()
        positions, squares = boards.shape

        # Black sees the board turned round, so that the net always plays upwards.
        is_black = torch.from_numpy(batch.sides).bool()[:, None]
        boards = torch.where(is_black, boards.flip(1), boards)
        ends = torch.where(is_black[rows], squares - 1 - moves[:, :2], moves[:, :2]) + squares * rows[:, None]

        planes = (
            (self.pieces(boards + KINDS) + self.places).view(positions, *self.shape, -1).permute(0, 3, 1, 2)
        )
        for layer in self.layers:
            planes = planes + functional.relu(layer(planes))
        features = planes.permute(0, 2, 3, 1).reshape(positions * squares, -1)
        origins = self.origins(features).index_select(0, ends[:, 0])
        destinations = self.destinations(features).index_select(0, ends[:, 1])
        logits = (origins * destinations).mean(1) + self.promotions[moves[:, 2]]
        return logits, self.value(planes.mean((2, 3)))[:, 0].tanh()


def load(path: Path) -> herd.Policy:
    weights = torch.load(path, weights_only=True)
    net = Net(len(weights["places"]))
    net.load_state_dict(weights)
    net.eval().requires_grad_(False)
    return net


def loss_of(net: Net, batch: herd.TrainingBatch) -> Tensor:
    logits, values = net(batch)
    # Each position's logits go in a row of their own, so that the softmax is over its legal moves.
    rows = torch.from_numpy(batch.rows).long()
    starts = torch.from_numpy(batch.starts).long()
    columns = torch.arange(len(rows)) - starts[rows]
    table = torch.full((len(batch), int(columns.max()) + 1), -torch.inf).index_put((rows, columns), logits)
    policy_loss = functional.cross_entropy(table, torch.from_numpy(batch.played) - starts)
    results = torch.from_numpy(batch.results)
    value_loss = ((values - results.nan_to_num()).square() * ~results.isnan()).mean()
    return policy_loss + 0.25 * value_loss


def train(options: argparse.Namespace) -> None:
    batches = herd.batches(options.data, 256, epochs=None, seed=0)
    first = next(batches)
    torch.manual_seed(0)
    net = Net(first.boards.shape[1])
    optimiser = torch.optim.AdamW(net.parameters(), lr=3e-3)

    def publish(step: int) -> None:
        weights = io.BytesIO()
        torch.save(net.state_dict(), weights)
        size = sum(parameter.numel() for parameter in net.parameters())
        herd.publish(
            weights.getvalue(), name=options.name, family=FAMILY, step=step, game=first.game, parameters=size
        )

    # The untrained net is the first `best`, which the others have to beat.
    publish(0)
    # A net that always played its likeliest move would draw most games by repeating itself.
    rate = herd.rating(
        options.name, anchors=["random", "greedy"], games=options.games, settings="temperature=0.5"
    )
    with herd.serving({FAMILY: load}), rate as history:
        for step, batch in enumerate(islice(batches, options.steps), 1):
            loss = loss_of(net, batch)
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
            if step % options.every == 0 or step == options.steps:
                print(f"step {step}: loss {loss.item():.3f}")
                publish(step)
    print(f"The best is {history.best}.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("data", nargs="*", help="games of xiangqi or of chess")
    parser.add_argument("--name", default="conv", help="a name that no model has")
    parser.add_argument("--steps", type=int, default=3000)
    parser.add_argument("--every", type=int, default=1000, help="steps between checkpoints")
    parser.add_argument("--games", type=int, default=200, help="against each anchor")
    parser.add_argument("--serve", action="store_true")
    arguments = parser.parse_args()
    if arguments.serve:
        herd.serve({FAMILY: load})
    elif arguments.data:
        train(arguments)
    else:
        parser.error(
            "give games to train on: `herd selfplay alphabeta:depth=2 --games 2000 --out games.pgn` makes some"
        )
