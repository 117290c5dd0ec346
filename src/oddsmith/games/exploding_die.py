"""An exploding die: on its highest face, roll again and add."""

from oddsmith import d, game, roll


@game
def exploding_die(sides: int = 6) -> int:
    total = 0
    while True:
        face = roll(d(sides))
        total += face
        if face < sides:
            return total
