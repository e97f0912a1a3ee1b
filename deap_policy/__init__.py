"""Evolve the weights of torch policies for Gymnasium environments, with DEAP.

Names are imported on first use, so that `--help` and worker processes start quickly.
"""

import lazy_loader

__version__ = "0.2.0"

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
