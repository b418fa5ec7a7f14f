"""What is asked of a kind of store. As it stands, this is a local disk."""

import os
from typing import ClassVar

from pyarrow import fs


class Store:
    has_folders: ClassVar[bool] = True  # which must be made before a file is
    can_move: ClassVar[bool] = True
    variables: ClassVar[tuple[str, ...]] = ()  # that executors are given. None is a credential

    def filesystem(self, location: str) -> fs.FileSystem:
        return fs.LocalFileSystem()

    def path(self, location: str) -> str:
        """Within the file system."""
        return location.split("://", 1)[-1]

    def location(self, like: str, path: str) -> str:
        """Of another path in the same file system."""
        return like.removesuffix(self.path(like)) + path

    def delta_options(self, location: str) -> dict[str, str]:
        return {}

    def endpoint(self) -> str | None:
        """Where it is not the cloud's own service, which is known to keep two commits apart."""
        return None


def first_set(*variables: str) -> str | None:
    return next(filter(None, map(os.environ.get, variables)), None)
