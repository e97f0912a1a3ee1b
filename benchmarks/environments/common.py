"""The types of Gymnasium's interface."""

import numpy as np

Info = dict[str, object]
Options = dict[str, object] | None
Reset = tuple[np.ndarray, Info]
Step = tuple[np.ndarray, float, bool, bool, Info]
