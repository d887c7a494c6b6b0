"""A bucket of any S3 store that honours If-None-Match."""

import copy
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from http import HTTPStatus
from typing import Self
from urllib.parse import unquote, urlsplit

import certifi
import urllib3
from minio import Minio
from minio.error import MinioException, S3Error

from wat_pipeline.errors import InputError
from wat_pipeline.settings import Settings
from wat_pipeline.storage.store import LOCK, MissingObjectError, OutageError, OvertakenError, Store

logging.getLogger("urllib3.connectionpool").setLevel(logging.ERROR)  # Its warnings repeat signed URLs.


class Bucket(Store):
    def __init__(self, settings: Settings) -> None:
        if not (settings.s3_url and settings.s3_access_key and settings.s3_secret_key):
            raise InputError("S3 needs the settings s3_url, s3_access_key and s3_secret_key.")
        url = urlsplit(str(settings.s3_url))
        self._bucket, *self._parts = unquote(url.path).strip("/").split("/")
        if "@" in url.netloc or not self._bucket:
            raise InputError("Give s3_url as https://HOST/BUCKET or https://HOST/BUCKET/PREFIX, with no password.")
        self._host = url.netloc
        self._http = urllib3.PoolManager(
            maxsize=32,
            ca_certs=str(settings.s3_ca or certifi.where()),
            timeout=urllib3.Timeout(connect=3, read=20),
            retries=urllib3.Retry(3, backoff_factor=0.2, status_forcelist=[409, 500, 502, 503, 504]),
        )
        self._client = Minio(
            url.netloc,
            access_key=settings.s3_access_key.get_secret_value(),
            secret_key=settings.s3_secret_key.get_secret_value(),
            secure=url.scheme == "https",
            region=settings.s3_region,
            http_client=self._http,
        )

    def __truediv__(self, name: str) -> Self:
        part = copy.copy(self)
        part._parts = [*self._parts, name]
        return part

    def __str__(self) -> str:
        return "/".join(["s3:/", self._bucket, *self._parts])

    def names(self) -> list[str]:
        prefix = self._key("")
        with self._errors():
            keys = [str(found.object_name) for found in self._client.list_objects(self._bucket, prefix)]
        return sorted({key.removeprefix(prefix).rstrip("/") for key in keys} - {"", LOCK})

    def create(self, name: str, data: bytes) -> None:
        with self._errors():  # The client's put_object cannot send a condition.
            url = self._client.presigned_put_object(self._bucket, self._key(name), timedelta(minutes=15))
            status = self._http.request("PUT", url, body=data, headers={"If-None-Match": "*"}).status
        if status == HTTPStatus.PRECONDITION_FAILED:
            try:
                is_own = self.read(name) == data  # A retry finds its own first attempt.
            except MissingObjectError:
                is_own = False
            if not is_own:
                raise OvertakenError(f"Another process has written {self / name}.")
        elif status != HTTPStatus.OK:
            raise OutageError(f"{self / name} cannot be written: {self._host} answered {status}.")

    def delete(self, name: str) -> None:
        with self._errors():
            self._client.remove_object(self._bucket, self._key(name))

    def _read(self, name: str, start: int, size: int) -> bytes:
        with self._errors():
            try:
                return self._client.get_object(self._bucket, self._key(name), offset=start, length=max(size, 0)).data
            except S3Error as error:
                if error.code == "NoSuchKey":
                    raise MissingObjectError(f"{self / name} is missing.") from None
                if error.code == "InvalidRange":
                    return b""
                raise

    def _key(self, name: str) -> str:
        return "/".join([*self._parts, name])

    @contextmanager
    def _errors(self) -> Iterator[None]:
        """Only the kind of failure is told, since the libraries' messages repeat signed URLs."""
        try:
            yield
        except (MinioException, urllib3.exceptions.HTTPError, ValueError) as error:
            cause = getattr(error, "code", None) or type(getattr(error, "reason", None) or error).__name__
            raise OutageError(f"The bucket {self._bucket!r} at {self._host} cannot be used: {cause}.") from None
