"""MinIO, and a client for looking into it that shares no code with the sidecar."""

import base64
import http.client
import ssl
from pathlib import Path
from uuid import uuid4

import boto3
from botocore.config import Config

from tests.cnpg.rig.processes import Server
from tests.support.certificates import self_signed
from tests.support.network import free_port
from tests.support.programs import program

ACCESS_KEY, SECRET_KEY = "test-access-key", "test-secret-key"
KMS_KEY = "test-key"
CREDENTIALS = {
    "AWS_ACCESS_KEY_ID": ACCESS_KEY,
    "AWS_SECRET_ACCESS_KEY": SECRET_KEY,
    "AWS_DEFAULT_REGION": "us-east-1",
}


class Minio(Server):
    def __init__(self, folder: Path, host: str = "127.0.0.1", *, tls: bool = False) -> None:
        self.address = (host, free_port())
        self.endpoint = f"{'https' if tls else 'http'}://{host}:{self.address[1]}"
        certificates = folder / "certificates"
        certificates.mkdir(parents=True)
        self.ca_file = None
        if tls:
            certificate, key = self_signed(certificates, [host])
            self.ca_file = certificate.rename(certificates / "public.crt")
            key.rename(certificates / "private.key")
        env = {
            "MINIO_ROOT_USER": ACCESS_KEY,
            "MINIO_ROOT_PASSWORD": SECRET_KEY,
            "MINIO_UPDATE": "off",
            "MINIO_BROWSER": "off",
            # Or it refuses a folder on the root disk.
            "MINIO_CI_CD": "on",
            "MINIO_KMS_SECRET_KEY": f"{KMS_KEY}:{base64.b64encode(bytes(range(32))).decode()}",
        }
        options = ["--quiet", "--certs-dir", certificates, "--address", f"{host}:{self.address[1]}"]
        super().__init__(
            [program("minio"), "server", *options, folder / "data"], env, folder / "log", self._ready
        )
        self.s3 = self.client("s3")

    def client(self, service: str):
        return boto3.client(
            service,
            endpoint_url=self.endpoint,
            aws_access_key_id=ACCESS_KEY,
            aws_secret_access_key=SECRET_KEY,
            region_name="us-east-1",
            verify=str(self.ca_file) if self.ca_file else None,
            config=Config(proxies={}, request_checksum_calculation="when_required"),
        )

    def _ready(self) -> bool:
        if self.ca_file:
            context = ssl.create_default_context(cafile=self.ca_file)
            connection = http.client.HTTPSConnection(*self.address, context=context, timeout=30)
        else:
            connection = http.client.HTTPConnection(*self.address, timeout=30)
        try:
            connection.request("GET", "/minio/health/cluster")
            return connection.getresponse().status == 200
        except OSError:
            return False
        finally:
            connection.close()

    def new_bucket(self) -> str:
        name = f"test-{uuid4().hex[:10]}"
        self.s3.create_bucket(Bucket=name)
        return name

    def keys(self, bucket: str, prefix: str = "") -> list[str]:
        pages = self.s3.get_paginator("list_objects_v2").paginate(Bucket=bucket, Prefix=prefix)
        return [item["Key"] for page in pages for item in page.get("Contents", ())]

    def read(self, bucket: str, key: str) -> bytes:
        return self.s3.get_object(Bucket=bucket, Key=key)["Body"].read()

    def write(self, bucket: str, key: str, content: bytes) -> None:
        self.s3.put_object(Bucket=bucket, Key=key, Body=content)
