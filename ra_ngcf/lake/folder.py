"""A folder of the lake: its files, and its Delta tables as Arrow, with no JVM."""

import contextlib
import json
import secrets
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any
from urllib.parse import unquote

import pyarrow as pa
import safetensors.numpy
from deltalake import CommitProperties, DeltaTable, Schema, write_deltalake
from deltalake.exceptions import DeltaError
from deltalake.transaction import AddAction
from pyarrow import dataset, fs, parquet

from ra_ngcf.core.arrays import Array
from ra_ngcf.errors import UserError
from ra_ngcf.lake import storage
from ra_ngcf.lake.schemas import PARTITIONS, SCHEMAS

ID_TIME = "%Y%m%dT%H%M%S%f"


def new_id() -> str:
    """A name that sorts by time, and that no other attempt has."""
    return f"{datetime.now(UTC):{ID_TIME}}-{secrets.token_hex(2)}"


def files_of(table: DeltaTable) -> list[str]:
    """Within its folder."""
    return sorted(map(unquote, pa.table(table.get_add_actions())["path"].to_pylist()))


@dataclass(frozen=True)
class Folder:
    location: str

    def __truediv__(self, name: str) -> "Folder":
        return Folder(f"{self.location}/{name}".rstrip("/"))

    def __str__(self) -> str:
        return self.location

    @property
    def name(self) -> str:
        return self.location.rpartition("/")[2]

    def children(self, recursive: bool = False) -> list[fs.FileInfo]:
        system, path = storage.locate(self.location)
        found = system.get_file_info(fs.FileSelector(path, allow_not_found=True, recursive=recursive))
        return sorted(found, key=lambda child: child.path)

    def delete(self) -> None:
        system, path = storage.locate(self.location)
        with contextlib.suppress(FileNotFoundError):
            system.delete_dir(path)

    @contextlib.contextmanager
    def attempt(self) -> Iterator["Folder"]:
        """Write here; a failure takes the folder away again. After a kill, clean-up does."""
        try:
            yield self
        except BaseException:
            with contextlib.suppress(OSError):
                self.delete()
            raise

    def has_file(self, name: str) -> bool:
        system, path = storage.locate(f"{self.location}/{name}")
        return system.get_file_info(path).is_file

    def read_bytes(self, name: str) -> bytes:
        system, path = storage.locate(self.location)
        with system.open_input_file(f"{path}/{name}") as file:
            return file.read()

    def write_bytes(self, name: str, content: bytes) -> None:
        system, path = storage.locate(f"{self.location}/{name}")
        # An upload shows only once it is whole, and S3 moves no file above 5 GB.
        with system.open_output_stream(path) if storage.is_s3(self.location) else self._replacing(name) as file:
            file.write(content)

    def read_json(self, name: str) -> Any:
        return json.loads(self.read_bytes(f"{name}.json"))

    def write_json(self, name: str, value: Any) -> None:
        self.write_bytes(f"{name}.json", json.dumps(value).encode())

    def read_arrays(self, name: str) -> dict[str, Array]:
        return safetensors.numpy.load(self.read_bytes(f"{name}.safetensors"))

    def write_arrays(self, name: str, arrays: dict[str, Array]) -> None:
        contiguous = {key: array if array.flags.c_contiguous else array.copy() for key, array in arrays.items()}
        self.write_bytes(f"{name}.safetensors", safetensors.numpy.save(contiguous))

    def has_table(self, table: str) -> bool:
        return any(child.base_name.endswith(".json") for child in (self / table / "_delta_log").children())

    def delta(self, table: str) -> DeltaTable:
        return DeltaTable((self / table).location, storage_options=storage.delta_options(self.location))

    def read(self, table: str, columns: list[str] | None = None, where: dataset.Expression | None = None) -> pa.Table:
        """Only the rows and columns asked for are held in memory."""
        system, path = storage.locate((self / table).location)
        files = [f"{path}/{name}" for name in files_of(self.delta(table))]
        found = dataset.dataset(files, SCHEMAS[table], filesystem=system, partitioning="hive", partition_base_dir=path)
        return found.to_table(columns, filter=where, batch_readahead=1, fragment_readahead=2)

    def append(self, table: str, rows: pa.Table, replacing: str | None = None) -> None:
        """Add rows in one commit, which also removes those that meet the SQL `replacing`."""
        location, schema = (self / table).location, SCHEMAS[table]
        rows, options = rows.select(schema.names).cast(schema), storage.delta_options(self.location)
        self.create(table)
        if replacing:
            write_deltalake(location, rows, mode="overwrite", predicate=replacing, storage_options=options)
        else:
            write_deltalake(location, rows, mode="append", storage_options=options)

    def create(self, table: str) -> None:
        """An empty table, unless there is one. Of two jobs that make it at once, both go on."""
        if self.has_table(table):
            return
        try:
            DeltaTable.create(
                (self / table).location,
                SCHEMAS[table],
                partition_by=PARTITIONS.get(table),
                storage_options=storage.delta_options(self.location),
                commit_properties=CommitProperties(max_commit_retries=0),
            )
        except DeltaError:
            if not self.has_table(table):
                raise

    def write_part(self, table: str, name: str, pieces: Iterable[pa.Table]) -> None:
        """One Parquet file of a table, from any host. It counts once committed, and writing it again replaces it."""
        schema = pa.schema(column for column in SCHEMAS[table] if column.name not in PARTITIONS.get(table, ()))
        with self._replacing(f"{table}/{name}.parquet") as file, parquet.ParquetWriter(file, schema) as writer:
            for rows in pieces:
                writer.write_table(rows.select(schema.names).cast(schema), row_group_size=2**18)

    def commit_parts(
        self,
        table: str,
        written: int,
        under: str = "",
        partition: dict[str, str] | None = None,
        snapshot: DeltaTable | None = None,
    ) -> None:
        """Make the Parquet files in a table's folder, or `under` it, the whole of the table or of a partition.

        Tasks have `written` so many. The commit fails if another has changed the same rows since the `snapshot`.
        """
        self.create(table)
        system, actions = storage.locate(self.location)[0], []
        for file in (self / table / under).children():
            if file.extension == "parquet":
                stats = json.dumps({"numRecords": parquet.read_metadata(file.path, filesystem=system).num_rows})
                path = f"{under}/{file.base_name}".lstrip("/")
                actions.append(AddAction(path, file.size, partition or {}, file.mtime_ns // 10**6, True, stats))
        (self / table / under).check_whole(len(actions), written)
        (snapshot or self.delta(table)).create_write_transaction(
            [*actions],
            "overwrite",
            Schema.from_arrow(SCHEMAS[table]),
            partition_by=PARTITIONS.get(table),
            partition_filters=[(column, "=", value) for column, value in partition.items()] if partition else None,
        )

    def check_whole(self, found: int, written: int) -> None:
        if found < written:
            raise UserError(
                f"{written} files were written to {self}, and {found} are there. Check that every host mounts the "
                "lake at this path, and that keep.grace_hours is above the longest job."
            )

    @contextlib.contextmanager
    def _replacing(self, name: str) -> Iterator[pa.NativeFile]:
        """Readers see the old file or the new, never part of one."""
        system, path = storage.locate(f"{self.location}/{name}")
        folder = path.rpartition("/")[0]
        draft = f"{folder}/.draft-{new_id()}"
        if not storage.is_s3(self.location):
            system.create_dir(folder)
        with system.open_output_stream(draft) as file:
            yield file
        system.move(draft, path)
