"""Cross slippery ice from S to G without falling into a hole H. Reaching G pays 1."""

from codegen import MDP

LAKE = [
    "SFFF",
    "FHFH",
    "FFFH",
    "HFFG",
]
MOVES = {"left": (0, -1), "down": (1, 0), "right": (0, 1), "up": (-1, 0)}
TILES = {(row, column): tile for row, line in enumerate(LAKE) for column, tile in enumerate(line)}


def outcomes(state, action):
    """A step goes as meant or to either side, all equally likely. The shore stops it."""
    down, right = MOVES[action]
    for step in (down, right), (right, down), (-right, -down):
        reached = state[0] + step[0], state[1] + step[1]
        reached = reached if reached in TILES else state
        yield 1 / 3, reached, float(TILES[reached] == "G")


model = MDP.from_function(
    states=TILES,
    actions=MOVES,
    outcomes=outcomes,
    discount=0.99,
    terminal=[state for state, tile in TILES.items() if tile in "HG"],
    layout=LAKE,
)
