"""The models that the settings name, each loaded when it is first needed."""

from functools import cached_property

from wat_pipeline.models.families import load_vlm
from wat_pipeline.models.feature_cache import FeatureCache
from wat_pipeline.models.hardware import Hardware
from wat_pipeline.models.siglip import Siglip
from wat_pipeline.models.trained import load_trained
from wat_pipeline.models.vlm import Vlm
from wat_pipeline.profiles import profile_for
from wat_pipeline.settings import Settings


class Models:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self.hardware = Hardware.choose(settings.device, settings.dtype)
        self._trained = trained = load_trained(settings)
        self.vlm_name = settings.model or (trained and trained.manifest.model) or self.hardware.default_vlm
        self.vlm_tag = f"{self.vlm_name} {trained.manifest.id}" if trained and trained.changes_vlm else self.vlm_name
        """Differs whenever the model's features do."""
        self.siglip = Siglip(settings.descriptor_model, self.hardware, fast_kernels=settings.fast_kernels)
        self.feature_cache = FeatureCache(self.hardware.device, settings.device_cache, settings.host_cache)

    @cached_property
    def vlm(self) -> Vlm:
        vlm = load_vlm(
            self.vlm_name,
            self.hardware,
            square_frames=profile_for(self._settings).square_frames,
            fast_kernels=self._settings.fast_kernels,
        )
        if self._trained and self._trained.changes_vlm:
            self._trained.update_vlm(vlm.model)
        return vlm
