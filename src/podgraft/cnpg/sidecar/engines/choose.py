"""Opens the engine that a store names. Only that one is imported: WAL-G needs none of the extra `cnpg`."""

from podgraft.cnpg.sidecar.engines.interface import Engine
from podgraft.cnpg.sidecar.engines.store import Store


def open_engine(store: Store) -> Engine:
    if store.archive.engine == "wal-g":
        from podgraft.cnpg.sidecar.engines.walg import Walg

        return Walg(store)
    from podgraft.cnpg.sidecar.engines.barman import Barman

    return Barman(store)
