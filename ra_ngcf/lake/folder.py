"""A folder of the lake: its files, and its Delta tables as Arrow, with no JVM."""

import contextlib
import hashlib
import json
import secrets
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import pyarrow as pa
from deltalake import CommitProperties, DeltaTable, Schema, write_deltalake
from deltalake.exceptions import DeltaError
from deltalake.transaction import AddAction
from filelock import FileLock
from pyarrow import dataset, fs, parquet

from ra_ngcf.core.arrays import Array
from ra_ngcf.errors import UserError
from ra_ngcf.lake import delta_log, storage, tensors
from ra_ngcf.lake.schemas import partitions_of, schema_of

ID_TIME = "%Y%m%dT%H%M%S%f"
CODED = pa.dictionary(pa.int32(), pa.string())


def new_id() -> str:
    """A name that sorts by time, and that no other attempt has."""
    return f"{datetime.now(UTC):{ID_TIME}}-{secrets.token_hex(2)}"


@dataclass(frozen=True)
class Folder:
    location: str

    def __truediv__(self, name: str) -> Folder:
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
        if system.get_file_info(path).type != fs.FileType.NotFound:  # which GCS raises as any other error
            with contextlib.suppress(FileNotFoundError):
                system.delete_dir(path)

    @contextlib.contextmanager
    def attempt(self) -> Iterator[Folder]:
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
        with self.replacing(name) as file:
            file.write(content)

    def read_json(self, name: str) -> Any:
        return json.loads(self.read_bytes(f"{name}.json"))

    def write_json(self, name: str, value: Any) -> None:
        self.write_bytes(f"{name}.json", json.dumps(value).encode())

    def read_arrays(self, name: str, mapped: bool = False) -> dict[str, Array]:
        """`mapped` arrays are shared by the processes of a host, and need the file for as long as they are used."""
        file = f"{name}.safetensors"
        if mapped and storage.is_local(self.location):
            return tensors.mapped(Path(self.location, file))
        return tensors.parsed(self.read_bytes(file))

    def write_arrays(self, name: str, arrays: dict[str, Array]) -> None:
        system, path = storage.locate(f"{self.location}/{name}.safetensors")
        if storage.is_local(self.location):
            with self._draft(f"{name}.safetensors") as (_, draft):
                return tensors.save(arrays, Path(draft))
        with tempfile.TemporaryDirectory() as folder:
            tensors.save(arrays, Path(folder, "arrays"))
            if storage.store(self.location).has_folders:
                system.create_dir(path.rpartition("/")[0])
            # With no draft, as S3 moves no file above 5 GB. Nothing reads these before their attempt is complete.
            fs.copy_files(f"{folder}/arrays", path, fs.LocalFileSystem(), system)

    def on_this_host(self, cache: Path) -> Folder:
        """Itself where it is on a disk. Or else its files, which must not change, as first fetched into the cache."""
        if storage.is_local(self.location):
            return self
        copy = cache / hashlib.sha256(self.location.encode()).hexdigest()[:20]
        with FileLock(f"{copy}.lock"):
            if not copy.exists():
                system, draft = storage.locate(self.location)[0], Path(tempfile.mkdtemp(dir=cache))
                for file in (child for child in self.children() if child.extension in ("safetensors", "json")):
                    fs.copy_files(file.path, str(draft / file.base_name), system, fs.LocalFileSystem())
                draft.rename(copy)
        return Folder(str(copy))

    def has_table(self, table: str) -> bool:
        return any(child.base_name.endswith(".json") for child in (self / table / "_delta_log").children())

    def delta(self, table: str) -> DeltaTable:
        return DeltaTable((self / table).location, storage_options=storage.delta_options(self.location))

    def read(self, table: str, columns: list[str] | None = None, where: dataset.Expression | None = None) -> pa.Table:
        """Only the rows and columns asked for are held in memory."""
        return self.scan(table, columns, where).to_table()

    def scan(
        self, table: str, columns: list[str] | None = None, where: dataset.Expression | None = None
    ) -> dataset.Scanner:
        """It opens only the files whose partition and range of keys can meet the condition."""
        system, path = storage.locate((self / table).location)
        files = delta_log.guarantees(self.delta(table))
        found = dataset.FileSystemDataset.from_paths(
            [f"{path}/{name}" for name in files],
            schema_of(table),
            dataset.ParquetFileFormat(),
            system,
            partitions=list(files.values()),
        )
        return found.scanner(columns, filter=where, batch_readahead=1, fragment_readahead=2)

    def append(self, table: str, rows: pa.Table, replacing: str | None = None) -> None:
        """Add rows in one commit, which also removes those that meet the SQL `replacing`."""
        location, schema = (self / table).location, schema_of(table)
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
                schema_of(table),
                partition_by=partitions_of(table) or None,
                storage_options=storage.delta_options(self.location),
                commit_properties=CommitProperties(max_commit_retries=0),
            )
        except DeltaError:
            if not self.has_table(table):
                raise

    def write_part(self, table: str, name: str, pieces: Iterable[pa.Table], coded: Sequence[str] = ()) -> None:
        with self.part(table, name, coded) as write:
            for rows in pieces:
                write(rows)

    @contextlib.contextmanager
    def part(self, table: str, name: str, coded: Sequence[str] = ()) -> Iterator[Callable[[pa.Table], None]]:
        """One Parquet file of a table, from any host. It counts once committed, and writing it again replaces it.

        The `coded` texts come as dictionary arrays, which are much quicker to write.
        """
        stored = [column for column in schema_of(table) if column.name not in partitions_of(table)]
        schema = pa.schema(column.with_type(CODED) if column.name in coded else column for column in stored)
        options = {
            "store_schema": False,
            "use_dictionary": [column.name for column in stored if column.type == pa.string()],
            "write_statistics": [column.name for column in stored if not pa.types.is_nested(column.type)],
        }
        with (
            self.replacing(f"{table}/{name}.parquet") as file,
            parquet.ParquetWriter(file, schema, **options) as writer,
        ):
            yield lambda rows: writer.write_table(rows.select(schema.names).cast(schema), row_group_size=2**18)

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
                stats = json.dumps(delta_log.statistics_of(parquet.read_metadata(file.path, filesystem=system)))
                path = f"{under}/{file.base_name}".lstrip("/")
                actions.append(AddAction(path, file.size, partition or {}, (file.mtime_ns or 0) // 10**6, True, stats))
        (self / table / under).check_whole(len(actions), written)
        (snapshot or self.delta(table)).create_write_transaction(
            [*actions],
            "overwrite",
            Schema.from_arrow(schema_of(table)),
            partition_by=partitions_of(table) or None,
            partition_filters=[(column, "=", value) for column, value in partition.items()] if partition else None,
        )

    def check_whole(self, found: int, written: int) -> None:
        if found < written:
            raise UserError(
                f"{written} files were written to {self}, and {found} are there. Check that every host mounts the "
                "lake at this path, and that keep.grace_hours is above the longest job."
            )

    @contextlib.contextmanager
    def replacing(self, name: str) -> Iterator[pa.NativeFile]:
        with self._draft(name) as (system, draft), system.open_output_stream(draft) as file:
            yield file

    @contextlib.contextmanager
    def _draft(self, name: str) -> Iterator[tuple[fs.FileSystem, str]]:
        """Where to write a file, so that readers see the old one or the new, never part of one."""
        system, path = storage.locate(f"{self.location}/{name}")
        folder = path.rpartition("/")[0]
        draft = f"{folder}/.draft-{new_id()}"
        if (store := storage.store(self.location)).has_folders:
            system.create_dir(folder)
        yield system, draft
        if store.can_move:
            system.move(draft, path)
        else:
            system.copy_file(draft, path)
            system.delete_file(draft)
