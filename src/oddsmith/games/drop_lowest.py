"""An ability score: roll 4d6 and drop the lowest."""

from oddsmith import d6, game, pool


@game
def drop_lowest(dice: int = 4, drop: int = 1) -> int:
    return sum(pool(d6, dice)[drop:])
