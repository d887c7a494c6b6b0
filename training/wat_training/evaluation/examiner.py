"""Takes sittings one at a time under one variant of the method, and never the same one twice."""

import tempfile
from dataclasses import dataclass
from pathlib import Path

from wat_pipeline.errors import ModelError
from wat_pipeline.models.models import Models
from wat_pipeline.models.trained import load_trained
from wat_pipeline.profiles import profile_for
from wat_pipeline.settings import Settings
from wat_pipeline.storage.folder import Folder
from wat_pipeline.thinking.thinker import Thinker
from wat_pipeline.watching.describers import Describer, describer_for
from wat_pipeline.watching.keeper import Keeper
from wat_training.evaluation.descriptors import CachedDescriber
from wat_training.evaluation.digests import code_digest, digest, rule_digest, settings_digest, stamp
from wat_training.evaluation.queries import Reply
from wat_training.evaluation.sittings import Sitting, Transcript
from wat_training.evaluation.viewer import METHOD, VIEWERS, BrokenVideoError, UnansweredError, Viewer

_MOST_FAILURES_IN_A_ROW = 10


@dataclass(frozen=True)
class Trial:
    """How to examine, and where to keep the work."""

    settings: Settings
    out: Path
    evidence: str = METHOD
    """Names one of the viewers."""
    caches_descriptors: bool = False


class Examiner:
    def __init__(self, trial: Trial) -> None:
        self._trial = trial
        self._settings = settings = trial.settings
        self._models = models = Models(settings)
        profile = profile_for(settings)
        self._describer = describer_for(profile, models)
        self._thinker = Thinker(settings, models, self._describer)
        self._failures = 0

        reader = _served_model(settings) if settings.api_url else models.vlm_tag
        weights_id = (trained := load_trained(settings)) and trained.manifest.id
        self._setup = (
            f"Profile {settings.profile}, {f'trained weights {weights_id}' if weights_id else 'untrained'}; "
            f"{reader}; descriptors: {self._describer.tag}; {models.hardware}"
        )
        weights = [stamp(folder) for folder in (models.vlm_name, settings.descriptor_model)]
        self._describing = digest(
            self._describer.tag,
            weights,
            models.hardware.dtype,
            settings.fast_kernels,
            profile.square_frames,
            code_digest(),
        )
        self._method = digest(
            self._describing,
            settings_digest(settings),
            weights_id,
            rule_digest(profile.eviction),
            reader,
            trial.evidence,
        )
        (trial.out / "replies").mkdir(parents=True, exist_ok=True)

    def examine(self, sitting: Sitting) -> Transcript:
        """Only a sitting with no problem is saved, so the next run tries the others again."""
        saved = self._trial.out / "replies" / f"{digest(self._method, sitting.fingerprint, sitting.queries)}.json"
        if saved.exists():
            return Transcript.model_validate_json(saved.read_bytes())
        if self._trial.caches_descriptors:
            cache = self._trial.out / "descriptors" / f"{digest(self._describing, sitting.fingerprint)}.safetensors"
            transcript = self._watch(sitting, describer := CachedDescriber(self._describer, cache))
            describer.save()
        else:
            transcript = self._watch(sitting, self._describer)
        if not any(reply.problem for reply in transcript.replies):
            Folder(saved.parent).create(saved.name, transcript.model_dump_json().encode())
        return transcript

    def _watch(self, sitting: Sitting, describer: Describer) -> Transcript:
        with tempfile.TemporaryDirectory(prefix="wat-eval-") as scratch:
            device = self._models.hardware.memory_device
            keeper = Keeper("video", Folder(Path(scratch)), self._settings, describer, device)
            viewer = VIEWERS[self._trial.evidence](sitting.samples, keeper, self._thinker, self._settings)
            replies = self._put_all(sitting, viewer)
        damaged = keeper.state.counters.unreadable
        return Transcript(replies=replies, damaged_frames=damaged, setup=self._setup, method=self._method)

    def _put_all(self, sitting: Sitting, viewer: Viewer) -> list[Reply]:
        replies: dict[int, Reply] = {}
        schedule = sorted((second, at) for at, query in enumerate(sitting.queries) for second in query.moments)
        for second, at in (turn for turn in schedule if turn[1] not in replies):
            try:
                viewer.watch_until(second)
                if reply := sitting.queries[at].put(viewer, second):
                    replies[at], self._failures = reply, 0
            except UnansweredError as error:
                replies[at] = Reply(problem=str(error))
                self._failures += 1
                if self._failures == _MOST_FAILURES_IN_A_ROW:
                    raise ModelError(f"{self._failures} questions in a row got no answer. {error}") from None
            except BrokenVideoError as error:
                return [replies.get(at, Reply(problem=str(error))) for at in range(len(sitting.queries))]
        return [replies[at] for at in range(len(sitting.queries))]


def _served_model(settings: Settings) -> str:
    from wat_pipeline.thinking.remote import RemoteReader  # Its client takes a second to import.

    reader = RemoteReader(settings)
    return f"{reader.model} at {reader.address}"
