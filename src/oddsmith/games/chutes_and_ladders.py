"""Chutes and Ladders for one: start off the board, and land on 100 exactly."""

from oddsmith import d6, game, roll

LADDERS = {1: 38, 4: 14, 9: 31, 21: 42, 28: 84, 36: 44, 51: 67, 71: 91, 80: 100}
CHUTES = {16: 6, 47: 26, 49: 11, 56: 53, 62: 19, 64: 60, 87: 24, 93: 73, 95: 75, 98: 78}
JUMPS = LADDERS | CHUTES


@game
def chutes_and_ladders() -> int:
    """The number of spins."""
    square, spins = 0, 0
    while square < 100:
        spins += 1
        landing = square + roll(d6)
        if landing <= 100:
            square = JUMPS.get(landing, landing)
    return spins
