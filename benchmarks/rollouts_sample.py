"""Two fifths of the headline cells of `rollouts`: each environment and each network twice."""

from benchmarks.rollouts import ENVS, NETWORKS, run_cells


def run(python: str) -> None:
    """Print the cells, then a summary."""
    shallow = [network for network in NETWORKS if len(network[0]) < 2]
    shifted = shallow[3:] + shallow[:3]
    run_cells(python, [*zip(ENVS, shallow, strict=True), *zip(ENVS, shifted, strict=True)])
