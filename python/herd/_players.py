"""Callables as players."""

from __future__ import annotations

import inspect
import re
import secrets
from dataclasses import dataclass
from typing import TypeAlias

from ._keywords import Policy

LONGEST_NAME = 32


@dataclass(frozen=True)
class PolicyPlayer:
    """What `player` returns."""

    policy: Policy
    name: str | None
    settings: str


Player: TypeAlias = "str | Policy | PolicyPlayer"


def player(policy: Policy, *, name: str | None = None, **settings: float | str) -> PolicyPlayer:
    """A policy with the settings of `model:`, such as `temperature=1`, `top_k=5`, `sims=64` or `movetime=100`.

    With no settings, a policy plays its most probable move. `name` is what reports call it.
    """
    words = [f",{key.replace('_', '-')}={value}" for key, value in settings.items()]
    return PolicyPlayer(policy, name, "".join(words))


class Policies:
    """The callables of one call. Each is the only model of a family that no other process offers."""

    def __init__(self) -> None:
        self.by_family: dict[str, Policy] = {}
        self._families: dict[tuple[object, str | None], str] = {}

    def spec(self, entrant: Player) -> str:
        """The player as the command writes it."""
        if isinstance(entrant, str):
            return entrant
        if not isinstance(entrant, PolicyPlayer):
            entrant = player(entrant)
        if not callable(entrant.policy):
            raise TypeError(f"a player is a string or a callable, not {type(entrant.policy).__name__}")
        name = entrant.name or getattr(entrant.policy, "__name__", type(entrant.policy).__name__)
        stem = re.sub(r"[^A-Za-z0-9_-]", "", str(name)).lstrip("_-")[:LONGEST_NAME] or "policy"
        family = f"{stem}-{secrets.token_hex(4)}"
        # Each mention of `net.forward` makes a new object, which is equal to the others.
        identity = entrant.policy if inspect.ismethod(entrant.policy) else id(entrant.policy)
        family = self._families.setdefault((identity, entrant.name), family)
        self.by_family[family] = entrant.policy
        return f"model:{family}{entrant.settings}"
