"""A small S3 client for one database's directory in a bucket. Its connections stay open between calls."""

import base64
import hashlib
import shutil
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import datetime
from typing import IO, Any, NamedTuple
from urllib.parse import urlsplit
from xml.etree import ElementTree

import boto3.session
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError, NoCredentialsError
from urllib3.exceptions import HTTPError

from podgraft.cnpg.sidecar.engines.compression import CHUNK
from podgraft.cnpg.sidecar.engines.store import Store
from podgraft.cnpg.sidecar.errors import StoreError


class ClientOptions(NamedTuple):
    """Those of barman's arguments that say how to connect."""

    profile: str | None = None
    read_timeout: int = 60
    addressing_style: str | None = None


class ListedObject(NamedTuple):
    """One row of a listing."""

    key: str
    modified: datetime
    size: int


class Bucket:
    """Lists, reads and creates objects. Keys are relative to the server's directory."""

    def __init__(self, store: Store, options: ClientOptions) -> None:
        url = urlsplit(store.url)
        self._store, self._options = store, options
        self._name, self._prefix = url.netloc, url.path.lstrip("/") + "/"
        self._client: Any = None
        self._connecting = threading.Lock()
        self._conditional = True

    def objects(self, prefix: str) -> Iterator[ListedObject]:
        for item in self._list("Contents", prefix):
            yield ListedObject(item["Key"].removeprefix(self._prefix), item["LastModified"], item["Size"])

    def directories(self, prefix: str) -> list[str]:
        found = self._list("CommonPrefixes", prefix, Delimiter="/")
        return sorted(item["Prefix"].removeprefix(self._prefix) for item in found)

    def _list(self, part: str, prefix: str, **query: str) -> Iterator[Any]:
        with self._request(f"list {prefix} in") as client:
            while True:
                page = client.list_objects_v2(Bucket=self._name, Prefix=self._prefix + prefix, **query)
                # A proxy's page of HTML parses as a listing with nothing in it.
                if "IsTruncated" not in page and "Name" not in page:
                    raise StoreError(f"{self._store.where} does not answer as an S3 store")
                yield from page.get(part, ())
                if not page.get("IsTruncated"):
                    return
                query["ContinuationToken"] = page["NextContinuationToken"]

    def read(self, key: str, target: IO[bytes]) -> None:
        """Fails if fewer bytes arrive than the store announced."""
        with self._request(f"read {key} from") as client:
            answer = client.get_object(Bucket=self._name, Key=self._prefix + key)
            with closing(answer["Body"]) as body:
                shutil.copyfileobj(body, target, CHUNK)

    def create(self, key: str, body: IO[bytes], **headers: str) -> bool:
        """False if the key is taken."""
        body.seek(0)
        digest = hashlib.md5(usedforsecurity=False)
        while chunk := body.read(CHUNK):
            digest.update(chunk)
        body.seek(0)
        condition = {"IfNoneMatch": "*"} if self._conditional else {}
        with self._request(f"write {key} to") as client:
            try:
                client.put_object(
                    Bucket=self._name,
                    Key=self._prefix + key,
                    Body=body,
                    ContentMD5=base64.b64encode(digest.digest()).decode(),
                    **headers,
                    **condition,
                )
            except ClientError as error:
                if _code(error) == "PreconditionFailed":
                    return False
                if _code(error) != "NotImplemented" or not condition:
                    raise
                # Such a store leaves only the caller's look before it writes.
                self._conditional = False
                return self.create(key, body, **headers)
        return True

    @contextmanager
    def _request(self, action: str) -> Iterator[Any]:
        try:
            with self._connecting:
                client = self._client = self._client or self._connect()
            yield client
        except (BotoCoreError, ClientError, HTTPError, ValueError) as error:
            if isinstance(error, NoCredentialsError):
                # A client looks for credentials only once.
                self._client = None
            reason = self._store.explain(str(error))
            raise StoreError(f"cannot {action} {self._store.where}: {reason}") from None

    def _connect(self) -> Any:
        env, options = self._store.env, self._options
        session = boto3.session.Session(
            aws_access_key_id=env.get("AWS_ACCESS_KEY_ID"),
            aws_secret_access_key=env.get("AWS_SECRET_ACCESS_KEY"),
            aws_session_token=env.get("AWS_SESSION_TOKEN"),
            region_name=env.get("AWS_DEFAULT_REGION") or env.get("AWS_REGION"),
            profile_name=options.profile,
        )
        config = Config(
            connect_timeout=5,
            read_timeout=options.read_timeout,
            retries={"mode": "standard", "total_max_attempts": 2},
            max_pool_connections=2 * self._store.parallel + 2,
            tcp_keepalive=True,
            # Every upload carries Content-MD5, which all stores know.
            request_checksum_calculation=env.get("AWS_REQUEST_CHECKSUM_CALCULATION", "when_required"),
            response_checksum_validation=env.get("AWS_RESPONSE_CHECKSUM_VALIDATION"),
            s3={"addressing_style": options.addressing_style} if options.addressing_style else None,
        )
        endpoint, ca = self._store.endpoint or None, self._store.ca_file or None
        client = session.client("s3", endpoint_url=endpoint, verify=ca, config=config)
        client.meta.events.register("before-parse.s3.ListObjectsV2", _parse_rows)
        return client


def _parse_rows(response_dict: dict[str, Any], customized_response_dict: dict[str, Any], **_: object) -> None:
    """Take a listing's rows out of botocore's hands. Its general parser needs ten times as long for them."""
    try:
        page = ElementTree.fromstring(response_dict["body"])
    except ElementTree.ParseError:
        return
    space = page.tag[: page.tag.find("}") + 1]
    row, key, modified, size = (space + tag for tag in ("Contents", "Key", "LastModified", "Size"))
    if rows := page.findall(row):
        customized_response_dict["Contents"] = [
            {
                "Key": found.findtext(key, ""),
                "LastModified": datetime.fromisoformat(found.findtext(modified, "")),
                "Size": int(found.findtext(size, "0")),
            }
            for found in rows
        ]
        page[:] = [child for child in page if child.tag != row]
        response_dict["body"] = ElementTree.tostring(page)


def _code(error: Exception) -> str:
    return str(error.response.get("Error", {}).get("Code")) if isinstance(error, ClientError) else ""
