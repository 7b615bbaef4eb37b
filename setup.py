"""The rest is in setup.cfg, whose ``find:`` cannot also place bundles/ inside the package."""

from setuptools import find_packages, setup

setup(packages=[*find_packages(include=["custom_components*"]), "custom_components.bundles"])
