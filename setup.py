"""Maps the import packages to their folders. The rest is in pyproject.toml."""

from setuptools import find_packages, setup

setup(
    packages=find_packages("envs") + find_packages("trainers") + ["sparring_manual"],
    package_dir={"sparring_envs": "envs/sparring_envs", "sparring": "trainers/sparring", "sparring_manual": "docs"},
    package_data={
        "sparring_envs": ["py.typed", "compat/names.json"],
        "sparring": ["py.typed"],
        "sparring_manual": ["*.md"],
    },
)
