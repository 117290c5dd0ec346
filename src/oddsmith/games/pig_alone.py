"""Pig for one: reach the goal in as few turns as you can. Solve it with `--of turns --minimize`."""

from oddsmith import choose, d6, game, roll, tally


@game
def pig_turn(enough: int = 100) -> int:
    """The points that one turn banks. It ends by itself at `enough`."""
    turn = 0
    while turn < enough:
        if turn and choose(["roll", "hold"]) == "hold":
            break
        face = roll(d6)
        if face == 1:
            return 0
        turn += face
    return turn


@game
def pig_alone(goal: int = 100) -> int:
    """The final score. The tally `turns` is what to minimise."""
    banked = 0
    while banked < goal:
        tally(turns=1)
        banked += pig_turn(goal - banked)
    return banked
