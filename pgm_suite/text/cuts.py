"""Where tokens are cut further, because annotated spans begin or end inside tokens like them."""

import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cache
from typing import Any, Self

_UNSPACED = "c"
_SOUTH_EAST_ASIAN = ("THAI", "LAO", "KHMER", "MYANMAR")
_LONGEST_AFFIX = 12
_LEAST_SHARE = 0.05
"""Of the words with an affix. If fewer are cut there, those are slips or accidents."""


@dataclass(frozen=True)
class Cuts:
    """Each cut is learned as the most general of three rules that is safe for it."""

    joints: frozenset[str] = frozenset()
    """Unlike characters side by side, as "0a" in 50|mg and "a-" in Oslo|-based."""
    affixes: frozenset[str] = frozenset()
    """As "A|s" for the s that ends a capitalised word, and "un|a|" for a prefix."""
    words: dict[str, list[int]] = field(default_factory=dict)

    def __bool__(self) -> bool:
        return bool(self.joints or self.affixes or self.words)

    def within(self, word: str) -> list[int]:
        """The positions at which a token is cut."""
        listed = self.words.get(word, ())
        return [
            at
            for at in range(1, len(word))
            if at in listed
            or _joint(word[at - 1 : at + 1]) in self.joints
            or (self.affixes and not self.affixes.isdisjoint(_affixes(word, at)))
        ]

    def refined(self, wanted: Iterable[tuple[str, int]], vocabulary: Iterable[str]) -> "Cuts":
        """With rules that also cut each wanted token at its position."""
        joints, rest = set(self.joints), []
        for word, at in sorted(set(wanted)):
            if joint := _joint(word[at - 1 : at + 1]):
                joints.add(joint)
            else:
                rest.append((word, at))
        seen = Counter(affix for cut in rest for affix in _affixes(*cut))
        common = {affix for affix, count in seen.items() if count > 1}
        cuts = ((word, at) for word in vocabulary for at in range(1, len(word))) if common else ()
        chances = Counter(affix for cut in cuts for affix in _affixes(*cut) if affix in common)
        affixes = self.affixes | {a for a in common if seen[a] >= _LEAST_SHARE * chances[a]}
        words = defaultdict(list, {word: list(places) for word, places in self.words.items()})
        for word, at in rest:
            if affixes.isdisjoint(_affixes(word, at)):
                words[word] = sorted({*words[word], at})
        return Cuts(frozenset(joints), affixes, dict(words))

    def to_content(self) -> dict[str, Any]:
        return {"joints": sorted(self.joints), "affixes": sorted(self.affixes), "words": self.words}

    @classmethod
    def from_content(cls, content: dict[str, Any]) -> Self:
        words = {word: list(places) for word, places in content["words"].items()}
        return cls(frozenset(content["joints"]), frozenset(content["affixes"]), words)


@cache
def character_class(character: str) -> str:
    """A for a capital, a for another letter, 0 for a digit, m for an accent or a vowel sign, and c
    for a letter of a script that has no spaces or, as Korean, joins particles to names."""
    if character.isalpha():
        is_wide = unicodedata.east_asian_width(character) == "W"
        if is_wide or unicodedata.name(character, "").startswith(_SOUTH_EAST_ASIAN):
            return _UNSPACED
        return "A" if character.isupper() else "a"
    if unicodedata.category(character)[0] == "M":
        return "m"
    return "0" if character.isdigit() else character


def _joint(pair: str) -> str:
    """The classes of two characters, or "" if a cut between all such would shred words."""
    classes = character_class(pair[0]) + character_class(pair[1])
    if _UNSPACED in classes and classes[1] != "m":
        return _UNSPACED
    if classes == "aA":
        return classes
    classes = classes.replace("A", "a").replace("m", "a")
    return "" if classes in ("aa", "00", "ca") else classes


def _affixes(word: str, at: int) -> Iterator[str]:
    if len(word) - at <= _LONGEST_AFFIX:
        yield f"{character_class(word[0])}|{word[at:]}"
    if at <= _LONGEST_AFFIX:
        yield f"{word[:at]}|{character_class(word[at])}|"
