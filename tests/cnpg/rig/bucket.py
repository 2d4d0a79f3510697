"""A fresh bucket, with the manifest that names it and the engines' own commands pointed at it."""

import subprocess
from collections.abc import Mapping

from tests.cnpg.rig import pod
from tests.cnpg.rig.minio import CREDENTIALS, Minio
from tests.cnpg.rig.tools import barman_bin
from tests.support.commands import run


class Bucket:
    def __init__(self, minio: Minio, engine: str = "barman") -> None:
        self.minio, self.engine, self.name = minio, engine, minio.new_bucket()
        self.destination = f"s3://{self.name}/pre"
        # In a backup's directory.
        self.first_tar = "data.tar" if engine == "barman" else "tar_partitions/part_001.tar"

    def archive(self, spec: Mapping | None = None, endpoint: str = "", **configuration) -> dict:
        spec = {"engine": self.engine, **(spec or {})}
        return pod.archive(self.destination, endpoint or self.minio.endpoint, spec, **configuration)

    def find(self, part: str = "") -> list[str]:
        """The keys that hold this text."""
        return [key for key in self.minio.keys(self.name) if part in key]

    def read(self, key: str) -> bytes:
        return self.minio.read(self.name, key)

    def write(self, key: str, content: bytes) -> None:
        self.minio.write(self.name, key, content)

    def delete(self, key: str) -> None:
        self.minio.s3.delete_object(Bucket=self.name, Key=key)

    def barman(
        self,
        verb: str,
        *operands: object,
        options: tuple = (),
        server: str = "pg",
        env: Mapping | None = None,
    ) -> subprocess.CompletedProcess[str]:
        command = [barman_bin() / f"barman-cloud-{verb}", *options, "--endpoint-url", self.minio.endpoint]
        return run([*command, self.destination, server, *operands], env={**CREDENTIALS, **(env or {})})

    def wal_g(
        self, *arguments: object, server: str = "pg", env: Mapping | None = None
    ) -> subprocess.CompletedProcess[str]:
        settings = {
            "WALG_S3_PREFIX": f"{self.destination}/{server}",
            "AWS_ENDPOINT": self.minio.endpoint,
            "AWS_S3_FORCE_PATH_STYLE": "true",
            "AWS_REGION": "us-east-1",
        }
        return run(["wal-g", *arguments], env={**CREDENTIALS, **settings, **(env or {})})
