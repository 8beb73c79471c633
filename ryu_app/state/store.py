"""The SQLite database that holds what each switch should have.

A change is first staged, durably, then sent to the switch, then settled or abandoned. What is
found staged after a crash is completed as a whole when its switch connects.
"""

import fcntl
import os
import sqlite3
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from ryu_app.errors import StartupError, Unavailable
from ryu_app.rules.compiler import Mod
from ryu_app.state.entries import Changes

_COLUMNS = """dpid INTEGER NOT NULL, key BLOB NOT NULL, type INTEGER, body BLOB, match TEXT,
    actions TEXT, events INTEGER, redirects INTEGER, owner TEXT, added REAL"""
_MIGRATIONS = [
    f"""CREATE TABLE entries ({_COLUMNS}, PRIMARY KEY (dpid, key));
    CREATE TABLE staged ({_COLUMNS});
    CREATE TABLE switches (dpid INTEGER PRIMARY KEY, seen REAL NOT NULL);
    CREATE TABLE neighbors (dpid INTEGER NOT NULL, address TEXT NOT NULL, mac BLOB NOT NULL,
        port INTEGER, PRIMARY KEY (dpid, address));"""
]
_REMOVED = (None,) * len(Mod._fields)

Places = dict[str, tuple[bytes, int | None]]  # Each host's MAC address and port.


def sql_dpid(dpid: int) -> int:
    """SQLite's integers are signed."""
    return dpid - 2**64 if dpid >= 2**63 else dpid


class Store:
    """Any thread may call it."""

    def __init__(self, directory: Path) -> None:
        self.path = directory / "rules.db"
        self._lock = threading.RLock()
        try:
            directory.mkdir(parents=True, exist_ok=True, mode=0o700)
            self._pidfile = (directory / "controller.pid").open("a")
            fcntl.lockf(self._pidfile, fcntl.LOCK_EX | fcntl.LOCK_NB)
            self._pidfile.truncate(0)
            print(os.getpid(), file=self._pidfile, flush=True)
            self._db = sqlite3.connect(self.path, isolation_level=None, check_same_thread=False)
            self._db.executescript(
                """PRAGMA journal_mode = WAL; PRAGMA cache_size = -65536;
                CREATE TABLE IF NOT EXISTS versions (part TEXT PRIMARY KEY, version INTEGER)"""
            )
            self.migrate("rules", _MIGRATIONS)
        except BlockingIOError:
            raise StartupError(f"another controller is using {directory}") from None
        except (OSError, sqlite3.Error) as error:
            raise StartupError(f"cannot use {self.path}: {error}") from None

    def close(self) -> None:
        with self._lock:
            self._db.close()
            self._pidfile.close()

    def migrate(self, part: str, scripts: Sequence[str]) -> None:
        """Runs those of a part's SQL scripts that this database has not had, each atomically."""
        row = self._db.execute("SELECT version FROM versions WHERE part = ?", [part]).fetchone()
        version = row[0] if row else 0
        if version > len(scripts):
            raise StartupError(
                f"{self.path} is from a newer EVS: its {part} schema has version {version}, "
                f"and this one knows {len(scripts)}"
            )
        for number, script in enumerate(scripts[version:], version + 1):
            with self._lock, self._db:
                self._db.executescript(f"BEGIN; {script}")
                self._db.execute("REPLACE INTO versions VALUES (?, ?)", [part, number])

    @contextmanager
    def transaction(self, durable: bool = True) -> Iterator[sqlite3.Connection]:
        """Commits on leaving. Unless `durable`, a power cut (but no crash) may undo that."""
        with self._lock:
            try:
                self._db.execute(f"PRAGMA synchronous = {'FULL' if durable else 'NORMAL'}")
                with self._db:
                    self._db.execute("BEGIN")
                    yield self._db
            except sqlite3.OperationalError as error:
                raise Unavailable(f"cannot use {self.path}: {error}") from None

    def switches(self) -> dict[int, float]:
        """Returns each known switch, with the last time at which its flows were known."""
        with self.transaction() as db:
            return {dpid % 2**64: seen for dpid, seen in db.execute("SELECT * FROM switches")}

    def mark_seen(self, dpid: int, when: float) -> None:
        with self.transaction(durable=False) as db:
            db.execute("REPLACE INTO switches VALUES (?, ?)", [sql_dpid(dpid), when])

    def forget(self, dpid: int) -> None:
        with self.transaction() as db:
            for table in ("entries", "staged", "switches", "neighbors"):
                db.execute(f"DELETE FROM {table} WHERE dpid = ?", [sql_dpid(dpid)])

    def _read(self, table: str, dpid: int) -> Changes:
        with self.transaction() as db:
            rows = db.execute(f"SELECT * FROM {table} WHERE dpid = ?", [sql_dpid(dpid)])
            return {row[1]: Mod._make(row[2:]) if row[2] else None for row in rows}

    def entries(self, dpid: int) -> dict[bytes, Mod]:
        return {key: mod for key, mod in self._read("entries", dpid).items() if mod}

    def staged(self, dpid: int) -> Changes:
        return self._read("staged", dpid)

    def stage(self, dpid: int, changes: Changes, durable: bool = True) -> None:
        number = sql_dpid(dpid)
        rows = [(number, key, *(mod or _REMOVED)) for key, mod in changes.items()]
        with self.transaction(durable) as db:
            db.executemany("INSERT INTO staged VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", rows)

    def settle(self, dpid: int) -> None:
        # If a power cut undoes this, the change is still staged.
        with self.transaction(durable=False) as db:
            for statement in (
                """DELETE FROM entries WHERE dpid = ?1
                    AND key IN (SELECT key FROM staged WHERE dpid = ?1 AND type IS NULL)""",
                "REPLACE INTO entries SELECT * FROM staged WHERE dpid = ?1 AND type IS NOT NULL",
                "DELETE FROM staged WHERE dpid = ?1",
            ):
                db.execute(statement, [sql_dpid(dpid)])

    def abandon(self, dpid: int) -> None:
        with self.transaction() as db:
            db.execute("DELETE FROM staged WHERE dpid = ?", [sql_dpid(dpid)])

    def remove(self, dpid: int, keys: Sequence[bytes]) -> None:
        rows = [(sql_dpid(dpid), key) for key in keys]
        with self.transaction() as db:
            db.executemany("DELETE FROM entries WHERE dpid = ? AND key = ?", rows)

    def neighbors(self, dpid: int) -> Places:
        with self.transaction() as db:
            rows = db.execute("SELECT * FROM neighbors WHERE dpid = ?", [sql_dpid(dpid)])
            return {address: (mac, port) for _, address, mac, port in rows}

    def save_neighbors(self, dpid: int, places: Places) -> None:
        rows = [(sql_dpid(dpid), address, *place) for address, place in places.items()]
        with self.transaction(durable=False) as db:  # Hosts can be found again.
            db.execute("DELETE FROM neighbors WHERE dpid = ?", [sql_dpid(dpid)])
            db.executemany("INSERT INTO neighbors VALUES (?, ?, ?, ?)", rows)
