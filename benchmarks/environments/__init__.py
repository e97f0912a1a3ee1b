"""Ordinary Gymnasium classes, written with no thought of a compiler. Each ends its own episodes."""

from benchmarks.environments.battery import Battery
from benchmarks.environments.drone import Drone
from benchmarks.environments.greenhouse import Greenhouse
from benchmarks.environments.reactor import Reactor
from benchmarks.environments.supply_chain import SupplyChain
from benchmarks.environments.trader import Trader
from benchmarks.environments.warehouse import Warehouse

ENVIRONMENTS = {
    kind.__name__: kind
    for kind in (Battery, Drone, Warehouse, SupplyChain, Greenhouse, Trader, Reactor)
}
