"""How much stock to order each morning, against random demand and a fixed fee per order."""

import math

from codegen import MDP

CAPACITY = 30
MEAN_DEMAND = 4
ORDER_FEE, UNIT_PRICE, HOLDING, LOST_SALE = 20, 2, 0.5, 10


def outcomes(stock, order):
    """The order arrives at once. Demand is Poisson, and what cannot be met is lost."""
    shelf = stock + order
    chances = [math.exp(-MEAN_DEMAND) * MEAN_DEMAND**n / math.factorial(n) for n in range(shelf)]
    chances.append(max(0, 1 - sum(chances)))  # sold out
    mean_lost = MEAN_DEMAND - sum(sold * chance for sold, chance in enumerate(chances))
    cost = (ORDER_FEE if order else 0) + UNIT_PRICE * order + LOST_SALE * mean_lost
    for sold, chance in enumerate(chances):
        yield chance, shelf - sold, cost + HOLDING * (shelf - sold)


model = MDP.from_function(
    states=range(CAPACITY + 1),
    actions=lambda stock: range(CAPACITY - stock + 1),
    outcomes=outcomes,
    discount=0.99,
    costs=True,
)
