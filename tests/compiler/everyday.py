"""Small environments in the Python that people write. Each shows a few habits."""

import copy
import dataclasses
import enum
import functools
import logging
import math
import random
import time
from collections import defaultdict, deque, namedtuple

import gymnasium as gym
import numpy as np
from gymnasium import spaces

logger = logging.getLogger(__name__)
Point = namedtuple("Point", "x y")
PRICES = [20 + 5 * math.sin(hour / 4) for hour in range(500)]


class Base(gym.Env):
    """A subclass gives `begin` and `move`, which returns the numbers to observe."""

    action_space = spaces.Discrete(4)
    size = 2

    @property
    def observation_space(self):
        return spaces.Box(-np.inf, np.inf, (self.size,), np.float64)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.t, self.options = 0, options or {}
        self.begin()
        return np.zeros(self.size), {}

    def step(self, action):
        self.t += 1
        return np.array(self.move(action), float), 1.0, False, self.t >= 60, {}


class Heading(enum.Enum):
    UP, RIGHT, DOWN, LEFT = range(4)

    def turned(self):
        return Heading((self.value + 1) % 4)


class Snake(Base):
    size = 5
    STEPS = {
        Heading.UP: (0, -1),
        Heading.RIGHT: (1, 0),
        Heading.DOWN: (0, 1),
        Heading.LEFT: (-1, 0),
    }

    def begin(self):
        self.body, self.heading, self.food = [Point(1, 1)], Heading.UP, Point(2, 1)

    def move(self, action):
        self.heading = self.heading.turned() if action == 0 else self.heading
        dx, dy = self.STEPS[self.heading]
        head = Point((self.body[0].x + dx) % 3, (self.body[0].y + dy) % 3)
        bitten = head in self.body[1:]
        self.body.insert(0, head)
        if head == self.food and len(self.body) < 7:
            while self.food in self.body:
                self.food = Point(random.randrange(3), random.randint(0, 2))
        else:
            self.body.pop()
        return [*self.body[-1], *self.food, len(self.body) + 100 * bitten]


class TextMaze(Base):
    MAP = ["#######", "#..c..#", "#.#c#.#", "#c...G#", "#######"]

    def begin(self):
        self.cells, self.at = [list(row) for row in self.MAP], [1, 1]
        self.seen, self.visits = {(1, 1)}, defaultdict(int)

    def move(self, action):
        name = ["up", "down", "left", "right"][action]
        row, column = self.at
        match name:
            case "up" | "down":
                row += -1 if name.startswith("u") else 1
            case _:
                column += {"left": -1, "right": 1}[name]
        if self.MAP[row][column] != "#":
            self.at[:] = row, column
        coin = self.cells[row][column] == "c"
        if coin:
            self.cells[row][column] = "."
        self.seen.add(tuple(self.at))
        self.visits[tuple(self.at)] += 1
        return [len(self.seen) + 0.5 * coin, self.visits[tuple(self.at)]]


@dataclasses.dataclass
class Order:
    amount: int
    due: int
    note: str = "open"


class Orders(Base):
    def begin(self):
        self.orders, self.stock, self.log, self.by_day = [], 0, [], {}

    def move(self, action):
        if action:
            self.orders.append(Order(int(action), self.t + self.np_random.integers(1, 4)))
        for order in self.orders[:]:
            order.amount += 1
            if order.due <= self.t:
                self.stock += order.amount
        self.orders = [order for order in self.orders if order.due > self.t]
        self.log.append({"day": self.t, "text": f"stock {self.stock:.1f}", "at": time.time()})
        self.by_day[self.t] = self.stock
        logger.debug("stock is %s", self.stock)
        print(f"day {self.t}: {self.orders}")
        return [self.stock, sum(order.amount for order in self.orders)]


class Tank:
    def __init__(self, plant, level):
        self.plant, self.__level = plant, level

    @property
    def level(self):
        return self.__level

    @level.setter
    def level(self, value):
        self.__level = min(max(value, 0), self.plant.capacity)


class Plant(Base):
    size, capacity = 3, 5

    def begin(self):
        self.tanks = [Tank(self, self.np_random.uniform(0, 5)) for _ in range(3)]
        self.main, self.last = self.tanks[0], None
        self.leak = functools.partial(lambda rate, level: rate * level, self.np_random.random())

    def move(self, action):
        lowest = min(self.tanks, key=lambda tank: tank.level)
        lowest.level += action
        self.main.level -= self.leak(self.main.level)
        change = 0 if self.last is None else self.tanks[0].level - self.last
        self.last = self.tanks[0].level
        if not hasattr(self, "peak"):
            self.peak = 0
        self.peak = max(self.peak, change)
        return [self.tanks[action % 3].level, change, self.peak]


class Windows(Base):
    size = 18

    def begin(self):
        self.demand = self.np_random.normal(size=64 + 6)
        self.offers = self.np_random.random(200).tolist()
        self.gains, self.recent = [], deque(maxlen=5)

    def move(self, action):
        ahead = self.demand[self.t : self.t + 12]
        if len(ahead) < 12:
            ahead = np.pad(ahead, (0, 12 - len(ahead)), mode="edge")
        self.gains.append(action * self.offers[self.t] - 0.5)
        self.recent.append(np.array([action, self.t]))
        past = PRICES[max(0, self.t - 20) : self.t]
        spread = np.std(self.gains) if len(self.gains) > 1 else 0.0
        latest = np.mean(self.gains[-10:])
        return [*ahead, np.mean(past), spread, latest, *np.mean(self.recent, axis=0), max(past)]


class Frames(Base):
    size = 9

    def __init__(self):
        import pandas as pd

        days = pd.date_range("2020-01-01", periods=100)
        columns = {"close": PRICES[:100], "volume": range(100), "day": days}
        self.data, self.dated = pd.DataFrame(columns), pd.DataFrame(columns, days)

    def begin(self):
        first = self.np_random.integers(20)
        self.part = self.data.iloc[first : first + 70].reset_index(drop=True)

    def move(self, action):
        row, now = self.part.iloc[self.t], self.t + 5
        window = self.data.loc[now - 2 : now, "close"].values
        average = self.data["close"].iloc[max(0, self.t - 4) : self.t].mean()
        pair = self.data[["close", "volume"]].iloc[now].to_numpy()
        scaled = self.data.at[now, "volume"] / self.data.volume.max()
        scaled += self.dated.loc[self.dated.index[now], "close"] + self.dated.iloc[now].name.day
        scaled += row["day"].weekday()
        return [row["close"] * action, row.volume, *window, average, *pair, scaled]


class Arm(Base):
    size, action_space = 4, spaces.Box(-1, 1, (2,))

    def begin(self):
        self.angles, self.speeds = self.np_random.normal(size=(2, 2))

    def rates(self, state, torque):
        c = np.cos(state[1])
        inertia = np.array([[3 + c, 1 + c / 2], [1 + c / 2, 1]])
        return np.r_[state[2:], np.linalg.solve(inertia, torque - 0.3 * state[2:])]

    def move(self, action):
        state = np.hstack([self.angles, self.speeds])
        for _ in range(200):
            state = state + 0.001 * self.rates(state, action)
        state[:2] = (state[:2] + np.pi) % (2 * np.pi) - np.pi
        self.angles[:], self.speeds[:] = np.split(state, 2)
        return state


class Forager(Base):
    size = 12

    def begin(self):
        self.grid = (self.np_random.random((9, 9)) < 0.3).astype(np.int8)
        self.at = self.start = np.array([4, 4])

    def move(self, action):
        self.at = np.clip(self.at + [(0, 1), (1, 0), (0, -1), (-1, 0)][action], 0, 8)
        row, column = self.at
        if self.grid[tuple(self.at)]:
            empty = np.argwhere(self.grid == 0)
            self.grid[tuple(empty[self.np_random.choice(len(empty))])] = 1
            self.grid[row, column] = 0
        near = self.grid[max(0, row - 1) : row + 2, max(0, column - 1) : column + 2].sum()
        view = np.pad(self.grid, 1, constant_values=-1)[row : row + 3, column : column + 3]
        distances = np.abs(np.argwhere(self.grid) - self.at).sum(axis=1)
        return [*view.flatten(), near, distances.min(), np.linalg.norm(self.at - self.start)]


class Draws(Base):
    size = 36

    def begin(self):
        self.old, self.own = np.random.RandomState(3), random.Random(4)

    def move(self, action):
        new, old, own, deck = self.np_random, self.old, self.own, [1, 2, 3, 4]
        random.shuffle(deck)
        return [
            *(new.beta(2, 1 + action), new.lognormal(), new.triangular(0, 1, 3), new.laplace()),
            *(new.geometric(0.3), new.weibull(2), new.random(dtype=np.float32), new.standard_t(3)),
            *new.multivariate_normal([0, action], [[2, 0.5], [0.5, 1]]),
            *new.multinomial(5 + action, [0.2, 0.3, 0.5]),
            *(old.beta(0.5, 0.5 + action), old.gamma(0.4), old.binomial(action, 0.5)),
            *(old.exponential(), old.lognormal(), old.choice(4, p=[0.1, 0.2, 0.3, 0.4])),
            *old.multivariate_normal([0, action], [[2, 0.5], [0.5, 1]]),
            old.geometric(0.2 + 0.1 * action),
            *(own.gauss(0, 1), own.normalvariate(0, 1), own.expovariate(2), own.betavariate(2, 3)),
            *(own.choices([1, 2, 3], [5, 1, 1 + action])[0], own.triangular(0, 1)),
            *(own.sample(range(10), 2) + deck),
            len(new.choice(["a", "bb", "ccc"])),
            new.integers(0, 3, endpoint=True),
        ]


@dataclasses.dataclass(frozen=True)
class Pose:
    x: float = 0.0
    y: float = 0.0

    def __add__(self, other):
        return Pose(self.x + other.x, self.y + other.y)


class Records(Base):
    size = 5

    def begin(self):
        self.pose, self.mode, self.flags = Pose(), "idle", {"wet": False}
        self.stock = {"wood": 1, "iron": 0}
        self.ranks = {"abc"[index]: index for index in self.np_random.permutation(3)}

    def neighbours(self):
        for turn in (-1, 1):
            yield self.pose + Pose(turn, 0)

    def move(self, action):
        before = copy.deepcopy(self.stock)
        self.pose = dataclasses.replace(self.pose + Pose(0.5, -1), y=float(action))
        self.mode = "busy" if self.mode == "idle" and action else "idle"
        self.stock[("wood", "iron")[action % 2]] += 1
        if action == 3:
            self.flags["cold"] = True
        try:
            ratio = 1 / int(action)
        except ZeroDivisionError:
            ratio = -1
        gained = sum(self.stock.values()) - before["iron"] + next(iter(self.ranks.values()))
        far = max(abs(pose.x) for pose in self.neighbours())
        return [far, f"is_{self.mode}" == "is_busy", gained, self.flags.get("cold", 2), ratio]


class Board(Base):
    size, action_space = 10, spaces.Discrete(9)

    def begin(self):
        self.board = [0] * 9

    def winner(self):
        lines = [(0, 1, 2), (3, 4, 5), (6, 7, 8), (0, 3, 6), (1, 4, 7), (2, 5, 8), (0, 4, 8)]
        for a, b, c in lines:
            if self.board[a] == self.board[b] == self.board[c] != 0:
                return self.board[a]
        return None

    def move(self, action):
        if self.board[action] == 0:
            self.board[action] = 1
        if free := [index for index, mark in enumerate(self.board) if not mark]:
            self.board[random.choice(free)] = -1
        won = self.winner()
        if won is not None or 0 not in self.board:
            self.board = [0 for _ in range(9)]
        return [*self.board, won or 0]


class Buffers(Base):
    size = 4

    def begin(self):
        self.trace, self.stack = np.zeros((2000, 3)), np.zeros((3, 2), np.float32)
        self.levels, self.all = np.zeros(100), np.array([])
        self.queue = [0] * 8

    def move(self, action):
        self.trace[self.t] = action
        self.all = np.append(self.all, action)
        self.levels[self.t] = self.levels[self.t - 1] * 0.9 + action
        self.stack = np.roll(self.stack, -1, axis=0)
        self.stack[-1] = action, self.t
        self.queue = self.queue[1:] + [action / 2]  # noqa: RUF005
        return [self.levels[self.t], *self.stack[0], self.queue[0]]


class Sprites(Base):
    size = 5

    def begin(self):
        import pygame

        self.ship, self.rocks = pygame.Rect(0, 0, 5, 7), [{"x": 9.5, "hits": 0}]

    def move(self, action):
        import pygame

        self.ship.centery += (action - 1.5) * 3
        self.ship.width = 4 + action
        if self.t % 4 == 0:
            self.rocks.append({"x": self.np_random.uniform(5, 12), "hits": 0})
        for rock in self.rocks:
            rock["x"] -= 1.5
            rock["hits"] += self.ship.colliderect(pygame.Rect(rock["x"], -3, 2, 6))
            if rock["x"] < -2:
                self.rocks.remove(rock)
        hits = sum(rock["hits"] for rock in self.rocks)
        return [*self.ship.center, hits, len(self.rocks), self.ship.collidepoint(3.5, -1.5)]


class Returns(Base):
    size = 4

    def begin(self):
        self.prices = 9 + self.np_random.random(self.np_random.integers(70, 200))
        self.worth = [1.0]

    def move(self, action):
        self.worth.append(self.worth[-1] + (action - 1) * self.prices[self.t] / 900)
        worth = np.array(self.worth)
        returns, fall = np.diff(worth) / worth[:-1], np.maximum.accumulate(worth) - worth
        ahead = self.prices[self.t : self.t + 20].max()
        return [returns.std(), fall.max(), len(self.prices), np.cos(ahead, dtype=np.float32) > 0]


ENVIRONMENTS = Base.__subclasses__()
