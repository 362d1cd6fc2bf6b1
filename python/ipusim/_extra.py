"""The packages of the extra `ipusim[torch]`, which are imported only where they are used."""

import importlib

from ._errors import InputError


def require(purpose: str, *packages: str) -> None:
    for package in packages:
        try:
            importlib.import_module(package)
        except ModuleNotFoundError as cause:
            raise InputError(
                f"{purpose} needs `{cause.name or package}`: run `pip install 'ipusim[torch]'`"
            ) from None
