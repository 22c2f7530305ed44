"""Games on a Ray cluster. Nothing imports this, or Ray, without `--ray-address`."""
