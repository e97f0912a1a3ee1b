"""The peers' side of each measurement. These modules run in the peers' own environment."""
