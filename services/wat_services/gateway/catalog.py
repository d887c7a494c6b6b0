"""The streams that a site has, and their settings."""

from pydantic import BaseModel

from wat_pipeline.errors import LimitError, NotFoundError
from wat_services.stream_config import StreamConfig


class Catalog(BaseModel):
    streams: dict[str, StreamConfig] = {}
    paused: set[str] = set()

    def find(self, name: str) -> StreamConfig:
        if name not in self.streams:
            raise NotFoundError(f"There is no stream called {name!r}.")
        return self.streams[name]

    def put(self, config: StreamConfig, max_streams: int) -> None:
        if config.name not in self.streams and len(self.streams) >= max_streams:
            raise LimitError(f"There is no room for {config.name!r}: max_streams is {max_streams}.")
        self.streams[config.name] = config

    def remove(self, name: str) -> None:
        self.streams.pop(name, None)
        self.paused.discard(name)
