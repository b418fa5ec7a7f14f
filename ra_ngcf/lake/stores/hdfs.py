"""HDFS, by the same client as delta-rs's, which needs no Java. It follows HADOOP_CONF_DIR, and Kerberos tickets."""

import functools

from pyarrow import fs

from ra_ngcf.errors import require
from ra_ngcf.lake.stores.base import Store


class Hdfs(Store):
    def filesystem(self, location: str) -> fs.FileSystem:
        return _connected(location.split("/")[2])

    def path(self, location: str) -> str:
        return "/" + "/".join(location.split("/")[3:])


class _Replacing(fs.FSSpecHandler):
    def move(self, src: str, dest: str) -> None:
        """Over a file that is there, as on a local disk."""
        self.fs.client.rename(src, dest, overwrite=True)


@functools.cache
def _connected(name_node: str) -> fs.FileSystem:
    require("hdfs", "hdfs_native")
    from hdfs_native.fsspec import HdfsFileSystem

    host, _, port = name_node.partition(":")
    return fs.PyFileSystem(_Replacing(HdfsFileSystem(host or None, int(port) if port else None)))
