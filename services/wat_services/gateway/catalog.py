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

    def enter(self, name: str, max_streams: int) -> None:
        """See that there is a stream of this name."""
        self.put(self.streams.get(name) or StreamConfig(name=name), max_streams)

    def connect(self, name: str, source: str, max_streams: int) -> None:
        """See that there is one with this source. Another camera's password never goes with it."""
        self.enter(name, max_streams)
        if (config := self.streams[name]).source != source:
            self.streams[name] = config.model_copy(update={"source": source, "username": "", "password": ""})

    def remove(self, name: str) -> None:
        self.streams.pop(name, None)
        self.paused.discard(name)
