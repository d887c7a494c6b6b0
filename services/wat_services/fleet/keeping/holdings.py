"""The partitions that this keeper holds now, for every thread to look streams up in."""

from collections.abc import Iterator

from wat_services.fleet.directory import Directory
from wat_services.fleet.keeping.partition import Partition
from wat_services.fleet.keeping.resident import Resident
from wat_services.statuses import UnavailableError


class Holdings:
    def __init__(self, directory: Directory) -> None:
        self.partitions: dict[int, Partition] = {}
        """Only the keeper's own thread changes it."""
        self.checkpoints_failing = False
        self._directory = directory

    def partition(self, number: int | None) -> Partition:
        if number is None or (partition := self.partitions.get(number)) is None:
            raise UnavailableError("The stream is moving to another keeper.")
        return partition

    def home_of(self, stream: str) -> Partition:
        homes = self._directory.homes
        return self.partition(
            (homes.get() if stream in homes.get().partitions else homes.refresh()).partitions.get(stream)
        )

    def residents(self) -> Iterator[tuple[Resident, Partition]]:
        for partition in list(self.partitions.values()):
            for resident in list(partition.residents.values()):
                yield resident, partition
